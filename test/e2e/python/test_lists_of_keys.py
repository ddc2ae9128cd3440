"""key_blocks from PyTorch, against the same pairs as a mask."""

import pytest
import torch

from attnc.flash_attn import flash_attn_with_kvcache
from attnc.torch import scaled_dot_product_attention as attention
from harness.torch_checks import assert_same_function, draw_lists, draw_qkv, mark_listed


@pytest.fixture(autouse=True)
def _on_the_device(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device):
        yield


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("leading", "block_size"), [((1, 1), (1, 1)), ((2, 2), (1, 8)), ((4,), (16, 16)), ((), (3, 5))]
)
def test_lists_equal_their_mask(torch_device, leading, block_size, is_compiled):
    inputs = draw_qkv(kv_heads=2, queries=40, keys=70, device=torch_device)
    lists = draw_lists(leading, block_size, 40, 70)
    call = (
        torch.compile(attention, fullgraph=True, backend="aot_eager") if is_compiled else attention
    )
    common = {"is_causal": True, "bottom_right": True, "enable_gqa": True}
    out = call(*inputs, key_blocks=lists, block_size=block_size, **common)
    expected = attention(*inputs, mark_listed(lists, block_size, 4, 40, 70), **common)
    assert_same_function([out], [expected], inputs)


def test_a_paged_cache():
    q, pools = torch.randn(2, 3, 4, 16), torch.randn(2, 12, 8, 2, 16)
    table, lists = torch.randperm(12).view(2, 6), draw_lists((2, 1), (1, 4), 3, 48)
    out = flash_attn_with_kvcache(q, *pools, block_table=table, key_blocks=lists, block_size=(1, 4))
    k, v = (pool[table].flatten(1, 2).transpose(1, 2) for pool in pools)
    mask = mark_listed(lists, (1, 4), 4, 3, 48)
    expected = attention(q.transpose(1, 2), k, v, mask, enable_gqa=True)
    torch.testing.assert_close(out, expected.transpose(1, 2))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("shape", "dtype", "block_size", "message"),
    [
        ((1, 1, 19, 2), torch.int32, None, "both be given"),
        ((1, 1, 19, 2), torch.int32, 4, "pair of positive"),
        ((1, 1, 19, 2), torch.int32, (1, 0), "pair of positive"),
        ((1, 3, 19, 2), torch.int32, (1, 4), "1, 4 or 4 heads"),
        ((3, 1, 19, 2), torch.int32, (1, 4), "broadcast to the batch"),
        ((1, 1, 4, 2), torch.int32, (4, 4), r"expected \(2, 1, 5, 2\) for key_blocks"),
        ((1, 1, 19, 2), torch.float32, (1, 4), "signed integers"),
    ],
)
def test_refusals(torch_device, shape, dtype, block_size, message):
    lists = torch.zeros(shape, dtype=dtype)
    with pytest.raises((RuntimeError, ValueError), match=message):
        attention(*draw_qkv(device=torch_device), key_blocks=lists, block_size=block_size)
