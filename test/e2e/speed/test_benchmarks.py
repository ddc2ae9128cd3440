"""The benchmark's checks, clock and reports. Nothing here judges a speed."""

import json
import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.utils import counters

from benchmarks import BenchmarkError, contenders, reporting, setting, speed, timing
from benchmarks.__main__ import main
from benchmarks.cases import Case, list_cpu_cases, list_gpu_cases, select
from benchmarks.compiler import Compiler, write_program
from benchmarks.models import Model
from benchmarks.problem import Problem, WrongResult
from benchmarks.results import Measurement, Report
from benchmarks.targets import judge, list_means
from benchmarks.variants import (
    CAUSAL,
    FULL,
    CausalTensor,
    PaddingAndDropout,
    WindowAndSinks,
    make_variants,
)
from harness.tools import BUILD

CPU = torch.device("cpu")
SMALL = Case("f32", batch=2, heads=4, kv_heads=2, keys=200, head_size=32, variant=CAUSAL)
BACKWARD = replace(SMALL, direction="backward")
DECODING = Case("bf16", batch=2, heads=4, kv_heads=2, keys=300, head_size=32, suite="decoding")
SCALING = [Case("f32", 1, 2, 2, length, 32, suite="scaling") for length in (64, 640)]


@pytest.fixture
def run_speed(monkeypatch, tmp_path):
    """Runs the command on a grid of the caller's, and returns its status and its JSON."""
    monkeypatch.setattr(speed, "Timer", lambda device: timing.Timer(device, 0, max_rounds=2))

    def run(*cases):
        monkeypatch.setattr(speed, "list_cpu_cases", lambda *_: cases)
        status = main(["speed", "--target=cpu", f"--build={BUILD}", f"--output={tmp_path}"])
        return status, json.loads((tmp_path / "speed.json").read_text())

    return run


def test_speed_writes_table_data_and_plot(run_speed, tmp_path):
    status, data = run_speed(SMALL, BACKWARD, DECODING, *SCALING)
    assert status == 0
    assert [set(each["rates"]) for each in data["measurements"]] == [
        *[{"attnc", "PyTorch", "FMA peak"}] * 2,
        {"attnc", "PyTorch", "copy"},
        *[{"attnc"}] * 2,
    ]
    forward = data["measurements"][0]
    flops = forward["rates"]["attnc"] * forward["timings"]["attnc"]["median"]
    assert flops == pytest.approx(4 * 2 * 4 * 200**2 * 32 / 2)
    assert data["setting"]["PyTorch"] == torch.__version__
    assert data["means"][-1]["against"] == "its own bytes per position"
    assert data["means"][-1]["verdict"] == "met"
    table = (tmp_path / "speed.md").read_text()
    assert all(f"| {each['name']} " in table for each in data["measurements"])
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_variant_runs_beside_compiled_flex_attention(run_speed, tmp_path, capsys):
    """Inductor is slow to start."""
    counters.clear()
    forward = replace(SMALL, keys=384, variant=make_variants(128)["dilated"], suite="variants")
    status, data = run_speed(forward, replace(forward, direction="backward"))
    assert status == 0
    assert [set(each["rates"]) for each in data["measurements"]] == [{"attnc", "Flex"}, {"attnc"}]
    assert "refused: FlexAttention has no backward" in (tmp_path / "speed.md").read_text()
    targets = {mean["subject"]: mean["at_least"] for mean in data["means"]}
    assert targets == {"f32 variants forward": 1.3, "f32 dilated forward": None}
    # Another process did the compiling.
    assert "Compiled 1 of 1 graphs" in capsys.readouterr().out
    assert counters["aot_autograd"]["autograd_cache_hit"] == counters["aot_autograd"]["total"] == 1


def test_calls_of_models_run_through_both_interfaces(run_speed, monkeypatch):
    monkeypatch.setattr(speed, "needs_flex", lambda _: False)
    model = Model("tiny", heads=4, kv_heads=2, head_size=32)
    calls = [
        *model.infer(2, 3, 150, CausalTensor()),
        *model.train(1, 8, 128, PaddingAndDropout()),
        *model.infer(1, 1, 200, WindowAndSinks(50)),
        *model.extend(1, 1, 300, queries=40),
    ]
    status, data = run_speed(*(replace(c, eager=eager) for c in calls for eager in (False, True)))
    assert status == 0
    peers = [{"PyTorch"}, set(), set(), set(), {"PyTorch"}]
    assert [set(each["rates"]) - {"attnc"} for each in data["measurements"]] == [
        names for names in peers for _ in range(2)
    ]
    assert "bf16 models, tensor masks forward, eager" in {mean["subject"] for mean in data["means"]}


