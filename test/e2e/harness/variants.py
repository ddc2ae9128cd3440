"""Regions and sets of features that several tests use."""

import numpy as np

from harness.regions import apply, compare, parameters_of, select

# An index beyond a table is clamped, so these serve any extents.
TABLES = {
    "slopes": np.float32(2 ** -np.linspace(3, 8, 12)),
    "by_distance": np.random.default_rng(0).standard_normal((12, 41)).astype(np.float16),
    "prefixes": np.int32([70, 0, 200]),
}


def alibi(s, h, i, j, slopes):
    return s - slopes[h].to(s.type) * apply("math.absi", i - j).to(s.type)


def relative_positions(s, h, i, j, by_distance):
    return s + by_distance[h, j - i + 20].to(s.type)


def bent(s, b, h, i, j):
    """Its slope depends on the score and on every index."""
    phase = ((b + h * 3 + i * 5 + j * 7) & 15).to(s.type)
    return s * (phase / 16 + 0.25) + apply("math.tanh", s) * 0.5


def prefix_lm(b, i, j, prefixes):
    return (j <= i) | (j < prefixes[b].to("index"))


def first_keys_and_window(i, j):
    return (j <= i) & ((j < 4) | (i - j < 40))


def checkered(b, h, i, j):
    """Has full, empty and partial tiles, which differ from head to head."""
    square = (i // 140 + j // 140 + b + h) & 3
    return select(compare("eq", square, 1), ((i ^ j) & 3) > 0, square < 3)


SCORES = [alibi, relative_positions, bent]
WHERES = [prefix_lm, first_keys_and_window, checkered]


def regions(score=None, where=None):
    """The fields of a case with these regions, and the tables that they read."""
    names = [name for region in (score, where) if region for name in parameters_of(region)]
    captures = {name: TABLES[name] for name in names if name in TABLES}
    return {"score": score, "where": where, "captures": captures}


FEATURES = {
    "bias": {"bias": "bhqk"},
    "allow": {"allow": "bhqk"},
    "segments": {"segments": True},
    "key_lengths": {"key_lengths": True, "mask": "causal, bottom_right"},
    "sinks": {"sinks": True, "dlse": True},
    "softcap": {"softcap": 2.0},
    "dropout": {"dropout": 0.25},
    "score": regions(score=bent),
    "where": regions(where=checkered),
    "captures": regions(relative_positions, prefix_lm),
}

ALL_FEATURES = {name: value for fields in FEATURES.values() for name, value in fields.items()}
ALL_FEATURES |= regions(lambda s, b, h, i, j, slopes: alibi(bent(s, b, h, i, j), h, i, j, slopes))
ALL_FEATURES |= {"where": checkered}
