"""The gradients of captures, and the largest scores."""

from dataclasses import replace

import numpy as np
import pytest

from harness.checks import check_all_results, check_forward, check_program, decompose
from harness.expectations import expect_both_passes
from harness.programs import GRADIENTS, STRATEGIES, Attention, on_qkv, split
from harness.regions import apply
from harness.tools import CPU, SM_80, SM_86
from harness.variants import FEATURES, alibi, regions, relative_positions

CASE = Attention(batch=2, heads=4, kv_heads=2, queries=150, keys=170, head_size=32, mask="causal")
random = np.random.default_rng(0)


def by_bucket(s, h, i, j, buckets, table):
    return s + table[buckets[i - j].to("index"), h].to(s.type)


def twice_and_bent(s, b, i, j, gates, temperature):
    gate = apply("math.tanh", gates[b, i].to(s.type) * gates[b, j].to(s.type))
    return s * temperature[()].to(s.type) + gate * s


LEARNED = {
    "slopes": regions(alibi),
    "distances": regions(relative_positions),
    "buckets": {
        "score": by_bucket,
        "captures": {
            "buckets": np.int32(np.log2(np.arange(200) + 1)),
            "table": np.float32(random.standard_normal((8, 4))),
        },
        "dynamic": ("table",),
    },
    "gates": {
        "score": twice_and_bent,
        "captures": {
            "gates": np.float32(random.standard_normal((2, 170))),
            "temperature": np.float32(0.7),
        },
    },
}


def learning(name, **fields):
    gradients = *GRADIENTS, *(f"d{capture}" for capture in LEARNED[name]["captures"])
    return replace(CASE, **LEARNED[name] | {"gradients": gradients} | fields)


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
@pytest.mark.parametrize("name", LEARNED)
def test_gradients_of_captures(device, name, element):
    check_all_results(device, learning(name, element=element))


@pytest.mark.devices(CPU, SM_80)
@pytest.mark.parametrize("feature", sorted(FEATURES.keys() - {"score", "captures", "where"}))
def test_gradients_of_captures_beside_a_variant(device, feature):
    check_all_results(device, learning("gates", **FEATURES[feature]))


@pytest.mark.parametrize("block_size", [(1, 1), (64, 64)])
def test_gradients_of_captures_under_lists(device, block_size):
    check_all_results(device, learning("distances", block_size=block_size))


@pytest.mark.devices(CPU)
def test_a_capture_that_the_score_does_not_read(device):
    case = learning("slopes", score=lambda s: s * 0.5)
    assert not check_all_results(device, case)["dslopes"].any()


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["distances", "gates"])
def test_both_on_a_mesh(device, name, strategy):
    shardings = on_qkv(split(batch="{dp}", rows="{cp} zigzag"))
    mesh = {"mesh": "dp = 2, cp = 2", "shardings": shardings, "strategy": strategy}
    check_all_results(device, learning(name, maxima=True, **mesh))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("layout", ["", "balanced"])
def test_both_with_documents(device, layout):
    mesh = {
        "mesh": "cp = 3",
        "shardings": on_qkv(split(rows=f"{{cp}} {layout}")),
        "strategy": "ring",
    }
    check_all_results(
        device, learning("buckets", maxima=True, keys=150, offsets=(0, 70, 200), **mesh)
    )


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("mesh", ["", "cp = 2"])
@pytest.mark.parametrize("name", ["distances", "gates"])
def test_both_decomposed(device, name, mesh):
    shardings = on_qkv(split(rows="{cp}")) if mesh else {}
    case = learning(name, queries=20, keys=24, maxima=True, mesh=mesh, shardings=shardings)
    case = replace(case, strategy=mesh and "ring")
    arguments = case.draw_for_backward()
    program = decompose(case.both_passes(case.forward_results))
    check_program(device, program, arguments, expect_both_passes(case, arguments))


@pytest.mark.parametrize("feature", FEATURES)
def test_maxima_of_a_variant(device, feature):
    check_forward(device, replace(CASE, maxima=True, **FEATURES[feature]))


@pytest.mark.parametrize(
    "fields",
    [
        {"queries": 1, "keys": 3000, "mask": ""},
        {"queries": 200, "mask": "causal, bottom_right"},
        {"scale": -0.4},
        {"scale": 0.4, "passes_scale": True},
        {"block_size": (1, 8)},
    ],
)
def test_maxima(device, fields):
    check_forward(device, replace(CASE, maxima=True, **fields))
