"""The figures of --explain, against the runtime's counts and NumPy's."""

import json
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from harness.explain import explain, on_sequence, per_rank, report
from harness.ir import Program, tensor_type
from harness.programs import LAYOUTS, STRATEGIES, Attention, Small, on_qkv, split
from harness.reference import held_positions, pair_counts
from harness.tools import assert_faster_than, compile_in, cpu, execute, succeed, tool

# The quickest target to compile for.
DEVICE = cpu("cpu_baseline")
MASKS = {
    "causal": "causal",
    "window": "window = [19, 4]",
    "dilated": "causal, dilated = [[16, 1], [48, 2], [100, 4]]",
}
# Each branch adds to the time that a library takes to compile.
LIGHT_MASKS = MASKS | {"dilated": "causal, dilated = [[48, 4]]"}
TWO_AXES = {"mesh": "a = 2, b = 3", "shardings": on_qkv(split(rows="{a, b} zigzag"))}
CUT_GROUPS = {"heads": 6, "kv_heads": 2, "mesh": "tp = 3, cp = 2"}
CUT_GROUPS["shardings"] = on_qkv(split(heads="{tp}", rows="{cp}"))

# A ring's traffic depends on the mask and the layout together. The others' does not.
CASES = {
    f"ring-{mask}-{layout}": on_sequence(layout, mask=LIGHT_MASKS[mask], strategy="ring")
    for mask, layout in product(MASKS, LAYOUTS)
}
for strategy in ("all_gather", "all_to_all", "split_kv"):
    for layout, mask in zip(LAYOUTS, [*MASKS, *MASKS], strict=False):
        CASES[f"{strategy}-{mask}-{layout}"] = on_sequence(
            layout, mask=LIGHT_MASKS[mask], strategy=strategy
        )
for strategy in STRATEGIES:
    CASES[f"{strategy}-cut-groups"] = Small(**CUT_GROUPS, strategy=strategy)
    CASES[f"{strategy}-idle-ranks"] = on_sequence(
        ranks=5, queries=3, keys=11, value_size=8, mask="causal, bottom_right", strategy=strategy
    )
for first, second in zip(STRATEGIES, np.roll(STRATEGIES, 1), strict=True):
    CASES[f"{first}-and-{second}"] = Small(**TWO_AXES, strategy=f"a = {first}, b = {second}")
CASES["branches"] = on_sequence(mask=MASKS["dilated"], strategy="ring")
CASES["auto-with-links"] = Small(**TWO_AXES, machine="attn.links = {a = #attn.link<network>}")
CASES["decoding"] = Small(
    queries=1,
    mask="",
    mesh="cp = 6",
    shardings={"q": split(), "out": split(), "k": split(rows="{cp}"), "v": split(rows="{cp}")},
)
CASES["operands-disagree"] = Small(
    batch=3,
    mesh="a = 2, b = 2",
    shardings={
        "q": split(batch="{a}", rows="{b} striped"),
        "k": split(heads="{b}", rows="{a} zigzag"),
        "v": split(features="{a, b}"),
        "out": split(rows="{b, a}"),
        "dk": split(),
    },
)


def check_against_runtime(program, arguments):
    function, execution = explain(program), execute(DEVICE, program, arguments)
    assert per_rank(function, "bytes_received") == execution.per_rank("bytes_received")
    assert any(execution.per_rank("bytes_received"))
    estimates = np.array(per_rank(function, "estimated_peak_bytes"))
    peaks = np.array(execution.per_rank("peak_bytes"))
    assert (peaks <= estimates).all(), (peaks, estimates)
    assert estimates.max() <= 2 * peaks.max(), (peaks, estimates)
    return function


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_bytes_and_memory_are_the_runtimes(case):
    check_against_runtime(case.both_passes(), list(case.draw_for_backward().values()))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_forward_pass_alone(strategy):
    case = on_sequence("zigzag", strategy=strategy)
    function = check_against_runtime(case.forward(), list(case.draw().values()))
    (op,) = function["ops"]
    assert (op["strategy"], op["reason"]) == ({"cp": strategy}, "requested")
    assert per_rank(op, "bytes_received") == per_rank(function, "bytes_received")


