"""attnc.torch.scaled_dot_product_attention takes what PyTorch's function takes, and more."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

import attnc
from attnc.torch import DilatedAttention, FlashAttention
from attnc.torch import scaled_dot_product_attention as attention
from harness.torch_checks import (
    assert_near,
    assert_same_function,
    check_against_plain,
    draw,
    draw_qkv,
    weigh,
)


def pytorchs(*arguments, **keywords):
    def widen(x):
        return x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x

    with sdpa_kernel(SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(
            *map(widen, arguments), **{name: widen(x) for name, x in keywords.items()}
        )


def check_against_pytorch(*arguments, **keywords):
    out = attention(*arguments, **keywords)
    assert out.dtype == arguments[0].dtype
    exact = pytorchs(*arguments, **keywords)
    assert_same_function([out], [exact], [*arguments, *keywords.values()])


def list_opinfo_samples(device, dtype):
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = [op for op in op_db if op.name == "nn.functional.scaled_dot_product_attention"]
    samples = info.sample_inputs(device, dtype, requires_grad=True)
    samples = [((s.input, *s.args), s.kwargs) for s in samples if not s.kwargs["dropout_p"]]
    assert len(samples) >= 13
    return samples


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_opinfo_samples(torch_device, dtype):
    for arguments, keywords in list_opinfo_samples(torch_device, dtype):
        check_against_pytorch(*arguments, **keywords)


@pytest.fixture
def _narrow_math():
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    yield
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)


@pytest.mark.usefixtures("_narrow_math")
def test_opinfo_samples_in_bf16(torch_device):
    """Their scores are large, so the yardstick is PyTorch's plain attention in the same type."""
    for arguments, keywords in list_opinfo_samples(torch_device, torch.bfloat16):
        with sdpa_kernel(SDPBackend.MATH):
            plain = torch.nn.functional.scaled_dot_product_attention(*arguments, **keywords)
        outs = attention(*arguments, **keywords), plain, pytorchs(*arguments, **keywords)
        results = ([out, *torch.autograd.grad(weigh([out]), arguments)] for out in outs)
        for ours, theirs, exact in zip(*results, strict=True):
            rounding = torch.finfo(torch.bfloat16).eps * exact.abs().max()
            assert (ours - exact).abs().max() <= 2 * (theirs - exact).abs().max() + rounding


def test_f16(torch_device):
    check_against_pytorch(*draw_qkv(dtype=torch.float16, device=torch_device))


SHAPES = {
    "no batch": [(5, 16), (7, 16), (7, 16), (5, 7)],
    "batch alone": [(3, 5, 16), (1, 7, 16), (3, 7, 16), (3, 1, 7)],
    "five dimensions": [(2, 3, 4, 5, 16), (2, 1, 4, 7, 16), (3, 4, 7, 16), (3, 1, 5, 7)],
    "one query head": [(2, 1, 5, 16), (2, 4, 7, 16), (2, 4, 7, 16)],
    "one key head": [(2, 4, 5, 16), (2, 1, 7, 16), (2, 4, 7, 16)],
    "one K/V head": [(2, 4, 5, 16), (1, 1, 7, 16), (7, 16)],
    "other value size": [(2, 4, 5, 16), (2, 4, 7, 16), (2, 4, 7, 3)],
    "mask of keys": [(2, 4, 5, 16), (2, 4, 7, 16), (2, 4, 7, 16), (2, 1, 1, 7)],
    "no entries": [(0, 4, 5, 16), (0, 4, 7, 16), (0, 4, 7, 16)],
    "no heads": [(2, 0, 5, 16), (2, 0, 7, 16), (2, 0, 7, 16)],
    "no queries": [(2, 4, 0, 16), (2, 4, 7, 16), (2, 4, 7, 16)],
    "no keys": [(2, 4, 5, 16), (2, 4, 0, 16), (2, 4, 0, 16)],
    "no values": [(2, 4, 5, 16), (2, 4, 7, 16), (2, 4, 7, 0)],
}


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_broadcasting(torch_device, shapes):
    inputs = draw(*shapes, device=torch_device)
    out, exact = attention(*inputs), pytorchs(*inputs)
    if all(x.numel() for x in inputs):
        assert_same_function([out], [exact], inputs)
    else:
        assert_near(out, exact)
        assert not any(x.any() for x in torch.autograd.grad(out.sum(), inputs))


