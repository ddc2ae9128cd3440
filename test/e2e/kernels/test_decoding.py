"""Up to 16 queries against more than 128 keys: packed head groups, and keys cut into pieces."""

from functools import partial

import numpy as np
import pytest

from harness import reference
from harness.caller import call
from harness.checks import check_both_passes, check_forward, count_by_kernel
from harness.expectations import expect
from harness.programs import LAYOUTS, MASKS, DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_80, SM_86, SM_90A, SM_120, VECTOR_WIDTHS

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

Decoding = partial(DynamicAttention, heads=4, queries=3, keys=700)
KERNELS = {"attention_decode", "attention_merge"}


@pytest.mark.parametrize("chip", [SM_86, SM_90A], ids=lambda chip: chip.target)
@pytest.mark.parametrize("dynamic", [(), ("queries", "keys")], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("queries", "keys", "kernels"),
    [(16, 129, KERNELS), (17, 129, {"attention_forward"}), (16, 128, {"attention_forward"})],
)
def test_which_lengths_decode(chip, dynamic, queries, keys, kernels):
    case = Decoding(heads=1, queries=queries, keys=keys, dynamic=dynamic)
    assert set(count_by_kernel(check_forward, chip, case)) == kernels


@pytest.mark.parametrize(("queries", "kernel"), [(4, "attention_decode"), (5, "attention_chunk")])
def test_hopper_takes_a_wide_tile_for_more_than_16_packed_rows(queries, kernel):
    assert kernel in count_by_kernel(check_forward, SM_90A, Decoding(queries=queries))


@pytest.mark.parametrize("queries", range(1, 18))
def test_each_number_of_queries(device, queries):
    # With 7 heads, the rows of one query lie in two tiles.
    check_forward(device, Decoding(heads=7, queries=queries, keys=263, mask="causal, bottom_right"))


@pytest.mark.sanitized
@pytest.mark.parametrize("keys", [127, 128, 129, 130, 255, 256, 257, 2047, 2048, 2049, 5000])
@pytest.mark.parametrize("mask", MASKS)
def test_lengths_of_the_cache(device, mask, keys):
    """Without `bottom_right`, a causal mask leaves all pieces but one empty."""
    check_forward(device, Decoding(batch=2, keys=keys, mask=mask))


def test_more_keys_than_the_most_pieces_have_at_their_usual_length(device):
    check_forward(device, Decoding("f32", heads=1, queries=1, keys=256 * 2048 + 77, head_size=4))


def test_more_matrices_than_the_device_needs_blocks(device):
    check_forward(device.with_multiprocessors(1), Decoding(batch=33, keys=2100))


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize("group", [1, 4, 7, 32])
def test_head_groups(device, group, queries):
    sizes = {"batch": 2, "heads": 3 * group, "kv_heads": 3, "queries": queries, "head_size": 16}
    check_forward(device, Decoding(mask="causal, bottom_right", **sizes))


@pytest.mark.sanitized
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("heads", "kv_heads"), [(14, 2), (8, 4)])
def test_cut_head_groups(device, heads, kv_heads, layout):
    sharded = {"mesh": "x = 3", "shardings": on_qkv(split(heads=f"{{x}} {layout}"))}
    sizes = {"heads": heads, "kv_heads": kv_heads, "head_size": 16}
    check_forward(device, Decoding(mask="causal, bottom_right", dynamic=(), **sizes, **sharded))


def test_rank_with_keys_but_no_query_head(device):
    shardings = {"q": split(heads="{x}"), "k": split(), "v": split()}
    check_forward(device, Decoding(heads=2, dynamic=(), mesh="x = 3", shardings=shardings))


