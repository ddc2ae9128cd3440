"""Plain attention in PyTorch, and comparisons of results and gradients with it."""

import os
import sys

import torch

from attnc.torch import scaled_dot_product_attention
from harness.tools import attempt

# Of the largest exact value: a few roundings in each type.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def draw(*shapes, dtype=torch.float32, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(s, generator=generator).to(device, dtype).requires_grad_() for s in shapes]


def draw_qkv(batch=2, heads=4, kv_heads=None, queries=19, keys=None, **options):
    kv = batch, kv_heads or heads, queries if keys is None else keys, 16
    return draw((batch, heads, queries, 16), kv, kv, **options)


def draw_lists(leading, block_size, queries, keys):
    """Each names half of the blocks, but some entries are -1."""
    blocks = -(-keys // block_size[1])
    lists = torch.rand(*leading, -(-queries // block_size[0]), blocks).argsort()[..., : blocks // 2]
    return lists.where(torch.rand(lists.shape) < 0.8, -1)


def mark_listed(lists, block_size, heads, queries, keys):
    entries = lists[..., torch.arange(queries) // block_size[0], :, None]
    listed = (entries == torch.arange(keys) // block_size[1]).any(-2)
    return listed if listed.dim() < 3 else listed.repeat_interleave(heads // listed.size(-3), -3)


def count_pairs(heads, queries, keys, is_causal, window, bottom_right, dilation):
    head, i, j = torch.meshgrid(*map(torch.arange, (heads, queries, keys)), indexing="ij")
    ahead = j - i - (keys - queries) * bottom_right
    left, right = (torch.inf if side in (None, -1) else side for side in window or (None, None))
    counts = (-left <= ahead) & (ahead <= (0 if is_causal else right))
    if dilation:
        counts = counts * sum(
            (i // w == j // w) & (i % w % r == head % r) & (j % w % r == head % r)
            for w, r in dilation
        )
    return counts.double()


def plain_attention(
    q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False, *,
    window=None, bottom_right=False, documents=None, dilation=None, softcap=None, sinks=None,
):  # fmt: skip
    """Returns `out` and `lse`, in f64."""
    q, k, v = (x.double().repeat_interleave(q.size(1) // x.size(1), 1) for x in (q, k, v))
    scores = q @ k.mT * (q.size(3) ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    counts = count_pairs(*scores.shape[1:], is_causal, window, bottom_right, dilation).to(q.device)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        counts = counts * attn_mask
    elif attn_mask is not None:
        scores = scores + attn_mask
    if documents is not None:
        rows, columns = documents if isinstance(documents, tuple) else (documents, documents)
        rows = rows[:, None, :, None]
        counts = counts * ((rows == columns[:, None, None]) & (rows >= 0))
    weights = scores.exp() * counts
    sums = weights.sum(3) + (0 if sinks is None else sinks.double().exp()[:, None])
    safe = sums.where(sums > 0, 1)
    return weights @ v / safe[..., None], safe.log().where(sums > 0, -torch.inf)


def assert_near(actual, exact, dtype=None):
    finite = exact[exact.isfinite()]
    scale = max(1, finite.abs().max().item() if finite.numel() else 0)
    tolerance = TOLERANCES[dtype or actual.dtype] * scale
    torch.testing.assert_close(actual.double(), exact.double(), rtol=0, atol=tolerance)


def weigh(results):
    """A loss to which each finite element contributes differently."""
    weights = draw(*(x.shape for x in results), dtype=torch.bfloat16, seed=1)
    return sum(
        (x.where(x.isfinite(), 0) * weight.detach().to(x)).sum()
        for x, weight in zip(results, weights, strict=True)
    )


def assert_same_function(actual, exact, inputs):
    """Compares results, and their gradients with respect to the inputs that have one."""
    leaves = [x for x in inputs if isinstance(x, torch.Tensor) and x.requires_grad]
    gradients = [torch.autograd.grad(weigh(results), leaves) for results in (actual, exact)]
    for ours, theirs in zip([*actual, *gradients[0]], [*exact, *gradients[1]], strict=True):
        coarsest = max(ours.dtype, actual[0].dtype, key=TOLERANCES.get)
        assert_near(ours.detach(), theirs.detach(), coarsest)


def check_against_plain(q, k, v, function=scaled_dot_product_attention, **keywords):
    actual = function(q, k, v, return_lse=True, **keywords)
    assert_same_function(
        actual, plain_attention(q, k, v, **keywords), [q, k, v, *keywords.values()]
    )


def torchrun(processes, *command):
    launcher = sys.executable, "-m", "torch.distributed.run", "--standalone"
    options = "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return attempt(*launcher, *options, *command, env=environment)


def assert_succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
