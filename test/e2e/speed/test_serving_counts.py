"""What decides a GPU's speed in an engine's steps, by count and at full size."""

import re
from dataclasses import replace

import numpy as np
import pytest

from harness.profile import profile_ranks, read_kernels
from harness.programs import Attention, DynamicAttention
from harness.serving import Batch, to_offsets
from harness.tools import SM_80, SM_86, SM_90A

pytestmark = pytest.mark.quick

LLAMA = Attention(heads=32, kv_heads=8, head_size=128, mask="causal, bottom_right")
LATENT = replace(LLAMA, kv_heads=1, head_size=576, value_size=512)
EQUAL = [(1, 8064)] * 32
each_chip = pytest.mark.parametrize(
    ("chip", "multiprocessors"), [(SM_90A, 132), (SM_80, 108)], ids=["H100", "A100"]
)


def write(case=LLAMA, page=16, with_gradients=False, **storage):
    """Its extents are dynamic, so one sequence of one token gives the types."""
    batch = Batch(case, (1,), (1,), page, is_dynamic=True, **storage)
    given, _ = batch.draw()
    if batch.scales:
        given |= {name: given[name][:1, :] for name in ("k_scales", "v_scales")}
    return batch.write(given, with_gradients)


def profile_step(lengths, chip, multiprocessors, case=LLAMA, page=16, **storage):
    queries, keys = np.int32(lengths).T
    pages = -(-keys // page)
    table = np.zeros((len(keys), pages.max()), np.int32)
    table[np.arange(pages.max()) < pages[:, None]] = np.random.default_rng(0).permutation(
        sum(pages)
    )
    given = {"q": (1, case.heads, sum(queries), case.head_size), "cu_q": to_offsets(queries)}
    given |= dict.fromkeys("kv", (sum(pages), case.kv_heads, page, case.head_size))
    given |= {"table": table, "lengths": keys.copy()}
    given |= dict.fromkeys(["k_scales", "v_scales"], (1, case.kv_heads))
    program = write(case, page, **storage)
    arguments = [given[name] for name in program.arguments]
    return profile_ranks(program.ir, arguments, chip, multiprocessors)[0]


def count_cache_bytes(lengths, row_bytes=8 * 2 * 128 * 2):
    return sum(keys for _, keys in lengths) * row_bytes


@each_chip
@pytest.mark.parametrize("page", [16, 256])
def test_decoding_reads_the_cache_and_little_else(chip, multiprocessors, page):
    counts = profile_step(EQUAL, chip, multiprocessors, page=page)
    assert 1 <= counts.bytes_read / count_cache_bytes(EQUAL) <= 1.02


@each_chip
@pytest.mark.parametrize(
    "first", [(1, 131072), (2048, 8192), (512, 512), (8192, 8192), (100, 65536)], ids=str
)
def test_mixed_batches_keep_the_gpu_busy(chip, multiprocessors, first):
    counts = profile_step([first, *[(1, 4096)] * 31], chip, multiprocessors)
    # Only a stream's first call has a memset.
    _, kernel, _ = counts.named("attention")
    assert counts.launches - len(counts.named("memset")) == 3
    assert kernel.modelled_busy >= 0.9


@each_chip
@pytest.mark.parametrize("stored", ["f8E4M3FN", "i8"])
def test_eight_bits_halve_the_bytes(chip, multiprocessors, stored):
    counts = profile_step(EQUAL, chip, multiprocessors, stored=stored, scales="head_scales")
    assert counts.bytes_read / count_cache_bytes(EQUAL) <= 0.51


@each_chip
@pytest.mark.parametrize(("heads", "passes"), [(16, 1), (64, 1), (128, 2)])
def test_latent_keys_are_fetched_once_for_64_heads(chip, multiprocessors, heads, passes):
    case = replace(LATENT, heads=heads)
    _, kernel, _ = profile_step(EQUAL, chip, multiprocessors, case, 64, is_latent=True).named("att")
    assert 1 <= 32 * kernel.global_sectors / count_cache_bytes(EQUAL, 576 * 2) / passes <= 1.15


@pytest.mark.parametrize("chip", [SM_80, SM_86, SM_90A], ids=lambda chip: chip.target)
def test_latent_attention_spills_nothing(chip):
    report, _ = read_kernels(write(replace(LATENT, heads=128), 64, is_latent=True), chip)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


@pytest.mark.parametrize("page", [0, 16, 256])
@pytest.mark.parametrize("chip", [SM_80, SM_90A], ids=lambda chip: chip.target)
def test_prefill_has_the_dense_loop(chip, page):
    dense = DynamicAttention(heads=32, kv_heads=8, head_size=128, mask=LLAMA.mask).forward()
    plain = read_kernels(dense, chip)[1]["attention_forward"].find_main_loop()
    report, kernels = read_kernels(write(page=page), chip)
    loop = kernels["attention_sequences"].find_main_loop()
    assert not re.findall("Potential Performance Loss.*", report)
    assert loop.instructions_per_megaflop <= 1.1 * plain.instructions_per_megaflop