@pytest.mark.parametrize("layout", ["zigzag", "striped"])
def test_split_sequence(device, layout):
    """Of two queries, some rank has none."""
    sharded = {"mesh": "x = 3", "shardings": on_qkv(split(rows=f"{{x}} {layout}"))}
    for queries in (2, 16):
        check_forward(device, Decoding(queries=queries, mask="causal, bottom_right", **sharded))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("head_size", "value_size"), [(1, 1), (59, 33), (128, 128), (192, 72), (256, 250)]
)
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_elements_and_head_sizes(device, element, head_size, value_size):
    sizes = {"head_size": head_size, "value_size": value_size}
    check_forward(device, Decoding(element, mask="causal, bottom_right", dynamic=(), **sizes))


@pytest.mark.devices(*VECTOR_WIDTHS, SM_80, SM_90A, SM_120)
@pytest.mark.parametrize("element", ["f16", "f64"])
def test_other_targets(device, element):
    check_forward(device, Decoding(element, head_size=128, value_size=40, dynamic=()))


@pytest.mark.parametrize("scale", [-0.3, 0.0, 1e-30, 50.0])
def test_scales_with_empty_pieces(device, scale):
    check_forward(device, Decoding(scale=scale, mask="causal", dynamic=()))
    check_forward(device, Decoding(scale=scale, dynamic=()))


@pytest.mark.parametrize("step", [3, 300])
@pytest.mark.parametrize("levels", [(0, 1, 2, 3), (3, 2, 1, 0), (-9, -7, -8, -7), (0, 8, -8, 8)])
def test_pieces_far_apart_in_magnitude(device, levels, step):
    """Each quarter of the cache has its level times `step` added to its scores."""
    case = Decoding(keys=8192)
    arguments = case.draw()
    arguments["q"][..., 0] = 8
    arguments["k"][..., 0] = np.repeat(levels, 2048) * step
    check_forward(device, case, arguments)


@pytest.mark.parametrize("extent", ["batch", "queries"])
def test_empty_tensors(device, extent):
    check_forward(device, Decoding(**{extent: 0}))


def test_gradients_from_the_merged_statistics(device):
    check_both_passes(device, Decoding(mask="causal, bottom_right", dynamic=()))


@pytest.mark.devices(SM_86, SM_90A)
@pytest.mark.parametrize("plan", ["16,16,1", "32,64,2", "64,32,2"])
def test_forced_plans(device, plan):
    case = Decoding(heads=7, queries=11, mask="causal, bottom_right", dynamic=())
    check_forward(device.compiled_with(f"--decoding-plan={plan}"), case)


def test_same_bits_on_every_run(device):
    case = Decoding(keys=5000)
    first, second = (check_forward(device.reordered(seed), case).results for seed in (1, 2))
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]


@pytest.mark.parametrize(("group", "queries"), [(1, 1), (4, 4), (16, 1)])
def test_keys_and_values_are_read_once_for_a_group(group, queries):
    case = Decoding(heads=2 * group, kv_heads=2, queries=queries, keys=8192)
    sectors = count_by_kernel(check_forward, SM_86, case)["attention_decode"]["global_sectors"]
    cache_bytes = sum(array.nbytes for array in case.draw(["k", "v"]).values())
    assert cache_bytes <= 32 * sectors < 1.1 * cache_bytes


# Not the `device` fixture: a real GPU has a fixed number of multiprocessors.
@pytest.mark.parametrize("machine", [CPU, SM_86], ids=lambda machine: machine.name)
def test_one_head_occupies_the_whole_device(machine):
    """Each piece is a block of its own, and leaves one partial result in the workspace."""
    case = Decoding("f32", queries=4, keys=8192)
    arguments = case.draw()
    expectations = expect(reference.forward, case, arguments)

    def count_pieces(units):
        device = machine.with_multiprocessors(units)
        results, workspace = call(device, case, case.forward(), arguments, threads=units)
        for name, actual in results.items():
            expectations[name].check(name, actual)
        return workspace // results["out"].nbytes

    few, many = count_pieces(2), count_pieces(13)
    assert 2 <= few < 13 <= many


@pytest.mark.devices(CPU)
def test_no_score_is_computed_twice(device):
    case = Decoding(keys=5000)
    [scores] = check_forward(device, case).per_rank("scores_computed")
    assert scores == case.heads * case.queries * case.keys
