"""Plain attention and plain shardings in NumPy. They share nothing with the compiler."""

import json
import math
import re

import numpy as np

from harness.scalar_ops import evaluate


def mask_list(case, name):
    """The list that follows `name =` in the mask, or None."""
    found = re.search(rf"{name} = (\[[^a-z]*\])", case.mask)
    return found and json.loads(found[1])


def allowed_pairs(case, length=None):
    """What the mask allows apart from its dilation, as [Sq, Sk], if `length` keys exist."""
    query, key = np.indices((case.queries, case.keys))
    length = case.keys if length is None else length
    ahead = key - query - (length - case.queries if "bottom_right" in case.mask else 0)
    left, right = mask_list(case, "window") or (-1, -1)
    if "causal" in case.mask:
        right = 0
    return ((left == -1) | (-left <= ahead)) & ((right == -1) | (ahead <= right)) & (key < length)


def branch_pairs(case, segment, rate, length=None):
    """What one dilated branch holds, as [H, Sq, Sk]."""
    head, query, key = np.ogrid[: case.heads, : case.queries, : case.keys]
    offset = head // -(-case.heads // rate) if "torchscale_offsets" in case.mask else head % rate
    selected = (query % segment % rate == offset) & (key % segment % rate == offset)
    return selected & (query // segment == key // segment) & allowed_pairs(case, length)


def pair_counts(case, length=None):
    """How often the mask counts each pair in the softmax, as [H, Sq, Sk]."""
    if branches := mask_list(case, "dilated"):
        return sum(branch_pairs(case, *branch, length).astype(np.uint8) for branch in branches)
    return allowed_pairs(case, length) & np.ones((case.heads, 1, 1), bool)


def key_lengths(case, arguments):
    """As [B, 1, 1, 1]. With these for a `length`, the functions above give a batch."""
    return arguments["key_lengths"].clip(0, case.keys).reshape(-1, 1, 1, 1)


def region_arguments(case, arguments):
    entries, *rest = np.ogrid[: case.batch, : case.heads, : case.queries, : case.keys]
    entries = entries + arguments.get("first_entry", 0)
    return [entries, *rest, *(arguments[name] for name in case.captures)]


def number_documents(case):
    """The document of each token, as [B, S]."""
    places = np.arange(case.batch * case.keys).reshape(case.batch, case.keys)
    return np.searchsorted(case.offsets, places, "right")


def listed_pairs(case, lists):
    """As [B, H, Sq, Sk]."""
    rows, columns = case.block_size
    blocks = -(-case.keys // columns)
    is_listed = np.zeros((*lists.shape[:3], blocks + 1), bool)
    np.put_along_axis(is_listed, np.where((lists >= 0) & (lists < blocks), lists, blocks), True, -1)
    is_listed = is_listed.repeat(case.heads // case.list_heads, 1)
    return is_listed[
        :, :, np.arange(case.queries)[:, None] // rows, np.arange(case.keys) // columns
    ]


def final_counts(case, arguments):
    """`pair_counts` after the clauses and `where`, as [B, H, Sq, Sk]."""
    counts = pair_counts(case, key_lengths(case, arguments) if case.key_lengths else None)
    if case.allow:
        counts = counts * arguments["allow"]
    if case.block_size:
        counts = counts * listed_pairs(case, arguments["key_blocks"])
    if case.segments:
        ids = arguments["query_ids"][:, None, :, None]
        counts = counts * ((ids == arguments["key_ids"][:, None, None, :]) & (ids >= 0))
    if case.has_documents:
        numbers = number_documents(case)
        counts = counts * (numbers[:, None, :, None] == numbers[:, None, None, :])
    if case.where:
        counts = counts * evaluate(case.regions["where"], region_arguments(case, arguments))[0]
    return np.broadcast_to(counts, (case.batch, case.heads, case.queries, case.keys))


def for_each_query_head(case, tensor):
    return np.repeat(tensor, case.heads // case.kv_heads, axis=1)


def sum_over_groups(case, tensor):
    groups = (case.batch, case.kv_heads, case.heads // case.kv_heads)
    return tensor.reshape(*groups, *tensor.shape[2:]).sum(axis=2)


def scale(case):
    return 1 / math.sqrt(case.head_size) if case.scale is None else case.scale


def read_qkv(case, arguments, compute):
    """K and V get a head for each query head, and zeros in the rows that do not exist."""
    q, k, v = (arguments[name].astype(compute) for name in "qkv")
    if case.key_lengths:
        exists = np.arange(case.keys)[:, None] < key_lengths(case, arguments)
        k, v = np.where(exists, k, 0), np.where(exists, v, 0)
    return q, for_each_query_head(case, k), for_each_query_head(case, v)


@np.errstate(over="ignore", invalid="ignore")
def modify_scores(case, arguments, scores):
    """Returns the scores after softcap, the region and the bias, and their slopes."""
    slopes = 1
    if case.softcap:
        squashed = np.tanh(scores / case.softcap)
        scores, slopes = squashed * case.softcap, 1 - squashed**2
    if case.score:
        operands = [scores, *region_arguments(case, arguments)]
        scores, region_slopes = evaluate(case.regions["score"], operands)
        slopes = slopes * region_slopes
    if case.bias:
        scores = scores + arguments["bias"].astype(scores.dtype)
    return scores, slopes


class Softmax:
    """Does arithmetic in the type `compute`. A row without keys has zeros, and -inf or its sink."""

    def __init__(self, case, arguments, compute):
        self.q, self.k, self.v = read_qkv(case, arguments, compute)
        self.products = self.q @ self.k.mT * scale(case)
        scores, slopes = modify_scores(case, arguments, self.products)
        counts = final_counts(case, arguments)
        scores = np.where(counts, scores, -np.inf)
        self.slopes = np.where(counts, slopes, 0) if np.ndim(slopes) else slopes

        sinks = arguments["sinks"].astype(compute)[:, None, None] if case.sinks else -np.inf
        self.maxima = scores.max(axis=-1, initial=-np.inf)
        self.peaks = np.maximum(self.maxima[..., None], sinks)
        has_weight = self.peaks > -np.inf
        shift = np.where(has_weight, self.peaks, 0)
        weights, sink_weights = counts * np.exp(scores - shift), np.exp(sinks - shift)
        total = np.where(has_weight, weights.sum(axis=-1, keepdims=True) + sink_weights, 1)
        self.probabilities, self.sink_shares = weights / total, sink_weights / total
        self.lse = (self.peaks + np.log(total))[..., 0]
        self.dropout = arguments["kept"].astype(compute) / (1 - case.dropout) if case.dropout else 1

    def round_weights(self, store):
        return (self.probabilities * self.dropout).astype(store).astype(self.v.dtype)

    def attend(self, store):
        return (self.round_weights(store) @ self.v).astype(store)


def sum_like_bias(case, pairs):
    broadcast = tuple(axis for axis, letter in enumerate(case.bias) if letter == "1")
    return pairs.sum(axis=broadcast, keepdims=True)


def sum_like_capture(case, arguments, name, products, pairs, power=1):
    """Adds each of `pairs`, times a power of its score's slope, to the elements it reads."""
    region, total = case.regions.get("score"), np.zeros(arguments[name].shape, pairs.dtype)
    capped = np.tanh(products / case.softcap) * case.softcap if case.softcap else products
    operands = [capped, *region_arguments(case, arguments)]
    for read in region.list_ops() if region else ():
        if (
            read.op == "tensor.extract"
            and read.operands[0] is region.arguments[5 + list(case.captures).index(name)]
        ):
            slopes = evaluate(region, operands, along=read)[1]
            places = [
                np.broadcast_to(
                    evaluate(region, operands, result=index)[0].clip(0, extent - 1), pairs.shape
                )
                for index, extent in zip(read.operands[1:], total.shape, strict=True)
            ]
            terms = np.where(pairs == 0, 0, pairs * np.asarray(slopes, pairs.dtype) ** power)
            np.add.at(total, tuple(places), terms if places else terms.sum())
    return total


def forward(case, arguments, compute, store):
    """Does arithmetic in the type `compute`, and rounds to `store` around the second matmul."""
    softmax = Softmax(case, arguments, compute)
    results = {"out": softmax.attend(store), "lse": softmax.lse, "maxima": softmax.maxima}
    return {name: results[name] for name in case.forward_results}


def backward(case, arguments, compute, store):
    """Rounds like `forward`: its result, and the operands and results of each matmul."""
    softmax, dout = Softmax(case, arguments, compute), arguments["dout"].astype(compute)
    dlse = arguments["dlse"].astype(compute)[..., None] if case.dlse else 0
    mean = (dout * softmax.attend(store).astype(compute)).sum(axis=-1, keepdims=True)

    dscores = softmax.probabilities * (dout @ softmax.v.mT * softmax.dropout - mean + dlse)
    dproducts = (dscores * softmax.slopes).astype(store).astype(compute)
    gradients = {
        "dq": dproducts @ softmax.k * scale(case),
        "dk": sum_over_groups(case, dproducts.mT @ softmax.q) * scale(case),
        "dv": sum_over_groups(case, softmax.round_weights(store).mT @ dout),
    }
    if case.bias:
        gradients["dbias"] = sum_like_bias(case, dscores)
    gradients = {name: gradient.astype(store) for name, gradient in gradients.items()}
    for gradient, name in case.capture_gradients.items():
        total = sum_like_capture(case, arguments, name, softmax.products, dscores)
        gradients[gradient] = total if store == compute else total.astype(arguments[name].dtype)
    if case.sinks:
        gradients["dsinks"] = (softmax.sink_shares * (dlse - mean)).sum(axis=(0, 2, 3))
    return gradients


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
