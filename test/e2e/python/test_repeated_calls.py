"""Calls that C++ repeats give what the op gives, and programs can be compiled ahead."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from attnc import Error
from attnc.torch import _attention, _prepared, compile_ahead
from attnc.torch import scaled_dot_product_attention as attention
from harness.torch_checks import draw_qkv, weigh


class Passing(TorchDispatchMode):
    """Under a mode, every call takes the long way."""

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        return op(*arguments, **(keywords or {}))


KEYWORDS = {
    "plain": dict,
    "numbers": lambda: {"is_causal": True, "scale": 0.3, "window": (5, 0), "softcap": 2.0},
    "dilation": lambda: {"dilation": [(8, 1), (19, 2)]},
    "dropout": lambda: {"dropout_p": 0.4},
    "allow": lambda: {"attn_mask": torch.rand(19, 19) < 0.7},
    "bias": lambda: {"attn_mask": torch.randn(4, 1, 19, requires_grad=True)},
    "sinks": lambda: {"sinks": torch.randn(4, requires_grad=True)},
    "documents": lambda: {"documents": torch.arange(19) // 7, "key_lengths": torch.tensor([9, 19])},
    "lists": lambda: {
        "key_blocks": torch.rand(1, 1, 10, 5).argsort()[..., :2],
        "block_size": (2, 4),
    },
}


@pytest.mark.quick
@pytest.mark.parametrize("name", KEYWORDS)
def test_a_repeated_call_equals_the_op(torch_device, monkeypatch, name):
    def run(seed):
        torch.manual_seed(seed)
        with torch.device(torch_device):
            tensors, keywords = draw_qkv(seed=seed, device=torch_device), KEYWORDS[name]()
        results = attention(*tensors, **keywords, deterministic=True, return_lse=True)
        leaves = [x for x in (*tensors, *keywords.values()) if getattr(x, "requires_grad", False)]
        return results, torch.autograd.grad(weigh(results), leaves)

    with Passing():
        expected = [run(seed) for seed in range(2)]
    monkeypatch.delattr(_attention, "attend")
    torch.testing.assert_close([run(seed) for seed in range(2)], expected, atol=0, rtol=0)


def test_a_repeated_call_still_checks_its_data():
    q, k, v = draw_qkv()
    attention(q, k, v, key_lengths=torch.tensor([3, 19]))
    with pytest.raises(Error, match="key length is above"):
        attention(q, k, v, key_lengths=torch.tensor([3, 20]))


def test_tensors_that_python_converts_are_converted_each_time(torch_device):
    q, k, v = draw_qkv(dtype=torch.bfloat16, device=torch_device)
    for value in 0, 5:
        sinks = q.new_full((4,), value)
        assert torch.equal(attention(q, k, v, sinks=sinks), attention(q, k, v, sinks=sinks.float()))


def test_compile_ahead(torch_device):
    def step(device, length):
        x = torch.randn(1, 3, length, 24, device=device, requires_grad=True)
        attention(x, x, x, window=(11, 2)).sum().backward()
        return _prepared.compile_main.cache_info().misses

    before = step("meta", 50)
    with compile_ahead(torch_device):
        assert step("meta", 50) == before + 2
    assert step(torch_device, 77) == before + 2
