"""Rows with a negative segment id may hold anything, and reach no result."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness import reference
from harness.checks import check_program, decompose
from harness.dropout import with_kept_pairs
from harness.expectations import expect, plain_types
from harness.programs import STRATEGIES, Attention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A
from harness.variants import bent, regions

pytestmark = pytest.mark.quick

Padded = partial(Attention, batch=2, queries=300, keys=300, head_size=16, segments=True)
Everything = partial(
    Padded, bias="bhqk", sinks=True, dlse=True, softcap=4.0, dropout=0.25, **regions(score=bent)
)
PADDED_BY = {"query_ids": ["q", "out", "lse", "dout", "dlse"], "key_ids": ["k", "v"]}


def draw_ids(length):
    """Padding lies at the start, the end, across a tile's edge, and alone inside a document."""
    position = np.arange(length) * 300 // length
    first = np.select([position < 5, position < 120, position < 140], [-1, 3, -7], 0)
    second = np.where((position % 97 == 50) | (position >= 280), -1, 1)
    return np.stack([first, second])


def spoil(case, arguments):
    """Fills the padding with NaN and both infinities in turn."""
    spoiled = dict(arguments)

    def fill(name, is_padding):
        junk = np.resize([np.nan, np.inf, -np.inf, np.nan], arguments[name].shape)
        spoiled[name] = np.where(is_padding, junk, spoiled[name]).astype(arguments[name].dtype)

    for ids, names in PADDED_BY.items():
        rows = arguments[ids][:, None] < 0
        for name in arguments.keys() & names:
            fill(name, rows if arguments[name].ndim == 3 else rows[..., None])
    if case.bias:
        fill("bias", arguments["query_ids"][:, None, :, None] < 0)
    if case.bias == "bhqk":
        fill("bias", arguments["key_ids"][:, None, None] < 0)
    return spoiled


def check_padding(device, case, lower=lambda program: program):
    ids = {"query_ids": draw_ids(case.queries), "key_ids": draw_ids(case.keys)}
    arguments = case.draw_for_backward(**ids)
    if case.dlse:
        arguments["dlse"] *= ids["query_ids"][:, None] >= 0
    saved = reference.forward(case, with_kept_pairs(case, arguments), **plain_types(case))
    spoiled = spoil(case, arguments | saved)
    for program, function in [
        (case.forward(), reference.forward),
        (case.backward(), reference.backward),
    ]:
        check_program(device, lower(program), spoiled, expect(function, case, arguments, device))


CASES = {
    "plain": Padded(),
    "deterministic": Padded(mask="causal", softcap=4.0, deterministic=True),
    "values-alone": Padded(head_size=72, gradients=("dv",)),
    "decoding": Padded(queries=6, gradients=("dq",)),
    "f32": Padded("f32", head_size=5, queries=150, keys=150),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("chip", [CPU, SM_86, SM_90A], ids=lambda chip: chip.target)
def test_each_kernel(chip, name):
    check_padding(chip, CASES[name])


@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_with_every_clause(device):
    check_padding(device, Everything(queries=150, keys=150))


def test_bias_of_whole_rows():
    check_padding(CPU, Padded("f64", bias="bhq1", sinks=True, dlse=True))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy(strategy):
    shardings = on_qkv(split(rows="{x} zigzag"))
    case = Padded("f32", bias="bhqk", sinks=True, dlse=True, strategy=strategy)
    check_padding(CPU, replace(case, mesh="x = 3", shardings=shardings))


@pytest.mark.parametrize("mesh", ["", "x = 2"], ids=["whole", "ring"])
def test_decomposed(mesh):
    ring = {"mesh": mesh, "shardings": on_qkv(split(rows="{x}")), "strategy": "ring"}
    case = Everything("f32", queries=30, keys=40, **(ring if mesh else {}))
    check_padding(CPU, case, decompose)
