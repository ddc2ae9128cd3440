"""The benchmark's checks, reports, instruction counts and tuner. Nothing here judges a speed."""

import json
import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from e2e_tools import BUILD

from benchmarks import (
    BenchmarkError,
    contenders,
    plans,
    reporting,
    sass,
    setting,
    speed,
    timing,
    tuner,
)
from benchmarks.__main__ import main
from benchmarks.cases import CAUSAL, Case, list_cpu_cases, list_gpu_cases, select
from benchmarks.compiler import Compiler, Job, write_program
from benchmarks.problem import Problem, WrongResult
from benchmarks.results import Measurement, Report
from benchmarks.targets import judge, list_means

CPU = torch.device("cpu")
SMALL = Case("f32", batch=2, heads=4, kv_heads=2, keys=200, head_size=32, mask=CAUSAL)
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


def test_a_wrong_result_is_not_timed(run_speed, monkeypatch, capsys):
    def forget_the_mask(case):
        return write_program(case).replace(CAUSAL.attribute, "")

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
    peers["PyTorch"] = lambda case, q, k, v: q + k.mean() + v.mean()
    monkeypatch.setattr(speed, "find_peers", lambda _: peers)
    status, data = run_speed(SMALL, BACKWARD)
    assert status == 0
    for each in data["measurements"]:
        assert set(each["timings"]) == {"attnc", "flash", "FA3", "FMA peak"}
        kinds = {name: absence["kind"] for name, absence in each["absences"].items()}
        assert kinds == {"cuDNN": "refused", "PyTorch": "wrong"}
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
    timer = timing.Timer(torch.device("cuda"), turn_seconds=0, max_rounds=3)
    timings = timer({"a": spend("a", 2), "b": spend("b", 5)}, cold=True)
    assert {name: each.median for name, each in timings.items()} == {"a": 0.002, "b": 0.005}
    assert "".join(log) == "".join(f"{name}-{name}" for name in "abbaab")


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
        rival = "copy" if case.suite == "decoding" else "cuDNN"
        report.measurements.append(Measurement(case, rates={"attnc": 1.9e12, rival: 2e12}))
    table = " ".join(reporting.format_markdown(report).split())
    assert table.startswith("# attnc 0123abc on a mock")
    assert "| 40 of 40 | 0.95 | at least 1.00 | missed |" in table
    assert "| 40 of 40 | 0.95 | at least 0.90 | met |" in table
    assert "| bf16 decoding | copy | 17 of 17 | 0.95 | at least 0.80 | met |" in table
    assert "| bf16 B=1 H=32/32 S=16384 D=64 full forward | 1.9 | 2.0 | 0.95 |" in table
    assert "| bf16 B=1 H=8/8 S=32768 D=128 decoding | 1900.0 | 2000.0 | 0.95 |" in table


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


# A producer's loop, and a loop over tiles that holds a prologue, a masked loop and the main one.
SPECIALIZED = """
    @P0 BRA `(.L_producer)
.L_tile:
    HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], RZ, !UPT, gsb0
    @P1 BRA `(.L_main)
.L_masked:
    HGMMA.64x16x16.F32.BF16 R24, gdesc[UR4], R24, gsb0
    FSEL R1, R1, -INF, P2
    @P1 BRA `(.L_masked)
    BRA.U !UP0, `(.L_store)
.L_main:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR8], R2
    @!P0 BRA `(.L_retry)
.L_ready:
    @P3 BRA `(.L_skipped)
    HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24
    HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0
.L_skipped:
    BRA.U UP1, `(.L_rescaled)
    FMUL R24, R24, R3
.L_rescaled:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR9], R2
    @!P0 BRA `(.L_rescaled)
    @P4 MUFU.EX2 R4, R4
    @P1 BRA `(.L_main)
.L_store:
    @P5 BRA `(.L_tile)
    EXIT
.L_producer:
    UTMALDG.4D [UR8], [UR4]
    @P0 BRA `(.L_producer)
    EXIT
.L_retry:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR8], R2
    @!P0 BRA `(.L_retry)
    BRA `(.L_ready)
"""


def test_the_main_loop_is_the_shortest_path_through_its_products():
    lines = [f"/*0000*/ {line} ;" if line[:1] == " " else line for line in SPECIALIZED.split("\n")]
    kernel = sass.parse("\n".join(['.section .text.k,"ax",@progbits', *lines]))["k"]
    loop = kernel.find_main_loop()
    assert loop.mix == {"SYNCS": 2, "BRA": 5, "HGMMA": 2, "MUFU": 1}
    assert loop.flops == 2 * 16 * 128 * 16


def test_a_main_loop_has_the_flops_of_its_plan(tmp_path):
    program = write_program(replace(SMALL, element="bf16", head_size=64))
    library = Compiler(BUILD, "sm_80", tmp_path).compile(Job(program, ("--plan=64,32,4",)))
    loop = sass.read_library(library)["attention_forward"].find_main_loop()
    assert loop.flops == 4 * 16 * 32 * 64


