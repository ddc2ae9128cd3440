"""Plain attention and plain shardings in NumPy. They share nothing with the compiler."""

import json
import math
import re

import numpy as np


def mask_list(case, name):
    """The list that follows `name =` in the mask, or None."""
    found = re.search(rf"{name} = (\[[^a-z]*\])", case.mask)
    return found and json.loads(found[1])


def allowed_pairs(case):
    """What the mask allows apart from its dilation, as [Sq, Sk]."""
    query, key = np.indices((case.queries, case.keys))
    ahead = key - query - (case.keys - case.queries if "bottom_right" in case.mask else 0)
    left, right = mask_list(case, "window") or (-1, -1)
    if "causal" in case.mask:
        right = 0
    return ((left == -1) | (-left <= ahead)) & ((right == -1) | (ahead <= right))


def branch_pairs(case, segment, rate):
    """What one dilated branch holds, as [H, Sq, Sk]."""
    head, query, key = np.ogrid[: case.heads, : case.queries, : case.keys]
    offset = head // -(-case.heads // rate) if "torchscale_offsets" in case.mask else head % rate
    selected = (query % segment % rate == offset) & (key % segment % rate == offset)
    return selected & (query // segment == key // segment) & allowed_pairs(case)


def pair_counts(case):
    """How often each pair counts in the softmax, as [H, Sq, Sk]."""
    if branches := mask_list(case, "dilated"):
        return sum(branch_pairs(case, *branch).astype(np.uint8) for branch in branches)
    return np.broadcast_to(allowed_pairs(case), (case.heads, case.queries, case.keys))


def for_each_query_head(case, tensor):
    return np.repeat(tensor, case.heads // case.kv_heads, axis=1)


def sum_over_groups(case, tensor):
    groups = (case.batch, case.kv_heads, case.heads // case.kv_heads)
    return tensor.reshape(*groups, *tensor.shape[2:]).sum(axis=2)


def scale(case):
    return 1 / math.sqrt(case.head_size) if case.scale is None else case.scale


def scores(case, q, k):
    return q @ for_each_query_head(case, k).mT * scale(case)


def softmax(case, scores):
    """Returns the probabilities and lse. A row without keys has zeros and -inf."""
    counts = pair_counts(case)
    scores = np.where(counts, scores, -np.inf)
    peak = scores.max(axis=-1, keepdims=True, initial=-np.inf)
    has_keys = peak > -np.inf
    weights = counts * np.exp(scores - np.where(has_keys, peak, 0))
    total = np.where(has_keys, weights.sum(axis=-1, keepdims=True), 1)
    return weights / total, (peak + np.log(total))[..., 0]


def forward(case, arguments, compute, store):
    """Does arithmetic in the type `compute`, and rounds to `store` around the second matmul."""
    q, k, v = (arguments[name].astype(compute) for name in "qkv")
    probabilities, lse = softmax(case, scores(case, q, k))
    out = probabilities.astype(store).astype(compute) @ for_each_query_head(case, v)
    return {"out": out.astype(store), "lse": lse}


def backward(case, arguments, compute, store):
    """Rounds like `forward`: its result, and the operands and results of each matmul."""
    q, k, v, dout = (arguments[name].astype(compute) for name in ("q", "k", "v", "dout"))
    out = forward(case, arguments, compute, store)["out"].astype(compute)
    probabilities, _ = softmax(case, scores(case, q, k))
    dlse = arguments["dlse"].astype(compute)[..., None] if case.dlse else 0

    dprobabilities = dout @ for_each_query_head(case, v).mT
    dscores = probabilities * (dprobabilities - (dout * out).sum(axis=-1, keepdims=True) + dlse)
    probabilities, dscores = (x.astype(store).astype(compute) for x in (probabilities, dscores))
    gradients = {
        "dq": dscores @ for_each_query_head(case, k) * scale(case),
        "dk": sum_over_groups(case, dscores.mT @ q) * scale(case),
        "dv": sum_over_groups(case, probabilities.mT @ dout),
    }
    return {name: gradient.astype(store) for name, gradient in gradients.items()}


def held_positions(layout, extent, parts, part):
    """The positions in one part of a dimension. The layout is what follows the axes in the IR."""
    position = np.arange(extent)
    numbers = [int(number) for number in re.findall(r"\d+", layout)]
    if layout.startswith("zigzag"):
        chunk = position // math.ceil(extent / (2 * parts))
        owner = np.minimum(chunk, 2 * parts - 1 - chunk)
    elif layout.startswith("striped"):
        owner = position // (numbers[0] if numbers else 1) % parts
    elif layout.startswith("weights"):
        owner = np.searchsorted(extent * np.cumsum(numbers) // sum(numbers), position, "right")
    else:
        owner = position // math.ceil(extent / parts)
    return position[owner == part]


def fetched_heads(case, layout, parts, part):
    """The K/V heads that a part needs and lacks.

    It needs those that its query heads read. If the layout cuts a group, it needs the whole span
    from the first of them to the last.
    """
    size = case.heads // case.kv_heads
    read = [set(held_positions(layout, case.heads, parts, each) // size) for each in range(parts)]
    needed = read[part]
    if needed and sum(map(len, read)) > case.kv_heads:
        needed = set(range(min(needed), max(needed) + 1))
    return needed - set(held_positions(layout, case.kv_heads, parts, part))