@pytest.mark.parametrize("value_heads", [2, 1])
def test_grouped_heads(torch_device, value_heads):
    inputs = draw((2, 4, 5, 16), (2, 2, 7, 16), (2, value_heads, 7, 16), device=torch_device)
    check_against_pytorch(*inputs, enable_gqa=True)


def test_boolean_mask_with_an_empty_row(torch_device):
    mask = draw((2, 1, 19, 19), device=torch_device)[0] > 0
    mask[:, :, 3] = False
    check_against_pytorch(*draw_qkv(device=torch_device), mask, scale=0.3)


def test_f32_mask_of_bf16_queries_is_not_rounded(torch_device):
    mask = 256 + draw((19, 19), device=torch_device)[0].detach()
    check_against_pytorch(*draw_qkv(dtype=torch.bfloat16, device=torch_device), mask)


def test_f32_mask_leaves_the_queries_in_bf16(torch_device):
    q, k, v = (x.detach() for x in draw_qkv(dtype=torch.bfloat16, device=torch_device))
    with torch.profiler.profile() as profile:
        attention(q, k, v, torch.zeros(19, 19, device=torch_device))
    assert "aten::_to_copy" not in {event.name for event in profile.events()}


def test_causal_bias(torch_device):
    q, k, v = draw_qkv(queries=5, keys=9, device=torch_device)
    mask = torch.ones(5, 9, dtype=torch.bool, device=torch_device).tril(4)
    assert_near(attention(q, k, v, causal_lower_right(5, 9)), pytorchs(q, k, v, mask))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_all_keywords_at_once(torch_device, dtype):
    documents = torch.tensor([[0] * 60 + [7] * 90, [3] * 140 + [-1] * 10], device=torch_device)
    check_against_plain(
        *draw_qkv(kv_heads=2, queries=150, dtype=dtype, device=torch_device),
        attn_mask=draw((4, 150, 150), dtype=dtype, device=torch_device)[0],
        is_causal=True,
        enable_gqa=True,
        window=(70, None),
        documents=documents,
        dilation=[(16, 1), (64, 2)],
        softcap=5.0,
        sinks=draw((4,), device=torch_device)[0],
    )


def test_documents_of_queries_and_of_keys(torch_device):
    inputs = draw_qkv(queries=9, keys=40, device=torch_device)
    ids = [torch.arange(n, device=torch_device).expand(len(inputs[0]), n) % 3 for n in (9, 40)]
    check_against_plain(*inputs, documents=tuple(ids))


def test_window_after_a_cache(torch_device):
    inputs = draw_qkv(queries=3, keys=40, device=torch_device)
    check_against_plain(*inputs, window=(9, 1), bottom_right=True)


def test_strided_views_are_not_copied(torch_device):
    (fused,) = draw((2, 19, 3, 4, 16), device=torch_device)
    q, k, v = fused.permute(2, 0, 3, 1, 4)
    check_against_pytorch(q, k, v)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        out = attention(q, k, v)
    names = {event.name for event in profile.events()}
    assert "attnc::attention" in names
    assert "aten::copy_" not in names
    assert out.transpose(1, 2).is_contiguous()


def test_odd_strides(torch_device):
    q, k, v = draw((2, 4, 16, 19), (2, 4, 19, 33), (1, 1, 19, 16), device=torch_device)
    check_against_pytorch(q.mT, k[..., 1::2], v.expand(2, 4, -1, -1))


def test_new_sizes_compile_nothing(torch_device, monkeypatch):
    def run(batch, queries, keys):
        inputs = draw_qkv(batch, queries=queries, keys=keys, device=torch_device)
        check_against_pytorch(*inputs, draw((batch, 1, queries, keys))[0].to(torch_device) > -1)

    run(2, 19, 19)
    monkeypatch.setattr(attnc._compiler.Source, "compile", None)
    for sizes in [(1, 1, 1), (3, 1, 200), (1, 70, 5)]:
        run(*sizes)


