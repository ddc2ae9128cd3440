"""attnc.flash_attn, against plain PyTorch on one sequence at a time."""

import pytest
import torch

from attnc import flash_attn
from attnc.flash_attn import flash_attn_varlen_func, flash_attn_with_kvcache

HEADS, GROUPS, SIZE = 4, 2, 32
VARIANTS = {
    "plain": {},
    "causal": {"causal": True, "softmax_scale": 0.3},
    "window": {"window_size": (9, 3)},
    "softcap": {"softcap": 2.0, "causal": True, "window_size": (20, -1)},
    "alibi": {"alibi_slopes": torch.tensor([0.5, 0.25, 0.1, 0.02])},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS)


@pytest.fixture(autouse=True)
def _on_the_device(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device):
        yield


def read_variant(name):
    device = torch.empty(0).device
    return {k: x.to(device) if torch.is_tensor(x) else x for k, x in VARIANTS[name].items()}


def attend(q, k, v, causal=False, window_size=(-1, -1), softmax_scale=None, **more):
    """On `(tokens, heads, head size)`. Returns `out` and `lse`."""
    k, v = (x.double().repeat_interleave(q.size(1) // x.size(1), 1) for x in (k, v))
    scores = torch.einsum("ihd,jhd->hij", q.double(), k) * (softmax_scale or q.size(2) ** -0.5)
    if cap := more.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None] - (len(k) - len(q))
    if "alibi_slopes" in more:
        scores = scores - more["alibi_slopes"][:, None, None] * ahead.abs()
    left, right = window_size[0], 0 if causal else window_size[1]
    is_seen = ((left < 0) | (-left <= ahead)) & ((right < 0) | (ahead <= right))
    weights = scores.masked_fill(~is_seen, -1e300).softmax(-1) * is_seen
    lse = scores.masked_fill(~is_seen, -torch.inf).logsumexp(-1)
    return torch.einsum("hij,jhd->ihd", weights, v).to(q.dtype), lse.float()


def to_offsets(lengths):
    return torch.tensor([0, *lengths]).cumsum(0).int()


def assert_same_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    dout = torch.randn_like(actual)
    gradients = (torch.autograd.grad(out, inputs, dout) for out in (actual, expected))
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-5)


@each_variant
def test_dense(variant):
    options = read_variant(variant)
    q = torch.randn(2, 50, HEADS, SIZE, requires_grad=True)
    kv = torch.randn(2, 37, 2, GROUPS, SIZE, requires_grad=True)
    out, lse, _ = flash_attn.flash_attn_kvpacked_func(q, kv, **options, return_attn_probs=True)
    expected = [attend(q[b], *kv[b].unbind(1), **options) for b in range(2)]
    assert out.is_contiguous()
    torch.testing.assert_close(lse, torch.stack([each[1] for each in expected]))
    assert_same_with_gradients(out, torch.stack([each[0] for each in expected]), (q, kv))


@each_variant
def test_ragged(variant):
    options, queries, keys = read_variant(variant), [70, 0, 1, 140], [70, 5, 33, 20]
    q = torch.randn(sum(queries), HEADS, SIZE, requires_grad=True)
    kv = torch.randn(sum(keys), 2, GROUPS, SIZE, requires_grad=True)
    offsets = to_offsets(queries), to_offsets(keys)
    out = flash_attn.flash_attn_varlen_kvpacked_func(q, kv, *offsets, 140, 70, **options)
    pairs = zip(q.split(queries), kv.split(keys), strict=True)
    expected = torch.cat([attend(a, *b.unbind(1), **options)[0] for a, b in pairs])
    assert_same_with_gradients(out, expected, (q, kv))


def test_packed_forms_and_dropout_agree():
    qkv = torch.randn(3, 40, 3, HEADS, SIZE)
    torch.manual_seed(1)
    dense = flash_attn.flash_attn_qkvpacked_func(qkv, 0.3, None, True)
    torch.manual_seed(1)
    packed = qkv.flatten(0, 1), to_offsets([40] * 3), 40
    ragged = flash_attn.flash_attn_varlen_qkvpacked_func(*packed, 0.3, None, True)
    torch.testing.assert_close(ragged, dense.flatten(0, 1))
    assert not torch.allclose(dense, flash_attn.flash_attn_qkvpacked_func(qkv, causal=True))


def lay_out_pools(layout, pages, page):
    """Returns K and V as `(pages, page size, heads, head size)`, all NaN."""
    if layout == "vllm-rows":
        both = torch.full((pages, GROUPS, page, 2 * SIZE), torch.nan)
        return both.transpose(1, 2).chunk(2, -1)
    if layout == "vllm-halves":
        return torch.full((pages, 2, page, GROUPS, SIZE), torch.nan).unbind(1)
    slots = (torch.full((pages * page, GROUPS, SIZE), torch.nan) for _ in "kv")
    return [each.view(pages, page, GROUPS, SIZE) for each in slots]