@pytest.mark.parametrize(("target", "product"), [("sm_80", "HMMA"), ("sm_90a", "HGMMA")])
def test_instructions_are_counted_beside_tritons(target, product, capsys):
    options = [f"--target={target}", "--head-size=64", "--only=full", "--mix"]
    assert main(["instructions", f"--build={BUILD}", *options]) == 0
    rows = [line.replace("|", " ").split() for line in capsys.readouterr().out.splitlines()]
    compared = {row[3] for row in rows if row[:1] == [target] and len(row) == 9}
    assert compared == {"forward", "backward_keys"}
    mixes = [row[1:] for row in rows if row[:1] == [product] and len(row) == 4]
    assert [min(map(float, numbers)) > 0 for numbers in mixes] == [True, True]


def tune_with(seconds, capsys, hopper=True, kernels=plans.KERNELS):
    """A library is the flag that it was compiled with, and the clock is a function of the plan."""

    def compile_all(jobs):
        refused = {job for job in jobs if any(",256," in flag for flag in job.flags)}
        return {job: BenchmarkError("too large") if job in refused else job.flags for job in jobs}

    def make_race(cases):
        def race(libraries, final):
            option = "--decoding-plan" if cases[0].suite == "decoding" else "--plan"
            for plan, flags in libraries.items():
                assert flags == ((f"{option}={','.join(map(str, plan))}",) if plan else ())
            return {plan: seconds(cases[0], plan, final) if plan else 3 for plan in libraries}

        return race

    tuner.tune(SimpleNamespace(compile_all=compile_all), hopper, [128, 64], kernels, make_race)
    return capsys.readouterr().out


def test_the_tuner_prints_the_fastest_plans_as_rows(capsys):
    def seconds(case, plan, final):
        if case.suite == "decoding":
            return 1 + math.dist(plan, (16, 128, 1))
        if case.direction == "backward":
            return 1 + math.dist(plan, (128, 64, 8, len(case.gradients)))
        return 1 + math.dist(plan, (192, case.head_size if case.mask == CAUSAL else 256, 12, 2))

    printed = tune_with(seconds, capsys)
    assert "D=64 decoding: {16, 128, 1} at 3.00x the current speed; 12 timed, 3 refused" in printed
    assert printed.splitlines()[-2:] == [
        "    {64, {192, 240, 12, 2}, {192, 64, 12, 2}, {128, 64, 8, 3}, {128, 64, 8, 1}},",
        "    {128, {192, 240, 12, 2}, {192, 128, 12, 2}, {128, 64, 8, 3}, {128, 64, 8, 1}},",
    ]


def test_the_final_overrules_a_lucky_first_timing(capsys):
    def seconds(case, plan, final):
        return {(64, 32, 4): 2 if final else 0.1, (128, 64, 4): 1}.get(plan, 5)

    printed = tune_with(seconds, capsys, hopper=False, kernels=["forward"])
    assert "{64, {128, 64, 4}, /*causalForward*/," in printed


def test_a_wrong_plan_never_wins_and_fails_the_tuner(capsys):
    def seconds(case, plan, final):
        if plan == (64, 16, 4):
            raise WrongResult("out is off")
        return sum(plan)

    with pytest.raises(BenchmarkError, match="D=64 forward, D=128 forward"):
        tune_with(seconds, capsys, hopper=False, kernels=["forward"])
    printed = capsys.readouterr().out
    assert "{64, 16, 4} FAILED: out is off" in printed
    assert "    {64, {64, 32, 4}," in printed


@pytest.mark.parametrize("kernel", ["causalForward", "keyGradients", "queryGradient"])
def test_a_race_checks_before_it_times(kernel, tmp_path):
    real = tuner.list_cases(kernel, 256, hopper=True)
    cases = [replace(case, batch=1, keys=case.keys // 64) for case in real]
    compiler, program = Compiler(BUILD, "cpu", tmp_path), write_program(cases[0])
    race = tuner.prepare_race(compiler.runtime, cases, CPU)
    assert set(race({(1,): compiler.compile(Job(program))}, False)) == {(1,)}
    with pytest.raises(WrongResult):
        race({(2,): compiler.compile(Job(program.replace(CAUSAL.attribute, "")))}, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["speed", "--build=/nonexistent"], "there is no bin/attn-compile in /nonexistent"),
        (["speed", "--target=cpu", "--only=D=65"], "no case has all of 'D=65'"),
        (["instructions", "--target=cpu"], "'cpu' is no architecture"),
        (["tune", "--target=cpu"], "plans are for GPUs"),
    ],
)
def test_mistakes_are_explained(arguments, message, capsys):
    assert main([arguments[0], f"--build={BUILD}", *arguments[1:]]) == 1
    assert message in capsys.readouterr().err
