"""Draws the arguments of an attention problem."""

import numpy as np

from harness.ir import DTYPES

# Its two halves differ, and it is negative.
SEED = -0x1234_5678_9ABC_DEF1
# One id comes back after a gap, and both negative ones are padding.
DOCUMENT_IDS = [7, 0, -1, 2**31 - 1, 0, -5]


def draw_normal(random, shape):
    return random.standard_normal(shape)


def draw_holes(random, shape, share):
    """Spares the first element, which may be the only one."""
    holes = random.random(shape) < share
    holes.flat[:1] = False
    return holes


def draw_bias(random, shape):
    return np.where(draw_holes(random, shape, 0.1), -np.inf, random.standard_normal(shape))


def draw_document_ids(_, shape):
    """The queries and keys of one batch entry are cut at the same fractions of their lengths."""
    batch, length = shape
    ids = np.empty(shape, int)
    for entry in range(batch):
        random = np.random.default_rng(entry)
        shares = random.dirichlet([3 if each >= 0 else 1 for each in DOCUMENT_IDS])
        documents = np.searchsorted(shares.cumsum(), (np.arange(length) + 0.5) / length)
        ids[entry] = np.take(DOCUMENT_IDS, documents - entry)
    return ids


def draw_offsets(seed, tokens, median=2048):
    """Packs documents of log-normal lengths, and cuts the last."""
    lengths = np.random.default_rng(seed).lognormal(np.log(median), 1.5, 4 * tokens // median + 64)
    ends = np.ceil(lengths).astype(int).cumsum()
    return (0, *ends[ends < tokens].tolist(), tokens)


def draw_key_lengths(random, batch, keys):
    """The second has all keys."""
    lengths = random.integers((keys + 3) // 4, keys, batch, endpoint=True)
    lengths[1:2] = keys
    return lengths


def draw_lists(random, shape, keys, size):
    """Some entries are -1, one list is empty, and one block is past the last key."""
    *leading, width = shape
    blocks = -(-keys // size) + 1
    lists = random.random((*leading, max(blocks, width))).argsort()[..., :width]
    lists[draw_holes(random, shape, 0.15)] = -1
    lists[..., 2:3, :] = -1
    return lists


def draw_arguments(case, tensors, given):
    """Rows of K and V that do not exist are NaN."""
    random = np.random.default_rng(0)
    ways = {
        "bias": draw_bias,
        "allow": lambda random, shape: ~draw_holes(random, shape, 0.3),
        "query_ids": draw_document_ids,
        "key_ids": draw_document_ids,
        "key_lengths": lambda random, shape: draw_key_lengths(random, *shape, case.keys),
        "key_blocks": lambda random, shape: draw_lists(
            random, shape, case.keys, case.block_size[1]
        ),
        # Large enough to take a good share of a row.
        "sinks": lambda random, shape: random.normal(3, 2, shape),
        "offsets": lambda *_: case.offsets,
        "seed": lambda *_: SEED,
        "scale": lambda *_: case.scale,
    }
    arguments = {}
    for name in tensors:
        shape = case.shape_of(name)
        values = given[name] if name in given else ways.get(name, draw_normal)(random, shape)
        arguments[name] = np.broadcast_to(values, shape).astype(DTYPES[case.element_of(name)], "C")
    for entry, length in enumerate(arguments.get("key_lengths", [])):
        for name in "kv":
            arguments[name][entry, :, max(length, 0) :] = np.nan
    return arguments
