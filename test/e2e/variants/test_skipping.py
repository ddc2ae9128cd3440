"""Tiles that segments, key lengths or a `where` region empty cost nothing."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness import reference
from harness.checks import check_all_results, check_forward, count_by_kernel
from harness.programs import Attention, on_qkv, split
from harness.regions import apply, compare
from harness.tools import CPU, SM_86, SM_90A
from harness.variants import prefix_lm

pytestmark = pytest.mark.devices(CPU)

LENGTH = 1536
Long = partial(Attention, "f32", heads=1, queries=LENGTH, keys=LENGTH, head_size=4)


def documents(ids, lengths):
    return dict.fromkeys(["query_ids", "key_ids"], np.repeat(ids, lengths))


DOCUMENTS = documents([0, 1, 2, 3], [400, 300, 500, 336])
ZIGZAG_RING = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x} zigzag")), "strategy": "ring"}

# Each case, and the arguments that are not drawn.
SPARSE = {
    "documents": (Long(segments=True), DOCUMENTS),
    "documents-out-of-order": (
        Long(segments=True),
        documents([9, 2, -1, 5, 9], [256, 384, 384, 256, 256]),
    ),
    "documents-around-a-ring": (Long(segments=True, **ZIGZAG_RING), DOCUMENTS),
    "key-lengths": (Long(batch=3, queries=256, key_lengths=True), {"key_lengths": [700, 0, 300]}),
    "key-lengths-decoding": (
        Long(batch=2, heads=4, queries=2, keys=8192, key_lengths=True),
        {"key_lengths": [3000, 500]},
    ),
    "first-keys-and-window": (Long(where=lambda i, j: (j <= i) & ((j < 64) | (i - j < 300))), {}),
    "blocks-around-a-ring": (
        Long(where=lambda i, j: compare("eq", i // 384, j // 384), **ZIGZAG_RING),
        {},
    ),
    "every-third-block": (
        Long(where=lambda j: compare("eq", apply("arith.remui", j // 128, 3), 1)),
        {},
    ),
    "islands-among-many-keys": (
        Long(queries=20, keys=140_000, where=lambda j: apply("arith.remui", j, 33_000) < 300),
        {},
    ),
    "prefix-of-each-batch-entry": (
        Long(batch=2, queries=384, where=prefix_lm, captures={"prefixes": np.int32([700, 10])}),
        {},
    ),
    "equal-ids-in-a-capture": (
        Long(
            where=lambda i, j, ids: compare("eq", ids[i], ids[j]),
            captures={"ids": np.int32(DOCUMENTS["key_ids"] - 2)},
        ),
        {},
    ),
    "window-of-each-head": (
        Long(heads=3, queries=384, where=lambda h, i, j: apply("math.absi", j - h * 400 - i) < 250),
        {},
    ),
}


@pytest.mark.parametrize(("case", "given"), SPARSE.values(), ids=SPARSE)
def test_work_follows_the_pairs(device, case, given):
    arguments = case.draw(**given)
    shown = reference.final_counts(case, arguments)
    scores = sum(check_forward(device, case, arguments).per_rank("scores_computed"))
    assert shown.sum() <= scores < 1.6 * shown.sum() < 0.7 * shown.size


@pytest.mark.parametrize("chip", [SM_86, SM_90A], ids=lambda chip: chip.target)
def test_gpus_skip_in_both_passes(chip):
    """Each feature in turn empties half of the tiles."""
    case = Attention(heads=1, queries=768, keys=768, head_size=16, segments=True, key_lengths=True)
    case = replace(case, where=lambda j, hole: (j < 128) | (j >= hole[()].to("index") + 128))
    case = replace(case, captures={"hole": np.array(0, np.int32)}, deterministic=True)

    def count_products(given):
        dense = {"query_ids": 0, "key_ids": 0, "key_lengths": case.keys}
        check = partial(check_all_results, arguments=case.draw_for_backward(**dense | given))
        kernels = count_by_kernel(check, chip, case)
        names = ["forward", "backward_keys", "backward_queries"]
        return np.array([kernels[f"attention_{name}"]["tensor_core_operations"] for name in names])

    dense = count_products({})
    for given in [documents([1, 0], 384), {"key_lengths": 384}, {"hole": 384}]:
        np.testing.assert_array_less(count_products(given), 0.7 * dense, str(list(given)))
