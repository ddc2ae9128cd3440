"""Random chains of upstream ops under random shardings. See test_properties.py for the options."""

import math
from random import Random

import numpy as np
import pytest
from e2e_explain import explain, per_rank
from e2e_random_shardings import draw_mesh, draw_sharding, format_mesh
from e2e_tools import CPU, SM_86
from e2e_upstream import Snippet, einsum, product


class Chain:
    """Each step takes the last tensor, and has a NumPy function of all tensors so far."""

    def __init__(self, random):
        self.random, self.mesh = random, draw_mesh(random)
        self.shapes, self.functions, self.arguments, self.body = {}, {}, [], []
        self.last = self.add_argument(self.draw_shape())

    def draw_extent(self):
        return self.random.choice([1, 2, 3, 4, 4, 6, 8, 12, 19])

    def draw_shape(self):
        return [self.draw_extent() for _ in range(self.random.randint(1, 3))]

    def add_argument(self, shape):
        name = f"x{len(self.shapes)}"
        self.shapes[name] = list(shape)
        self.arguments.append(name)
        return name

    def add(self, shape, text, function):
        """In `text`, @ is the result, and `function` gets the last tensor and all of them."""
        name, before = f"t{len(self.shapes)}", self.last
        self.shapes[name] = list(shape)
        self.functions[name] = lambda t: function(t[before], t)
        start = f"%{name}_empty = tensor.empty() : !{name}\n"
        self.body.append(start + text.replace("@", name))
        self.last = name

    @property
    def shape(self):
        return self.shapes[self.last]

    @property
    def dims(self):
        return "ijklmn"[: len(self.shape)]

    def contract(self):
        sizes = dict(zip(self.dims, self.shape, strict=True)) | {"z": self.draw_extent()}
        shared = self.random.sample(self.dims, self.random.randint(1, len(self.dims)))
        right = "".join(self.random.sample([*shared, "z"], len(shared) + 1))
        kept = [dim for dim in sizes if dim not in shared[: self.random.randint(1, 2)]]
        result = "".join(self.random.sample(kept, len(kept)))
        w, spec = self.add_argument(sizes[dim] for dim in right), f"{self.dims},{right}->{result}"
        text = product("@", spec, f"{self.last} {w}")
        self.add([sizes[dim] for dim in result], text, lambda x, t: np.einsum(spec, x, t[w]))

    def transpose(self):
        order = self.random.sample(range(len(self.shape)), len(self.shape))
        text = f"%@ = linalg.transpose {self.operands()} permutation = {order}"
        self.add([self.shape[dim] for dim in order], text, lambda x, t: x.transpose(order))

    def operands(self):
        return f"ins(%{self.last} : !{self.last}) outs(%@_empty : !@)"

    def reshape(self):
        dim, shape = self.random.randrange(len(self.shape)), list(self.shape)
        groups = [[each + (each > dim)] for each in range(len(shape))]
        groups[dim].append(dim + 1)
        if dim + 1 < len(shape) and (len(shape) > 3 or self.random.random() < 0.5):
            shape[dim : dim + 2] = [math.prod(shape[dim : dim + 2])]
            op = f"collapse_shape %{self.last} {groups[:-1]}"
        elif len(shape) <= 3:
            major = self.random.choice([n for n in range(1, 13) if shape[dim] % n == 0])
            shape[dim : dim + 1] = [major, shape[dim] // major]
            op = f"expand_shape %{self.last} {groups} output_shape {shape}"
        else:
            return
        self.add(shape, f"%@ = tensor.{op} : !{self.last} into !@", lambda x, t: x.reshape(shape))

    def slice(self):
        sizes = [self.random.choice([n, n, max(n // 2, 1)]) for n in self.shape]
        offsets = [self.random.choice([0, n - m]) for n, m in zip(self.shape, sizes, strict=True)]
        box = tuple(slice(first, first + m) for first, m in zip(offsets, sizes, strict=True))
        op = f"tensor.extract_slice %{self.last}{offsets} {sizes} {[1] * len(sizes)}"
        self.add(sizes, f"%@ = {op} : !{self.last} to !@", lambda x, t: x[box])

    def choose_partner(self):
        earlier = [name for name, shape in self.shapes.items() if shape == self.shape]
        return self.random.choice([*earlier, None]) or self.add_argument(self.shape)

    def concatenate(self):
        dim, other, shape = (
            self.random.randrange(len(self.shape)),
            self.choose_partner(),
            self.shape,
        )
        text = f"%@ = tensor.concat dim({dim}) %{self.last}, %{other} : (!{other}, !{other}) -> !@"
        doubled = [*shape[:dim], 2 * shape[dim], *shape[dim + 1 :]]
        self.add(doubled, text, lambda x, t: np.concatenate([x, t[other]], dim))

    def combine(self):
        other, pair = self.choose_partner(), f"%{self.last}, %@_other"
        inputs = f"ins({pair} : !@, !@) outs(%@_empty : !@)"
        forms = [
            f"arith.addf {pair} : !@",
            f"linalg.add {inputs} -> !@",
            f"linalg.map {{ arith.addf }} {inputs}",
            f"linalg.elementwise kind=#linalg.elementwise_kind<add> {inputs} -> !@",
        ]
        text = f"%@ = {self.random.choice(forms)}".replace("@_other", other)
        self.add(self.shape, text, lambda x, t: x + t[other])

    def number(self):
        dim = self.random.randrange(len(self.shape))
        body = f"""%at = linalg.index {dim} : index; %n = arith.index_cast %at : index to i32;
            %f = arith.sitofp %n : i32 to f32; %c = math.cos %f : f32;
            %r = arith.mulf %a, %c : f32"""
        text = einsum("@", f"{self.dims}->{self.dims}", self.last, body, init="@_empty")
        self.add(self.shape, text, lambda x, t: x * np.cos(np.indices(x.shape)[dim]))

    def broadcast(self):
        dim, shape = self.random.randint(0, len(self.shape)), list(self.shape)
        shape.insert(dim, self.draw_extent())
        if len(shape) <= 4:
            text = f"%@ = linalg.broadcast {self.operands()} dimensions = [{dim}]"
            self.add(shape, text, lambda x, t: np.broadcast_to(np.expand_dims(x, dim), shape))

    def reduce(self):
        dim = self.random.randrange(len(self.shape))
        shape = self.shape[:dim] + self.shape[dim + 1 :]
        op, function = self.random.choice([("addf", np.add), ("maximumf", np.maximum)])
        if shape:
            init = self.add_argument(shape)
            operands = self.operands().replace("@_empty", init)
            text = f"%@ = linalg.reduce {{ arith.{op} }} {operands} dimensions = [{dim}]"
            self.add(shape, text, lambda x, t: function(function.reduce(x, dim), t[init]))

    def pin(self):
        splits = draw_sharding(self.random, self.mesh, len(self.shape))
        self.add(self.shape, f"%@ = attn.shard %{self.last} <MESH, {splits}> : !@", lambda x, t: x)

    def finish(self):
        def reference(*arguments):
            tensors = dict(zip(self.arguments, arguments, strict=True))
            for name, function in self.functions.items():
                tensors[name] = function(tensors)
            return tensors[self.last]

        shapes = self.shapes | {"y": self.shape}
        snippet = Snippet(
            " ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()),
            "\n".join([*self.body, f"%y = tensor.cast %{self.last} : !y to !y"]).replace(
                "MESH", "@mesh"
            ),
            reference,
            format_mesh(self.mesh),
            {
                name: draw_sharding(self.random, self.mesh, len(shapes[name]))
                for name in [*self.arguments, "y"]
                if self.random.random() < 0.6
            },
        )
        snippet.arguments = self.arguments
        return snippet


STEPS = [Chain.contract, Chain.contract, Chain.transpose, Chain.reshape, Chain.reshape, Chain.slice]
STEPS += [Chain.concatenate, Chain.combine, Chain.number, Chain.broadcast, Chain.reduce, Chain.pin]


def draw_chain(random):
    chain = Chain(random)
    for step in random.choices(STEPS, k=random.randint(2, 8)):
        if len(chain.shape) <= 4:
            step(chain)
    return chain.finish()


@pytest.mark.devices(CPU, SM_86)
def test_chain(device, seed):
    draw_chain(Random(f"{device.target} {seed}")).check(device)


@pytest.mark.devices(CPU, SM_86)
def test_chain_over_stages(device, seed):
    random = Random(f"stages {device.target} {seed}")
    snippet, stages = draw_chain(random), random.randint(2, 3)
    axes = [snippet.mesh, f"pp = {stages}"]
    snippet.mesh = ", ".join(random.sample(axes, 2))
    for name in [*snippet.arguments, "y"]:
        if random.random() < 0.7:
            splits = snippet.shardings.get(name, f"[{', '.join('?' * len(snippet.extents[name]))}]")
            snippet.shardings[name] = f"{splits} on {{pp = {random.randrange(stages)}}}"
    received = snippet.check(device).per_rank("bytes_received")
    assert per_rank(explain(snippet), "bytes_received") == received
