"""Lists of keys, in both passes, over pages and under every strategy."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from harness import reference
from harness.checks import check_all_results, check_forward, check_program, decompose
from harness.expectations import expect, expect_both_passes
from harness.programs import ALL_DYNAMIC, GRADIENTS, LAYOUTS, STRATEGIES, Attention, on_qkv, split
from harness.serving import Batch, check_batch
from harness.tools import CPU, SM_80, SM_86, compile_library, execute, fail_to_execute
from harness.variants import FEATURES

CAUSAL = "causal, bottom_right"
GROUPED = Attention(batch=2, heads=8, kv_heads=2, queries=150, keys=333, gradients=GRADIENTS)
# By the methods that have them.
SHAPES = {
    "blocks": {"block_size": (64, 64), "list_heads": 8},
    "wide-blocks": {"block_size": (128, 256), "entries": 2},
    "groups": {"block_size": (1, 64), "list_heads": 2},
    "heads": {"block_size": (1, 32), "list_heads": 8},
    "keys": {"block_size": (1, 1), "entries": 70},
    "keys-of-many-heads": {"block_size": (1, 1), "entries": 70, "heads": 16, "kv_heads": 1},
    "odd": {"block_size": (5, 7), "list_heads": 2, "entries": 20},
    "odd-and-large": {"block_size": (100, 150), "entries": 2},
}
each_shape = pytest.mark.parametrize("shape", SHAPES)


@pytest.mark.parametrize("mask", ["", CAUSAL, "window = [70, 9]"])
@each_shape
def test_shapes(device, shape, mask):
    check_all_results(device, replace(GROUPED, mask=mask, **SHAPES[shape]))


@pytest.mark.devices(CPU, SM_80, SM_86)
@pytest.mark.parametrize(
    ("element", "size"), [("f32", 48), ("f64", 16), ("f16", 200), ("bf16", 512)]
)
@pytest.mark.parametrize("shape", ["blocks", "keys"])
def test_types_and_head_sizes(device, shape, element, size):
    case = replace(GROUPED, element=element, head_size=size, value_size=size, batch=1, queries=70)
    check_all_results(device, replace(case, mask=CAUSAL, **SHAPES[shape]))


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("shape", ["blocks", "odd"])
def test_variants(device, shape, feature):
    case = replace(GROUPED, gradients=(*GRADIENTS, "dsinks"), **SHAPES[shape])
    check_all_results(device, replace(case, **FEATURES[feature]))


@pytest.mark.parametrize(
    "fields", [{"offsets": (0, 70, 71, 200)}, {"mask": "dilated = [[40, 1], [90, 3]]"}]
)
def test_masks_that_need_equal_lengths(device, fields):
    check_all_results(device, replace(GROUPED, keys=150, **SHAPES["odd"] | fields))


@pytest.mark.devices(CPU, SM_80)
@pytest.mark.parametrize("shape", ["blocks", "keys"])
def test_extreme_extents(device, shape):
    case = replace(GROUPED, dynamic=(*ALL_DYNAMIC, "entries"), **SHAPES[shape])
    for queries, keys, entries in (0, 9, 2), (9, 0, 2), (9, 9, 0), (1, 1, 1), (1, 3000, 600):
        check_all_results(device, replace(case, queries=queries, keys=keys, entries=entries))


def test_keys_that_no_list_names_are_not_read(device):
    case = replace(GROUPED, block_size=(16, 8), entries=2)
    arguments = case.draw()
    expectations = expect(reference.forward, case, arguments, device)
    for entry, lists in enumerate(arguments["key_blocks"]):
        for name in "kv":
            arguments[name][entry, :, ~np.isin(np.arange(case.keys) // 8, lists)] = np.nan
    assert np.isnan(arguments["v"].astype(float)).any()
    check_program(device, case.forward(), arguments, expectations)


@pytest.mark.parametrize("page", [1, 16, 48, 128])
@pytest.mark.parametrize("shape", ["groups", "keys", "keys-of-many-heads"])
def test_pages(device, shape, page):
    case = replace(GROUPED, mask=f"{CAUSAL}, window = [400, -1]", **SHAPES[shape])
    batch = Batch(case, (40, 1, 0, 3, 2), (40, 700, 20, 129, 0), page, margins=(2, 3))
    check_batch(device, replace(batch, is_dynamic=True))


@pytest.mark.parametrize("stored", [None, "f8E4M3FN"])
def test_sparse_latent_decoding(device, stored):
    case = Attention(
        heads=64, head_size=576, value_size=512, scale=0.05, block_size=(1, 1), entries=600
    )
    batch = Batch(case, (1, 1), (2000, 70), 64, has_dense_queries=True, is_latent=True)
    check_batch(device, replace(batch, stored=stored, scales=stored and "token_scales"))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("layout", ["", "striped", "zigzag"])
@pytest.mark.parametrize("shape", ["blocks", "keys"])
def test_a_split_pool(device, shape, layout):
    pool = split(heads="{tp}", rows=f"{{cp}} {layout}")
    case = replace(GROUPED, mesh="tp = 2, cp = 2", mask=CAUSAL, **SHAPES[shape])
    batch = Batch(case, (3, 3), (500, 70), 32, has_dense_queries=True)
    check_batch(device, replace(batch, shardings={"k": pool, "v": pool}))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("shape", ["blocks", "groups", "keys", "odd"])
def test_strategies(device, shape, strategy):
    random = Random(shape + strategy)
    rows = split(heads=random.choice(["{}", "{tp}"]), rows=f"{{cp}} {random.choice(LAYOUTS)}")
    case = replace(GROUPED, mesh="tp = 2, cp = 3", shardings=on_qkv(rows), strategy=strategy)
    check_all_results(device, replace(case, batch=1, mask=CAUSAL, **SHAPES[shape]))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("shape", ["groups", "heads", "odd"])
def test_heads_that_cut_a_group(device, shape):
    case = replace(GROUPED, mesh="tp = 3", shardings={"q": split(heads="{tp}")})
    check_all_results(device, replace(case, **SHAPES[shape]))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("shape", ["blocks", "keys"])
def test_balanced_documents(device, shape):
    case = replace(GROUPED, batch=1, queries=333, mask="causal", offsets=(0, 70, 71, 200))
    case = replace(case, mesh="cp = 4", shardings=on_qkv(split(rows="{cp} balanced")))
    check_all_results(device, replace(case, **SHAPES[shape]))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("mesh", ["", "cp = 2"])
@pytest.mark.parametrize("shape", ["groups", "heads", "odd"])
def test_decomposition(device, shape, mesh):
    shardings = on_qkv(split(rows="{cp} zigzag")) if mesh else {}
    case = replace(GROUPED, queries=21, keys=90, head_size=8, value_size=8, **SHAPES[shape])
    case = replace(case, mesh=mesh, shardings=shardings, strategy=mesh and "ring")
    arguments = case.draw_for_backward()
    expectations = expect_both_passes(case, arguments)
    check_program(device, decompose(case.both_passes()), arguments, expectations)


def count_scores(case):
    arguments = case.draw()
    inputs = [arguments[name] for name in case.inputs]
    return execute(CPU, case.forward(), inputs).ranks[0], (arguments["key_blocks"] >= 0).sum()


@pytest.mark.quick
@pytest.mark.parametrize("shape", ["blocks", "keys-of-many-heads"])
def test_work_and_memory_follow_the_entries(shape):
    case = replace(GROUPED, batch=1, queries=256, head_size=8, value_size=8, **SHAPES[shape])
    case = replace(case, entries=640 // case.block_size[1], keys=100_000)
    rank, entries = count_scores(case)
    listed = entries * np.prod(case.block_size) * case.heads // case.list_heads
    assert listed * 0.99 <= rank["scores_computed"] <= listed * 1.1
    assert rank["peak_bytes"] < 3 * case.keys * case.kv_heads * 2 * case.head_size * 2


@pytest.mark.devices(CPU)
def test_a_repeated_entry_fails_the_call(device):
    case = replace(GROUPED, **SHAPES["keys"])
    arguments = case.draw()
    arguments["key_blocks"][1, 0, 77, [3, 69]] = 5
    library = compile_library(case.forward().ir, device.target)
    inputs = [arguments[name] for name in case.inputs]
    assert "must be distinct" in fail_to_execute(device, library, inputs, 2)


def test_a_listed_page_outside_the_pool_fails_the_call(device):
    batch = Batch(replace(GROUPED, **SHAPES["groups"]), (2, 1), (300, 70))
    given, _ = batch.draw()
    program = batch.write(given)
    given["key_blocks"][0, 1, 1] = 2, -1, -1
    given["table"][0, 10] = 10**6
    inputs = [given[name] for name in program.arguments]
    library = compile_library(program.ir, device.target)
    assert "a page number is outside" in fail_to_execute(device, library, inputs, 2)


def test_few_lists_are_cut_into_pieces(device):
    case = Attention(heads=16, queries=1, keys=5000, block_size=(1, 16), entries=100, sinks=True)
    check_forward(device, case)