@pytest.mark.parametrize("factor", [1, 0.5])
def test_the_check_wants_the_noise_of_dropout(factor):
    problem = Problem(Model("tiny", 2, 2, 32).infer(1, 2, 128, PaddingAndDropout())[0], CPU)
    with pytest.raises(WrongResult, match=r"where dropout gives 0\.333"):
        problem.check({"out": factor * problem.answers["out"]})


def test_a_wrong_result_is_not_timed(run_speed, monkeypatch, capsys):
    def forget_the_mask(case):
        return write_program(replace(case, variant=FULL))

    monkeypatch.setattr(speed, "write_program", forget_the_mask)
    status, data = run_speed(SMALL, SCALING[0])
    wrong, right = data["measurements"]
    assert status == 1
    assert f"error: attnc failed 1 of the cases, first {SMALL}" in capsys.readouterr().err
    assert (wrong["timings"], wrong["absences"]["attnc"]["kind"]) == ({}, "wrong")
    assert "attnc" in right["timings"]


def test_each_gpu_peer_runs_or_shows_why_not(run_speed, monkeypatch, tmp_path):
    """On CPU tensors, PyTorch has a flash back end and refuses cuDNN."""

    def flash_attn_func(q, k, v, causal, deterministic, num_splits):
        inputs = (tensor.transpose(1, 2) for tensor in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*inputs, is_causal=causal, enable_gqa=True).transpose(1, 2)

    module = SimpleNamespace(flash_attn_func=flash_attn_func)
    monkeypatch.setitem(sys.modules, "flash_attn_interface", module)
    peers = contenders.find_peers(torch.device("cuda"))
    peers["PyTorch"] = lambda *_: lambda q, k, v: q + k.mean() + v.mean()
    monkeypatch.setattr(speed, "find_peers", lambda _: peers)
    status, data = run_speed(SMALL, BACKWARD)
    assert status == 0
    for each in data["measurements"]:
        assert set(each["timings"]) == {"attnc", "flash", "FA3", "FMA peak"}
        kinds = {name: absence["kind"] for name, absence in each["absences"].items()}
        assert kinds == {"cuDNN": "refused", "efficient": "refused", "PyTorch": "wrong"}
    assert f"- cuDNN, {SMALL}: refused: " in (tmp_path / "speed.md").read_text()


@pytest.mark.parametrize("name", ["out", "dq", "dk", "dv"])
@pytest.mark.parametrize("value", [0, math.nan])
def test_the_check_finds_one_bad_row(name, value):
    problem = Problem(replace(BACKWARD, element="bf16"), CPU)
    result = problem.answers[name].bfloat16()
    problem.check({name: result})
    result[1, 0, 100] = value
    with pytest.raises(WrongResult, match=f"{name} is off by"):
        problem.check({name: result})


def test_gpu_turns_alternate_and_flush_outside_the_events(monkeypatch):
    log, clock = [], SimpleNamespace(milliseconds=0)

    def spend(name, milliseconds):
        def call():
            log.append(name)
            clock.milliseconds += milliseconds

        return call

    class Event:
        def __init__(self, enable_timing):
            self.is_done = False

        def record(self):
            self.time = clock.milliseconds

        def synchronize(self):
            self.is_done = True

        def elapsed_time(self, end):
            assert end.is_done
            return end.time - self.time

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(timing, "get_flush", lambda _: spend("-", 100))
    monkeypatch.setattr(timing, "hold_gpu", lambda _: log.append(":"))
    timer = timing.Timer(torch.device("cuda"), turn_seconds=0, max_rounds=3)
    timings = timer({"a": spend("a", 2), "b": spend("b", 5)}, cold=True)
    assert {name: each.median for name, each in timings.items()} == {"a": 0.002, "b": 0.005}
    assert "".join(log) == "".join(f"{name}:-{name}" for name in "abbaab")


