"""What `auto` chooses, given the figures of the machine and the program."""

import re
from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_forward
from harness.explain import explain
from harness.programs import Attention, on_qkv, split
from harness.tools import CPU, attempt, succeed, tool

Long = partial(
    Attention,
    heads=8,
    queries=2**16,
    keys=2**16,
    mesh="x = 8",
    shardings=on_qkv(split(rows="{x}")),
)
PARTITION = (tool("attn-opt"), "--attn-shard-pipeline")
# The first of these ops that a partitioned program has tells its strategy.
SIGNS = {
    "attn.start": "ring",
    "attn.merge": "split_kv",
    "attn.all_gather": "all_gather",
    "attn.all_to_all": "all_to_all",
}


def choose(program):
    ir = succeed(*PARTITION, input=program.ir).stdout
    return next(strategy for op, strategy in SIGNS.items() if op in ir)


def link(figures):
    return f"attn.links = {{x = #attn.link<{figures}>}}"


@pytest.mark.parametrize(
    ("fields", "strategy"),
    [
        ({}, "all_gather"),
        ({"kv_heads": 8}, "all_to_all"),
        ({"kv_heads": 8, "mask": "window = [100, 100]"}, "ring"),
        ({"mask": "causal"}, "ring"),
        ({"queries": 8}, "split_kv"),
    ],
    ids=str,
)
def test_fewest_bytes_without_links(fields, strategy):
    assert choose(Long(**fields).forward()) == strategy


def test_slow_links_favour_overlap():
    assert choose(Long(machine=link("bandwidth = 1.0e9")).forward()) == "ring"


def test_a_gpu_target_chooses_by_time():
    # The last rank has nearly twice the mean of the work, unless the heads are split.
    case = Long(mask="causal", heads=64, kv_heads=8, queries=2**13, keys=2**13)
    for target, strategy in ("cpu", "ring"), ("sm_90a", "all_to_all"):
        (op,) = explain(case.forward(), f"--target={target}")["ops"]
        assert op["strategy"] == {"x": strategy}


def test_latency_favours_few_transfers():
    case = Long(mask="causal", queries=256, keys=256)
    assert choose(case.forward()) == "ring"
    assert choose(replace(case, machine=link("network")).forward()) == "all_gather"


@pytest.mark.parametrize(("queries", "strategy"), [(8, "split_kv"), (2**16, "all_gather")])
def test_typical_shapes_stand_in_for_dynamic_extents(queries, strategy):
    case = Long(queries=queries, dynamic=("queries", "keys"))
    shapes = {name: case.shape_of(name) for name in "qkv"}
    assert choose(replace(case.forward(), typical_shapes=shapes)) == strategy


def refuse(case, limit):
    """Returns the bytes that the error gives for each strategy."""
    program = replace(case, machine=f"attn.memory_limit = {limit}").forward()
    done = attempt(*PARTITION, input=program.ir)
    assert done.returncode == 1
    assert f"error: 'attn.sdpa' does not fit the memory limit of {limit} bytes" in done.stderr
    figures = re.findall(r"(\d+) with #attn.strategy<x = (\w+)>", done.stderr)
    return {strategy: int(size) for size, strategy in figures}


def test_memory_limit_rules_strategies_out():
    case = Long(heads=1, mesh="x = 16")
    needs = refuse(case, 1000)
    assert set(needs) == set(SIGNS.values())
    assert refuse(case, needs["ring"] - 1) == needs
    for strategy in ("ring", "all_gather"):
        machine = f"attn.memory_limit = {needs[strategy]}"
        assert choose(replace(case, machine=machine).forward()) == strategy


@pytest.mark.parametrize("strategy", SIGNS.values())
def test_refusal_gives_what_a_run_needs(strategy):
    case = Long(queries=512, keys=512, mesh="x = 4", strategy=strategy)
    peak = max(check_forward(CPU, case).per_rank("peak_bytes"))
    # The model takes every message to be staged, and allows for gaps in the workspace.
    assert peak <= refuse(case, 1000)[strategy] <= 1.6 * peak


def test_whole_queries_of_unknown_length_are_planned_as_decoding():
    cache = {"q": split(), "k": split(rows="{x}"), "v": split(rows="{x}")}
    assert choose(Long(shardings=cache, dynamic=("queries", "keys")).forward()) == "split_kv"
    assert choose(Long(shardings=cache, dynamic=("keys",)).forward()) != "split_kv"
