"""What decides a GPU's speed under key_blocks, by count."""

import re
from dataclasses import replace

import numpy as np
import pytest

from harness.profile import profile_ranks, read_kernels
from harness.programs import ALL_DYNAMIC, Attention
from harness.tools import SM_80, SM_86, SM_90A

pytestmark = pytest.mark.quick

DENSE = Attention(heads=4, kv_heads=4, head_size=128, dynamic=(*ALL_DYNAMIC, "entries"))
BLOCKS = replace(DENSE, block_size=(64, 64), list_heads=4)


@pytest.mark.parametrize("chip", [SM_80, SM_86], ids=lambda chip: chip.target)
def test_blocks_have_the_dense_loop(chip):
    dense = read_kernels(DENSE.forward(), chip)[1]["attention_forward"].find_main_loop()
    report, kernels = read_kernels(BLOCKS.forward(), chip)
    loop = kernels["attention_gather"].find_main_loop()
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
    assert loop.instructions_per_megaflop <= 1.1 * dense.instructions_per_megaflop


@pytest.mark.parametrize("chip", [SM_80, SM_90A], ids=lambda chip: chip.target)
def test_products_follow_the_entries(chip):
    length, blocks = 16384, 256
    lists = np.random.default_rng(0).random((1, 4, blocks, blocks)).argsort()[..., : blocks // 10]
    program, shape = BLOCKS.both_passes(), (1, 4, length, 128)
    arguments = [np.int32(lists) if name == "key_blocks" else shape for name in program.arguments]
    counts = profile_ranks(program.ir, arguments, chip, 108)[0]
    # Two products forward, and seven backward.
    assert 1 <= counts.tensor_flops / (lists.size * 64 * 64 * 9 * 2 * 128) <= 1.01