def judge_rates(on_cpu, grid, *rates):
    measurements = [Measurement(case, rates=each) for case, each in zip(grid, rates, strict=False)]
    means = list_means(Report(on_cpu, {}, {}, grid, measurements))
    return [(round(mean.value, 3), judge(mean, means)) for mean in means]


def test_gpu_means_are_against_the_faster_back_end():
    grid = [replace(SMALL, element="bf16", keys=length) for length in (1, 2)]
    first, second = {"attnc": 8, "cuDNN": 4, "flash": 2, "FA3": 16}, {"attnc": 1, "flash": 8}
    assert judge_rates(False, grid, first, second) == [(0.5, "missed"), (0.5, "")]
    assert judge_rates(False, grid, first)[0] == (2, "met, on part of the grid")


@pytest.mark.parametrize(
    ("peak", "verdicts"), [(10, ["met by the other", "met"]), (20, ["missed", "missed"])]
)
def test_f32_on_the_cpu_may_meet_either_target(peak, verdicts):
    judged = judge_rates(True, [SMALL], {"attnc": 8, "PyTorch": 8, "FMA peak": peak})
    assert [verdict for _, verdict in judged] == verdicts


def test_a_gpu_report_has_its_card_units_and_targets(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a mock")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    (tmp_path / "commit").write_text("0123abc\n")
    facts = setting.describe(Compiler(tmp_path, "cuda", tmp_path), torch.device("cuda"))
    grid = list(list_gpu_cases("bf16"))
    report = Report(False, facts, {}, grid)
    for case in grid:
        rival = {"decoding": "copy", "grid": "cuDNN", "variants": "Flex"}[case.suite]
        report.measurements.append(Measurement(case, rates={"attnc": 1.9e12, rival: 2e12}))
    table = " ".join(reporting.format_markdown(report).split())
    assert table.startswith("# attnc 0123abc on a mock")
    assert "| 40 of 40 | 0.95 | 0.95 | at least 1.00 | missed |" in table
    assert "| 40 of 40 | 0.95 | 0.95 | at least 0.90 | met |" in table
    assert "| bf16 decoding | copy | 17 of 17 | 0.95 | 0.95 | at least 0.80 | met |" in table
    assert "| bf16 B=1 H=32/32 S=16384 D=64 full forward | 1.9 | 2.0 | 0.95 |" in table
    assert "| bf16 B=1 H=8/8 S=32768 D=128 decoding | 1900.0 | 2000.0 | 0.95 |" in table
    assert (
        "| bf16 variants backward | Flex | 20 of 20 | 0.95 | 0.95 | at least 1.30 | missed |"
        in table
    )
    assert "| bf16 dilated forward | Flex | 4 of 4 | 0.95 | 0.95 | | |" in table
    assert "| bf16 B=4 H=16/16 S=4096 D=128 alibi forward | 1.9 | 2.0 | 0.95 |" in table


def test_filters_match_whole_words():
    grid = list(list_cpu_cases("f32", threads=2))
    chosen = select(grid, ["S=2048,D=64,full,forward", "decoding B=4"])
    assert [(case.suite, case.keys) for case in chosen] == [
        ("grid", 2048),
        ("decoding", 32768),
        ("scaling", 2048),
    ]
    with pytest.raises(BenchmarkError, match="no case has all of 'D=6'"):
        select(grid, ["causal", "D=6"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["speed", "--build=/nonexistent"], "there is no bin/attn-compile in /nonexistent"),
        (["speed", "--target=cpu", "--only=D=65"], "no case has all of 'D=65'"),
        (["instructions", "--target=cpu"], "'cpu' is no architecture"),
        (["tune", "--target=cpu"], "plans are for GPUs"),
        (["tune", "--variant=alibi", "--kernel=decoding"], "no variant uses the kernel 'decoding'"),
    ],
)
def test_mistakes_are_explained(arguments, message, capsys):
    assert main([arguments[0], f"--build={BUILD}", *arguments[1:]]) == 1
    assert message in capsys.readouterr().err


def test_cpu_has_every_peer(capsys):
    threads = torch.get_num_threads()
    assert main(["cpu", f"--build={BUILD}", "--only=S=50,f32", f"--threads={threads}"]) == 0
    said = capsys.readouterr().out
    assert "| short sequences |" in said
    assert "Left out" not in said