@pytest.mark.parametrize("layout", ["zigzag", "balanced"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_typical_documents(strategy, layout):
    case = on_sequence(layout, offsets=(0, 10, 75, 100), strategy=strategy)
    program = replace(case.both_passes(), typical_offsets=case.offsets)
    check_against_runtime(program, list(case.draw_for_backward().values()))


def test_resharding_and_a_return_that_moves():
    shardings = {"x": "[{a} zigzag, {b}]", "y": "[{}, {b, a}]"}
    program = Program({"x": tensor_type((130, 70), "f32")}, ["x"], [], ["y"], "a = 2, b = 3")
    program.shardings = shardings
    program.add_shard("y", "x", "[{b} striped 2, {}]")
    function = check_against_runtime(program, [np.zeros((130, 70), np.float32)])
    assert [op["op"] for op in function["ops"]] == ["attn.shard", "func.return"]


def test_typical_extents_stand_for_dynamic_ones():
    case = on_sequence("zigzag", dynamic=("queries", "keys"), strategy="ring")
    program = case.forward()
    program.typical_shapes = {name: case.shape_of(name) for name in "qk"}
    (op,) = check_against_runtime(program, list(case.draw().values()))["ops"]
    assert op["typical_extents"]
    assert "typical shapes" in report(program.ir, "text")
    assert "typical" not in report(replace(case, dynamic=()).forward().ir, "text")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mask", ["", *MASKS.values()])
@pytest.mark.parametrize("strategy", ["ring", "all_gather", "split_kv"])
def test_flops_are_those_of_the_allowed_pairs(strategy, mask, layout):
    if "dilated" in mask and "striped" in layout:
        layout = "striped 4"  # Finer stripes would be resharded.
    case = on_sequence(layout, batch=2, value_size=8, mask=mask, strategy=strategy)
    by_position = pair_counts(case).sum(axis=(0, 1 if strategy == "split_kv" else 2))
    pairs = np.array([by_position[held_positions(layout, 100, 3, r)].sum() for r in range(3)])
    forward, backward = explain(case.both_passes())["ops"]
    for op, (key_products, value_products) in [(forward, (1, 1)), (backward, (3, 2))]:
        per_pair = 2 * (key_products * case.head_size + value_products * case.value_size)
        assert per_rank(op, "flops") == pytest.approx(case.batch * per_pair * pairs, rel=0.02)


@pytest.mark.parametrize(("length", "width"), [(2**17, 64), (2**20, 256), (2**22, 4096)])
def test_flops_of_a_narrow_window(length, width):
    case = Attention(queries=length, keys=length, mask=f"causal, window = [{width - 1}, 0]")
    pairs = case.batch * case.heads * (length * width - width * (width - 1) // 2)
    (op,) = explain(case.forward())["ops"]
    assert per_rank(op, "flops") == pytest.approx([4 * case.head_size * pairs], rel=0.01)


@pytest.mark.parametrize(
    ("fields", "strategy", "reason", "words"),
    [
        ({"mask": "window = [3, 0]"}, "ring", "bytes", "receives the fewest bytes: 384 B, against"),
        ({"mask": "causal"}, "ring", "mean_bytes", "its mean rank receives less"),
        ({"mask": ""}, "all_gather", "tie", "ties with ring"),
        (
            {"mask": "", "machine": "attn.links = {cp = #attn.link<pcie>}"},
            "all_gather",
            "time",
            "shortest modelled time",
        ),
    ],
)
def test_reasons(fields, strategy, reason, words):
    (op,) = explain(on_sequence(ranks=4, heads=16, **fields).forward())["ops"]
    assert (op["strategy"], op["reason"]) == ({"cp": strategy}, reason)
    assert words in op["why"]
    assert sorted(each["strategy"]["cp"] for each in op["candidates"]) == sorted(STRATEGIES)


def test_memory_as_the_reason():
    case = on_sequence(ranks=32, heads=2, queries=4096, keys=4096, mask="")
    candidates = explain(case.forward())["ops"][0]["candidates"]
    smallest = min(candidates, key=lambda each: each["estimated_peak_bytes"])
    limit = f"attn.memory_limit = {smallest['estimated_peak_bytes']}"
    (op,) = explain(replace(case, machine=limit).forward())["ops"]
    assert (op["strategy"], op["reason"]) == (smallest["strategy"], "memory")
    assert [each["fits"] for each in op["candidates"]] == [True, False, False, False]


def test_levels_of_parallelism():
    sharding = split("{dp}", "{tp}", "{r, u}")
    mesh = "dp = 2, tp = 2, r = 2, u = 2, idle = 2, one = 1"
    case = Small(batch=2, heads=8, kv_heads=4, mesh=mesh, shardings=on_qkv(sharding))
    (op,) = explain(replace(case, strategy="r = ring, u = all_to_all").forward())["ops"]
    assert op["parallel"] == {
        "batch": ["dp"],
        "heads": ["tp", "u"],
        "queries": ["r"],
        "keys": ["r"],
        "repeated": ["idle"],
    }
    q = op["tensors"][0]
    assert (q["stored"], q["working"]) == (sharding, split("{dp}", "{tp, u}", "{r}"))


def llama_ring(ranks, tokens=2**20):
    sizes = {"heads": 64, "kv_heads": 8, "head_size": 128, "queries": tokens, "keys": tokens}
    return on_sequence("zigzag", ranks, **sizes, strategy="ring")


@pytest.mark.timed
def test_a_million_tokens_compile_and_explain_in_ten_seconds(tmp_path):
    def compile_and_explain():
        compile_in(tmp_path, program.ir, "--target=cpu", "-o", "libmodel.so")
        explain(program)

    program = llama_ring(1024).both_passes()
    assert_faster_than(10, compile_and_explain)


def test_a_million_tokens_on_1024_ranks():
    def count_ops(ranks):
        ir = llama_ring(ranks).both_passes().ir
        partitioned = succeed(tool("attn-opt"), "--attn-shard-pipeline", input=ir).stdout
        return len(partitioned.splitlines())

    function = explain(llama_ring(1024).both_passes())
    assert count_ops(1024) == count_ops(8)

    assert not function["sampled"]
    # A rank sees every other chunk of 512 rows that comes before its late one.
    assert per_rank(function["ops"][0], "bytes_received") == [
        (2046 - rank) * 512 * 8 * 128 * 2 * 2 for rank in range(1024)
    ]
    work = per_rank(function, "flops")
    assert min(work) == pytest.approx(max(work), rel=2e-3)


@pytest.mark.slow
def test_sampled_ranks_are_declared():
    ir = llama_ring(65536).forward().ir
    (function,) = json.loads(report(ir, "json"))["functions"]
    ranks = per_rank(function, "rank")
    assert function["sampled"]
    assert function["ops"][0]["sampled"]
    assert (ranks[0], ranks[-1]) == (0, 65535)
    assert re.search(rf"Sample of {len(ranks)} of the 65536 ranks", report(ir, "text"))
