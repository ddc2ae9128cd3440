"""A compiled ring starts the next transfer before a block's kernel, and waits for it after.

That the kernel can run while the transfer is stuck is shown by the runtime's own tests.
"""

from dataclasses import replace

import pytest

from harness.observer import list_steps
from harness.programs import Small, on_qkv, split
from harness.tools import SM_86, SM_90A

RANKS = 4
CASE = Small(mask="", mesh=f"x = {RANKS}", shardings=on_qkv(split(rows="{x}")), strategy="ring")
# Before anything leaves or the call ends, a kernel checks that no transfer was aborted.
CHECK = "kernel"

pytestmark = pytest.mark.parametrize("chip", [SM_86, SM_90A], ids=lambda chip: chip.target)


def test_forward(chip):
    expected = f"start kernel wait {CHECK} " * (RANKS - 2) + f"start kernel wait kernel {CHECK}"
    assert list_steps(chip, CASE.forward(), RANKS) == [expected] * RANKS


def test_backward(chip):
    # A block's gradients leave in the group that brings the block after the next, and one kernel
    # adds them up. Of the rank's own block, half comes first and half last.
    expected = [
        "kernel kernel kernel start kernel wait",
        f"{CHECK} start kernel wait",
        f"{CHECK} start kernel wait kernel",
        f"{CHECK} start kernel wait kernel",
        f"{CHECK} start kernel wait kernel",
        f"kernel kernel kernel {CHECK}",
    ]
    case = replace(CASE, queries=1024, keys=1024)
    chip = chip.with_multiprocessors(1)
    assert list_steps(chip, case.backward(), RANKS) == [" ".join(expected)] * RANKS
