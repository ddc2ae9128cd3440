"""Random meshes and shardings."""

import math


def draw_mesh(random):
    """Some meshes have more ranks than the simulator has GPUs, and so do without NCCL."""
    sizes = [random.randint(1, 4) for _ in range(random.randint(1, 3))]
    return dict(zip("xyz", sizes, strict=False)) if math.prod(sizes) <= 12 else draw_mesh(random)


def format_mesh(mesh):
    return ", ".join(f"{axis} = {size}" for axis, size in mesh.items())


def draw_split(random, mesh, axes):
    if not axes:
        return random.choice(["{}", "{}", "?"])
    weights = [random.randint(0, 3) for _ in range(math.prod(mesh[axis] for axis in axes))]
    weights[random.randrange(len(weights))] += 1
    stripe = random.choice([2, 3, 16, 64])
    layout = random.choice(["", "", "zigzag", "striped", f"striped {stripe}", f"weights {weights}"])
    return f"{{{', '.join(axes)}}} {layout}".strip()


def draw_sharding(random, mesh, dimensions):
    # An axis that draws the number after the last dimension splits nothing.
    owner = {axis: random.randint(0, dimensions) for axis in random.sample(list(mesh), len(mesh))}
    axes = [[axis for axis in owner if owner[axis] == dim] for dim in range(dimensions)]
    return f"[{', '.join(draw_split(random, mesh, each) for each in axes)}]"
