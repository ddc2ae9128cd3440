"""Score and mask functions of the kinds that FlexAttention's users write, and their reference."""

import math

import torch
from torch.nn.attention.flex_attention import and_masks, create_mask, or_masks

BATCH, HEADS, GROUPS, SIZE = 2, 4, 2, 16


def causal(b, h, i, j):
    return i >= j


def window(b, h, i, j):
    return (i - j).abs() <= 20


def _alibi(length):
    def score_mod(score, b, h, i, j):
        return score + torch.exp2(-((h + 1) * 8.0 / HEADS)) * (j - i)

    return score_mod, causal


def _prefix_lm(length):
    prefixes = torch.tensor([length // 3, 5])
    return None, or_masks(lambda b, h, i, j: j < prefixes[b], causal)


def _documents(length):
    ids = (torch.arange(length) * torch.tensor([[3], [7]]) // length - 1) * 2**40
    return None, and_masks(lambda b, h, i, j: ids[b][i] == ids[b, j], causal)


def _prefixes_of_documents(length):
    starts = torch.tensor([0, length // 4, length // 2, length])
    ids = torch.repeat_interleave(starts.diff())

    def mask_mod(b, h, i, j):
        query, key = i - starts[ids[i]], j - starts[ids[j]]
        return (ids[i] == ids[j]) & ((query >= key) | (key < 4))

    return None, mask_mod


def _prefix_tree(length):
    """A key is seen by the queries up to the end of its subtree."""
    branch = length // 5
    ends = (torch.arange(length) // branch + 1) * branch
    ends[:branch] = length
    return None, lambda b, h, i, j: (j <= i) & (i < ends[j])


def _neighbourhood(length):
    width, reach = math.isqrt(length), 2

    def is_near(query, key):
        return (query.clamp(reach, width - 1 - reach) - key).abs() <= reach

    return None, lambda b, h, i, j: is_near(i // width, j // width) & is_near(i % width, j % width)


def _neighbourhood_in_space(length):
    side = round(length ** (1 / 3))
    places = torch.stack(torch.unravel_index(torch.arange(length), (length, side, side)), 1)

    def mask_mod(b, h, i, j):
        near = [torch.abs(places[i, axis] - places[j][axis]) <= 1 for axis in range(3)]
        return near[0] & near[1] & near[2]

    return None, mask_mod


def _buckets(length):
    table = torch.randn(16, HEADS)

    def score_mod(score, b, h, i, j):
        distance = (j - i).abs()
        far = 4 + (torch.log(distance.clamp(min=4) / 4 + 1e-3) / math.log(8) * 4).long()
        bucket = torch.where(distance < 4, distance, far.clamp(max=7)) + (j > i) * 8
        return score + table[bucket, h]

    return score_mod, None


def _from_the_end(length):
    table = torch.randn(2 * length)
    return lambda score, b, h, i, j: score + table[i - j], None


def _top_blocks(length):
    blocks = -(-length // 32)
    chosen = torch.rand(BATCH, HEADS, blocks, blocks) < 0.3
    return None, lambda b, h, i, j: chosen[b, h, i // 32, j // 32]


def _tensors(length):
    allowed, bias = torch.rand(BATCH, length, length) < 0.7, torch.randn(HEADS, length, length)
    return lambda score, b, h, i, j: bias[h, i, j] + score, lambda b, h, i, j: allowed[b, i, j]


def _padding(length):
    is_token = (torch.arange(length) < torch.tensor([[length], [length // 2]])).to(torch.uint8)
    return None, lambda b, h, i, j: is_token[b, j].bool() & is_token[b, i].bool()


def _gate(length):
    decay, heat = torch.randn(BATCH, HEADS, length).sigmoid().log().cumsum(2), torch.tensor(1.3)

    def score_mod(score, b, h, i, j):
        return torch.where(i >= j, score * heat + decay[b, h, i] - decay[b, h, j], -math.inf)

    return score_mod, None


CASES = {
    "causal": lambda _: (None, causal),
    "window": lambda _: (None, and_masks(window, causal)),
    "dilated": lambda _: (None, lambda b, h, i, j: window(b, h, i, j) & ((i - j) % 3 == h % 3)),
    "sinks": lambda _: (None, lambda b, h, i, j: (j <= i) & ((j < 4) | ~(i - j > 16))),
    "softcap": lambda _: (lambda score, b, h, i, j: 2 * torch.tanh(score / 2), None),
    "alibi": _alibi,
    "prefix_lm": _prefix_lm,
    "documents": _documents,
    "prefixes_of_documents": _prefixes_of_documents,
    "prefix_tree": _prefix_tree,
    "neighbourhood": _neighbourhood,
    "neighbourhood_in_space": _neighbourhood_in_space,
    "buckets": _buckets,
    "from_the_end": _from_the_end,
    "top_blocks": _top_blocks,
    "tensors": _tensors,
    "padding": _padding,
    "gate": _gate,
}


def draw(length, dtype=torch.float32):
    return [
        torch.randn(BATCH, heads, length, SIZE, dtype=dtype, requires_grad=True)
        for heads in (HEADS, GROUPS, GROUPS)
    ]


def learn(length):
    """Returns a score function, and the tensors in it that need gradients."""
    tables = torch.randn(HEADS, 2 * length), torch.rand(HEADS), torch.tensor(0.8)
    by_distance, slopes, heat = (x.requires_grad_() for x in tables)

    def score_mod(score, b, h, i, j):
        return score * heat + by_distance[h, i - j + length] - slopes[h] * (i - j) / length

    return score_mod, tables


def compute_scores(q, k, score_mod=None, mask_mod=None):
    """Calls the functions on real tensors, which broadcast to all pairs."""
    k = k.repeat_interleave(q.size(1) // k.size(1), 1)
    scores = q @ k.mT * q.size(3) ** -0.5
    if score_mod is not None:
        positions = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
        scores = score_mod(scores, *(each.int() for each in positions)).to(q.dtype)
    if mask_mod is not None:
        scores = scores.masked_fill(~create_mask(mask_mod, *scores.shape, q.device), -math.inf)
    return scores


def attend(q, k, v, score_mod=None, mask_mod=None):
    scores, v = (
        compute_scores(q, k, score_mod, mask_mod),
        v.repeat_interleave(q.size(1) // v.size(1), 1),
    )
    has_keys = (scores > -math.inf).any(-1, keepdim=True)
    return (scores.where(has_keys, 0).softmax(-1) * has_keys) @ v


def assert_same_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-5)
    dout = torch.randn_like(actual)
    gradients = (torch.autograd.grad(out, inputs, dout) for out in (actual, expected))
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=1e-5)
