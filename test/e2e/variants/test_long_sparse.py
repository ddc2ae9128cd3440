"""With `segments` or `where`, a long sequence takes linear memory and time."""

import resource
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness.checks import check_program
from harness.expectations import expect_both_passes
from harness.programs import Attention, DynamicAttention
from harness.regions import compare
from harness.tools import CPU, SM_86, SM_90A, assert_faster_than, execute

DOCUMENT = 48
Sparse = partial(DynamicAttention, heads=1, head_size=8, deterministic=True)
KINDS = {
    "segments": {"segments": True},
    "where": {"where": lambda i, j: compare("eq", i // DOCUMENT, j // DOCUMENT)},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.quick
@pytest.mark.devices(CPU, SM_86, SM_90A)
@each_kind
def test_several_waves(device, kind):
    """The documents give what a batch of them does. With ids, some lie in two distant parts."""
    short = Attention(batch=1100, heads=1, queries=DOCUMENT, keys=DOCUMENT, head_size=7)
    length = short.batch * DOCUMENT
    # A GPU repacks such rows for each wave.
    case = Sparse(queries=length, keys=length, head_size=7, **KINDS[kind])
    order = np.arange(length)
    if case.segments:
        order = np.concatenate([order[:256], order[-256:], order[512:-256], order[256:512]])

    def join(batch):
        return batch.reshape(1, 1, length, -1)[:, :, order]

    drawn = short.draw_for_backward()
    expectations = {
        name: replace(each, exact=join(each.exact))
        for name, each in expect_both_passes(short, drawn, device).items()
    }
    ids = np.int32(order // DOCUMENT)[None]
    arguments = {name: join(x) for name, x in drawn.items()} | {"query_ids": ids, "key_ids": ids}
    check_program(device.with_multiprocessors(2), case.both_passes(), arguments, expectations)


def run_ones(kind, length):
    case = Sparse("f32", queries=length, keys=length, **KINDS[kind])
    ids = np.arange(length) // DOCUMENT
    given = dict.fromkeys(["q", "k", "v", "dout"], 1) | {"query_ids": ids, "key_ids": ids}
    return execute(CPU, case.both_passes(), list(case.draw_for_backward(**given).values()))


@pytest.mark.quick
@each_kind
def test_memory_is_linear(kind):
    (short,), (long,) = (run_ones(kind, n).per_rank("peak_bytes") for n in (2**18, 2**20))
    assert long <= 4.5 * short


@pytest.mark.timed
@each_kind
def test_time_is_linear(kind):
    # This compiles the library, which serves all lengths.
    run_ones(kind, 1)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run_ones(kind, 2**19)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert_faster_than(12 * seconds, lambda: run_ones(kind, 2**22))