@pytest.mark.parametrize(
    ("layout", "page"), [("vllm-rows", 16), ("vllm-halves", 64), ("sglang", 1), ("sglang", 5)]
)
@pytest.mark.parametrize("variant", ["causal", "softcap", "alibi"])
def test_steps_of_an_engine(layout, page, variant):
    """Prompts in chunks beside decoding, with a padded batch and a table that has spare columns."""
    options, width = read_variant(variant), -(-160 // page)
    pools = lay_out_pools(layout, 3 * width, page)
    table = torch.full((3, width + 4), -1, dtype=torch.int32)[:, 2:]
    table[:, :width] = torch.randperm(3 * width).view(3, width)
    history = [torch.empty(0, 2, GROUPS, SIZE)] * 3
    for counts in [70, 3, 0], [50, 1, 9], [1, 1, 1]:
        q, kv = torch.randn(sum(counts) + 2, HEADS, SIZE), torch.randn(sum(counts), 2, GROUPS, SIZE)
        before, offsets = torch.tensor(list(map(len, history))).int(), to_offsets(counts)
        step = {"cache_seqlens": before, "block_table": table, "cu_seqlens_q": offsets}
        out = flash_attn_with_kvcache(q, *pools, *kv.unbind(1), **step, **options)
        history = [torch.cat(pair) for pair in zip(history, kv.split(counts), strict=True)]
        pairs = zip(q[:-2].split(counts), history, strict=True)
        expected = [attend(a, *b.unbind(1), **options)[0] for a, b in pairs]
        torch.testing.assert_close(out, torch.cat([*expected, torch.zeros_like(q[-2:])]))

        given = torch.empty_like(q)
        call = {"cu_seqlens_q": offsets, "seqused_k": before + offsets.diff(), "block_table": table}
        flash_attn_varlen_func(q, *pools, max_seqlen_q=70, out=given, **call, **options)
        assert given.equal(out)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_a_dense_cache_with_rotation_entries_and_padding(causal, interleaved):
    caches = torch.randn(2, 5, 60, GROUPS, SIZE)
    q, k, v = (torch.randn(2, 3, heads, SIZE) for heads in (HEADS, GROUPS, GROUPS))
    lengths, entries, padding = torch.tensor([[40, 7], [4, 1], [11, 0]]).int()
    angles, expected = torch.rand(60, 8), caches.clone()

    def rotate(x, positions):
        first = torch.arange(8) * (2 if interleaved else 1)
        second = first + (1 if interleaved else 8)
        turned = torch.complex(x[..., first], x[..., second]) * (1j * angles[positions, None]).exp()
        x = x.clone()
        x[..., first], x[..., second] = turned.real, turned.imag
        return x

    rest = angles.cos(), angles.sin(), lengths, entries, padding
    options = {"causal": causal, "rotary_interleaved": interleaved}
    out = flash_attn_with_kvcache(q, *caches, k, v, *rest, **options)
    for b, (length, entry, first) in enumerate(zip(lengths, entries, padding, strict=True)):
        new = length + torch.arange(3)
        expected[0, entry, new], expected[1, entry, new] = rotate(k[b], new), v[b]
        own = rotate(q[b], new if causal else new[:1]), *expected[:, entry, first : length + 3]
        torch.testing.assert_close(out[b], attend(*own, causal)[0])
    torch.testing.assert_close(caches, expected)


@pytest.mark.parametrize("scales", ["tensor", "head", "token"])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int8])
def test_eight_bits(dtype, scales):
    caches = torch.zeros(2, 3, 50, GROUPS, SIZE).to(dtype)
    q, k, v = (torch.randn(3, 30, heads, SIZE) for heads in (HEADS, GROUPS, GROUPS))
    shape = {"tensor": (), "head": (3, GROUPS), "token": (3, 50, GROUPS)}[scales]
    descales = torch.rand(2, *shape) / 50 + 0.04
    given = {"k_descale": descales[0], "v_descale": descales[1]}
    out = flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=0, causal=True, **given)
    factors = descales[:, :, None] if scales == "head" else descales.view(2, *shape or (1, 1, 1))
    real = (caches.float() * factors[..., None])[:, :, :30]
    steps = {"rtol": 0, "atol": 0.03} if dtype == torch.int8 else {"rtol": 2**-4, "atol": 1e-4}
    torch.testing.assert_close(real, torch.stack([k, v]), **steps)
    expected = [attend(q[b], *real[:, b], causal=True)[0] for b in range(3)]
    torch.testing.assert_close(out, torch.stack(expected))