def test_a_new_scale_compiles_nothing(torch_device, monkeypatch):
    inputs = draw_qkv(device=torch_device)
    check_against_pytorch(*inputs, scale=0.7)
    monkeypatch.setattr(attnc._compiler.Source, "compile", None)
    for scale in (0.1, -0.4, 0.0, 0.7):
        check_against_pytorch(*inputs, scale=scale)


def test_dropout_follows_the_generator(torch_device):
    q, k, _ = draw_qkv(queries=16, device=torch_device)
    identity = torch.eye(16, device=torch_device).expand_as(q)

    def weights(seed):
        torch.manual_seed(seed)
        return [attention(q, k, identity, dropout_p=0.25) for _ in range(2)]

    first, second = weights(0)
    assert torch.equal(first, weights(0)[0])
    assert not torch.equal(first, second)
    assert not torch.equal(first, weights(1)[0])
    # Five standard deviations, for 2,048 pairs.
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.048)
    assert_same_function([first], [pytorchs(q, k, identity) * (first != 0) / 0.75], [q, k])
    assert not attention(q, k, identity, dropout_p=1.0).any()


def test_modules(torch_device):
    q, k, v = draw_qkv(kv_heads=2, device=torch_device)
    flash = FlashAttention(dropout=0.25)
    assert_near(flash.eval()(q, k, v), pytorchs(q, k, v, enable_gqa=True))
    assert not torch.equal(flash.train()(q, q, q), flash.eval()(q, q, q))
    assert torch.equal(
        DilatedAttention([(4, 1), (8, 2)], causal=True)(q, k, v),
        attention(q, k, v, is_causal=True, enable_gqa=True, dilation=[(4, 1), (8, 2)]),
    )
    found = [(gpu.name, divmod(gpu.capability, 10)) for gpu in flash.gpus]
    if torch_device == "cuda":
        assert found[0] == (torch.cuda.get_device_name(0), torch.cuda.get_device_capability(0))


def ones(*shape, **options):
    return torch.ones(shape, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"key": ones(2, 4, 19, 16).double()}, "same dtype"),
        ({"key": ones(2, 4, 19, 8)}, "end in"),
        ({"value": ones(2, 4, 18, 16)}, "end in"),
        ({"query": ones(16)}, "at least 2 dimensions"),
        ({"query": ones(2, 8, 19, 16)}, "needs enable_gqa"),
        ({"query": ones(2, 6, 19, 16), "enable_gqa": True}, "must divide"),
        ({"attn_mask": ones(3, 1, 19, 19)}, "does not broadcast"),
        ({"attn_mask": ones(19, 18)}, "must match"),
        ({"attn_mask": ones(19, 19).long()}, "attn_mask must be"),
        ({"dropout_p": 1.5}, "between 0 and 1"),
        ({"scale": float("nan")}, "finite"),
        ({"window": 5}, "a pair"),
        ({"window": (-2, 0)}, "window"),
        ({"dilation": [4, 1]}, "pairs"),
        ({"softcap": -1.0}, "softcap"),
        ({"documents": ones(2, 19)}, "integers"),
        ({"documents": ones(2, 19).to(torch.uint8)}, "signed integers"),
        ({"documents": ones(2, 19).to(torch.uint32)}, "signed integers"),
        ({"documents": (ones(2, 19).int(), None)}, "both queries and keys"),
        ({"documents": (None, ones(2, 19).int())}, "both queries and keys"),
        ({"documents": ones(2, 18).int()}, r"expected \(2, 19\) for documents"),
        ({"documents": ones(2, 19).long() << 32}, "32 bits"),
        ({"sinks": ones(3)}, r"expected \(4,\) for sinks"),
        ({"strategy": "ring>} //"}, "must be one of"),
        ({"layout": "zigzag"}, "need a mesh"),
        ({"value": ones(2, 4, 19, 513)}, "513.*limit"),
    ],
)
@pytest.mark.quick
def test_refusals(changes, message):
    arguments = dict(zip(["query", "key", "value"], draw_qkv(), strict=True))
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        attention(**arguments | changes)


def test_other_derivatives_are_refused():
    q, k, v = draw_qkv()
    (dq,) = torch.autograd.grad(attention(q, k, v).sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        dq.sum().backward()
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(NotImplementedError, match="forward"),
    ):
        attention(torch.autograd.forward_ad.make_dual(q.detach(), k.detach()), k, v)
