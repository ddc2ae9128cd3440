"""Random shapes, masks, clauses, regions, meshes, shardings and strategies.

A case depends only on its seed and the target. A failure shows the IR. Run more with
--property-cases=N, and one with --property-seed=SEED --property-cases=1.
"""

from dataclasses import replace
from random import Random

import pytest

from harness.checks import check_backward, check_both_passes, check_forward, check_reshard
from harness.programs import ALL_DYNAMIC, MASKS, STRATEGIES, Attention, on_qkv, split
from harness.random_regions import draw_where
from harness.random_shardings import draw_mesh, draw_sharding, draw_split, format_mesh
from harness.tools import CPU, SM_86
from harness.variants import SCORES, WHERES, regions


def draw_length(random):
    near_tile_edge = random.choice([16, 64, 128, 256]) + random.randint(-1, 1)
    return random.choice([random.randint(0, 8), random.randint(1, 300), near_tile_edge])


def draw_head_size(random):
    return random.choice([random.randint(1, 256), random.randint(1, 40), 64, 128])


def draw_branch(random):
    segment = random.choice([random.randint(1, 12), random.randint(1, 400), 16, 64, 96])
    return [segment, random.choice([1, 2, 2, 3, 4, random.randint(1, 20)])]


def draw_mask(random, can_dilate):
    conditions = [random.choice(MASKS)]
    if random.random() < 0.4:
        sides = [-1, 0, random.randint(1, 8), random.randint(1, 40), random.randint(1, 300)]
        conditions.append(f"window = {random.choices(sides, k=2)}")
    if can_dilate and random.random() < 0.5:
        conditions.append(f"dilated = {[draw_branch(random) for _ in range(random.randint(1, 3))]}")
        conditions.append(random.choice(["", "", "torchscale_offsets"]))
    return ", ".join(filter(None, conditions))


def draw_strategy(random, mesh):
    by_axis = ", ".join(f"{axis} = {random.choice(['auto', *STRATEGIES])}" for axis in mesh)
    return random.choice(["", "ring", *STRATEGIES, by_axis, by_axis])


def draw_broadcast(random):
    return "".join(random.choice([letter, letter, "1"]) for letter in "bhqk")


def draw_variant(random, case):
    """The share of the features is itself drawn, so that few meet as often as many do."""
    shape = (case.batch, case.heads, case.queries, case.keys)
    features = {
        "bias": draw_broadcast(random),
        "allow": draw_broadcast(random),
        "segments": True,
        "key_lengths": True,
        "sinks": True,
        "softcap": random.choice([0.5, 3.0, 50.0]),
        "dropout": random.choice([0.0, 0.1, 0.1, 0.7]),
        "score": random.choice(SCORES),
        "where": random.choice([random.choice(WHERES), draw_where(random, shape)]),
    }
    share = random.choice([0, 0.15, 0.3, 0.3, 0.7])
    drawn = {name: value for name, value in features.items() if random.random() < share}
    case = replace(case, **drawn | regions(drawn.get("score"), drawn.get("where")))
    dynamic = tuple(name for name in [*ALL_DYNAMIC, *case.captures] if random.random() < 0.3)
    gradients = case.all_gradients
    count = random.choice([random.randint(1, len(gradients)), len(gradients)])
    return replace(case, dynamic=dynamic, gradients=tuple(random.sample(gradients, count)))


def draw_attention(random, write_program, mesh=None, **fixed):
    mesh = mesh or draw_mesh(random)
    kv_heads = random.randint(1, 3)
    queries, head_size = draw_length(random), draw_head_size(random)
    case = Attention(
        element=random.choice(["f16", "bf16", "f32", "f64"]),
        batch=random.randint(1, 3),
        heads=kv_heads * random.randint(1, 3),
        kv_heads=kv_heads,
        queries=queries,
        keys=random.choice([queries, draw_length(random)]),
        head_size=head_size,
        value_size=random.choice([head_size, draw_head_size(random)]),
        scale=random.choice([None, None, random.uniform(-0.5, 0.5)]),
        strategy=draw_strategy(random, mesh),
        mesh=format_mesh(mesh),
        dlse=random.random() < 0.5,
        deterministic=random.random() < 0.3,
    )
    case = draw_variant(random, replace(case, **fixed))
    case = replace(case, mask=draw_mask(random, can_dilate=case.queries == case.keys))
    program = write_program(case)
    tensors = [*program.arguments, *program.results]
    annotated = random.sample(tensors, random.randint(1, len(tensors)))
    shardings = {name: draw_sharding(random, mesh, len(case.shape_of(name))) for name in annotated}
    return replace(case, shardings=shardings)


def test_forward(device, seed):
    check_forward(device, draw_attention(Random(f"{device.target} {seed}"), Attention.forward))


@pytest.mark.devices(CPU)
def test_split_sequence(device, seed):
    """Shardings drawn for each dimension alike seldom split the rows of both Q and K."""
    random = Random(f"{device.target} sequence {seed}")
    sizes = {"head_size": 8, "value_size": 4, "element": "f32"}
    mesh = draw_mesh(random)
    case = draw_attention(random, Attention.both_passes, mesh, **sizes)
    axes = random.sample(list(mesh), len(mesh))
    heads = draw_split(random, mesh, [axes.pop()] if axes[1:] and random.random() < 0.4 else [])
    queries, keys = (split(heads=heads, rows=draw_split(random, mesh, axes)) for _ in range(2))
    shardings = on_qkv(random.choice([queries, queries, keys])) | {"q": queries}
    of_clauses = {name: each for name, each in case.shardings.items() if name in case.inputs[3:]}
    check_both_passes(device, replace(case, shardings=shardings | of_clauses))


@pytest.mark.devices(CPU, SM_86)
def test_decoding(device, seed):
    random = Random(f"{device.target} decoding {seed}")
    lengths = {"queries": random.randint(1, 16), "keys": 128 + int(2 ** random.uniform(0, 12))}
    check_forward(device, draw_attention(random, Attention.forward, **lengths))


def test_backward(device, seed):
    random = Random(f"{device.target} backward {seed}")
    check_backward(device, draw_attention(random, Attention.backward))


@pytest.mark.devices(CPU, SM_86)
def test_reshard(device, seed):
    random = Random(f"{device.target} {seed}")
    mesh = draw_mesh(random)
    shape = [random.randint(0, 20) for _ in range(random.randint(1, 4))]
    shardings = [draw_sharding(random, mesh, len(shape)) for _ in range(random.randint(2, 4))]
    element = random.choice(["i8", "i16", "i32", "i64"])
    check_reshard(device, format_mesh(mesh), shardings, shape, element, random.random() < 0.5)