def test_latent_attention():
    pool, new = torch.randn(6, 64, 1, 576), torch.randn(2, 1, 1, 576)
    q, table = torch.randn(2, 1, 16, 576), torch.tensor([[3, 0, 5], [1, 4, 2]]).int()
    step = {"cache_seqlens": torch.tensor([150, 64]).int(), "page_table": table, "head_dim_v": 512}
    out, lse = flash_attn_with_kvcache(q, pool, None, new, **step, return_softmax_lse=True)
    for b, length in enumerate([151, 65]):
        keys = pool[table[b]].flatten(0, 1)[:length]
        assert keys[-1].equal(new[b, 0])
        torch.testing.assert_close((out[b], lse[b]), attend(q[b], keys, keys[..., :512]))


def test_bits_of_a_dense_entry_do_not_depend_on_its_batch():
    from attnc.torch import scaled_dot_product_attention

    def run(count):
        tensors = q[:count], k[:count], v[:count]
        return scaled_dot_product_attention(*tensors, enable_gqa=True, deterministic=True)[0]

    q, k, v = torch.randn(40, 4, 1, SIZE), *torch.randn(2, 40, 1, 3000, SIZE)
    assert run(1).equal(run(40))


def test_a_step_compiles_as_one_graph():
    def step(q, pools, kv, lengths, table):
        return flash_attn_with_kvcache(q, *pools, *kv, cache_seqlens=lengths, block_table=table)

    pools, kv = torch.randn(2, 4, 8, GROUPS, SIZE), torch.randn(2, 2, 1, GROUPS, SIZE)
    rest = kv, torch.tensor([8, 3]).int(), torch.tensor([[2, 0], [1, 3]]).int()
    q, copies = torch.randn(2, 1, HEADS, SIZE), pools.clone()
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    assert compiled(q, copies, *rest).equal(step(q, pools, *rest))
    assert copies.equal(pools)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cache_seqlens": None}, "cache_seqlens must say where"),
        ({"cache_seqlens": torch.zeros(3)}, r"cache_seqlens must have the shape \(2,\)"),
        ({"cache_batch_idx": torch.zeros(2)}, "neither cache_batch_idx nor"),
        ({"k_descale": 2.0}, "k_descale and v_descale are for caches of"),
        ({"v": None}, "k and v must both be given"),
        ({"v": torch.zeros(2, 1, 1, SIZE)}, r"v must end in \(2, 32\)"),
        ({"v_cache": None}, "head_dim_v must be"),
        ({"rotary_cos": torch.zeros(9, 4)}, "need each other"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(change, message):
    pool, new = torch.zeros(4, 8, GROUPS, SIZE), torch.ones(2, 1, GROUPS, SIZE)
    call = {"k_cache": pool, "v_cache": pool.clone(), "k": new, "v": new, "cache_seqlens": 1}
    call["block_table"] = torch.tensor([[0], [1]]).int()
    with pytest.raises(ValueError, match=message):
        flash_attn_with_kvcache(torch.ones(2, 1, HEADS, SIZE), **call | change)
    assert not pool.any()


def test_pages_have_no_gradient():
    q, pool = torch.ones(1, HEADS, SIZE, requires_grad=True), torch.ones(1, 4, GROUPS, SIZE)
    offsets, table = to_offsets([1]), torch.zeros(1, 1).int()
    out = flash_attn_varlen_func(q, pool, pool, offsets, offsets, block_table=table)
    with pytest.raises(NotImplementedError, match="block_table has no gradient"):
        out.sum().backward()


def test_queries_of_eight_bits(torch_device):
    q, k, v = torch.randn(3, 2, 200, 4, 64, device=torch_device).to(torch.float8_e4m3fn)
    scales = torch.rand(3, 2, 4, device=torch_device) + 0.5
    descales = dict(zip(("q_descale", "k_descale", "v_descale"), scales, strict=True))
    out = flash_attn.flash_attn_func(q, k, v, causal=True, **descales)
    wide = (x.float() * each[:, None, :, None] for x, each in zip((q, k, v), scales, strict=True))
    expected = flash_attn.flash_attn_func(*wide, causal=True)
    assert out.dtype == torch.bfloat16
    assert (out - expected).norm() < 2**-5 * expected.norm()
    cached = flash_attn.flash_attn_with_kvcache(q, k, v, causal=True, **descales)
    assert (cached - expected).norm() < 2**-5 * expected.norm()
    with pytest.raises(ValueError, match="q_descale is for"):
        flash_attn.flash_attn_func(q.bfloat16(), k, v, **descales)
