"""Random graphs of upstream ops under random shardings.

Their numbers are integers that f32 holds exactly, in any order of summing, so results are equal.
"""

import math

import numpy as np

from harness.ir import tensor_type
from harness.random_shardings import draw_sharding, format_mesh
from harness.upstream import einsum, product

LARGEST_EXACT = 2**24


class Graph:
    """A function. Each step makes a tensor from the last one, and computes it with NumPy."""

    def __init__(self, random, mesh, name="main"):
        self.random, self.mesh, self.name = random, mesh, name
        self.numbers = np.random.default_rng(random.getrandbits(64))
        self.values, self.arguments, self.body = {}, [], []
        self.last = self.add_argument(self.draw_shape())
        for step in random.choices(STEPS, k=random.randint(2, 10)):
            if self.x.ndim <= 4:
                step(self)
        self.choose_results()

    @property
    def x(self):
        return self.values[self.last]

    @property
    def dims(self):
        return "ijklmn"[: self.x.ndim]

    def draw_extent(self):
        return self.random.choice([1, 2, 3, 4, 4, 6, 8, 12, 19])

    def draw_shape(self):
        return [self.draw_extent() for _ in range(self.random.randint(1, 3))]

    def draw_values(self, shape):
        return self.numbers.integers(-9, 10, tuple(shape)).astype(np.float32)

    def name_value(self, value):
        name = f"{self.name}_{len(self.values)}"
        self.values[name] = value
        return name

    def add_argument(self, shape):
        self.arguments.append(self.name_value(self.draw_values(shape)))
        return self.arguments[-1]

    def choose(self, shape):
        """Any tensor of that shape, or a new argument."""
        earlier = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.random.choice([*earlier, None]) or self.add_argument(shape)

    def add(self, value, text, magnitude=None):
        """In `text`, @ is the result. `magnitude` bounds the partial sums."""
        if np.abs(value if magnitude is None else magnitude).max() < LARGEST_EXACT:
            self.last = self.name_value(value)
            start = "%@_empty = tensor.empty() : !@\n"
            self.body.append((start + text).replace("@", self.last).replace("MESH", "@mesh"))

    def operands(self, init="@_empty"):
        return f"ins(%{self.last} : !{self.last}) outs(%{init} : !@)"

    def branch(self):
        self.last = self.random.choice(list(self.values))

    def contract(self):
        sizes = dict(zip(self.dims, self.x.shape, strict=True)) | {"z": self.draw_extent()}
        shared = self.random.sample(self.dims, self.random.randint(1, len(self.dims)))
        right = "".join(self.random.sample([*shared, "z"], len(shared) + 1))
        kept = [dim for dim in sizes if dim not in shared[: self.random.randint(1, 2)]]
        result = "".join(self.random.sample(kept, len(kept)))
        w, spec = self.choose([sizes[dim] for dim in right]), f"{self.dims},{right}->{result}"
        init = self.choose([sizes[dim] for dim in result]) if self.random.random() < 0.3 else None
        start = self.values.get(init, np.float32(0))
        self.add(
            start + np.einsum(spec, self.x, self.values[w]),
            product("@", spec, f"{self.last} {w}", init),
            abs(start) + np.einsum(spec, abs(self.x), abs(self.values[w])),
        )

    def transpose(self):
        order = self.random.sample(range(self.x.ndim), self.x.ndim)
        text = f"%@ = linalg.transpose {self.operands()} permutation = {order}"
        self.add(self.x.transpose(order), text)

    def reshape(self):
        dim, shape = self.random.randrange(self.x.ndim), list(self.x.shape)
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
        self.add(self.x.reshape(shape), f"%@ = tensor.{op} : !{self.last} into !@")

    def draw_slice(self):
        """Returns its text, its index, and its shape, which may lack dimensions of size 1."""
        offsets, sizes, strides, box = [], [], [], []
        for n in self.x.shape:
            size = self.random.choice([n, n, max(n // 2, 1), max(n // 3, 1), 1])
            most = (n - 1) // (size - 1) if size > 1 else 3
            stride = self.random.choice([1, self.random.randint(1, most)])
            span = (size - 1) * stride + 1
            offsets.append(self.random.choice([0, n - span]))
            sizes.append(size)
            strides.append(stride)
            box.append(slice(offsets[-1], offsets[-1] + span, stride))
        shape = [size for size in sizes if size > 1 or self.random.random() < 0.5] or [1]
        return f"{offsets} {sizes} {strides}", tuple(box), shape

    def extract(self):
        where, box, shape = self.draw_slice()
        text = f"%@ = tensor.extract_slice %{self.last}{where} : !{self.last} to !@"
        self.add(self.x[box].reshape(shape), text)

    def insert(self):
        where, box, shape = self.draw_slice()
        part, updated = self.choose(shape), self.x.copy()
        updated[box] = self.values[part].reshape(updated[box].shape)
        text = f"%@ = tensor.insert_slice %{part} into %{self.last}{where} : !{part} into !@"
        self.add(updated, text)

    def update_cache(self):
        if self.x.ndim != 4:
            return
        batch, heads, rows, width = self.x.shape
        count = self.random.randint(1, rows)
        new, updated = self.choose([batch, heads, count, width]), self.x.copy()
        starts = [self.random.randint(0, rows - count) for _ in range(batch)]
        for entry, start in enumerate(starts):
            updated[entry, :, start : start + count] = self.values[new][entry]
        at = tensor_type([batch], "i32")
        text = f"""%@_at = arith.constant dense<{starts}> : {at}
            %@ = attn.update_cache %{self.last}, %{new} at %@_at : !@, !{new}, {at}"""
        if width <= 256:
            self.add(updated, text)

    def loop(self):
        """Steps of Fibonacci's rule, so that a tensor moves from one place to the other."""
        other, count = self.choose(self.x.shape), self.random.randint(0, 3)
        pair, kept = (self.x, self.values[other]), self.random.randrange(2)
        for _ in range(count):
            pair = pair[0] + pair[1], pair[0]
        results = ["%@, %@_other", "%@_other, %@"][kept]
        text = f"""%@_0 = arith.constant 0 : index
            %@_1 = arith.constant 1 : index
            %@_n = arith.constant {count} : index
            {results} = scf.for %step = %@_0 to %@_n step %@_1
                iter_args(%a = %{self.last}, %b = %{other}) -> (!@, !@) {{
              %sum = arith.addf %a, %b : !@
              scf.yield %sum, %a : !@, !@
            }}"""
        self.add(pair[kept], text, 3 * (abs(self.x) + abs(self.values[other])))

    def concatenate(self):
        dim, other = self.random.randrange(self.x.ndim), self.choose(self.x.shape)
        text = f"%@ = tensor.concat dim({dim}) %{self.last}, %{other} : (!{other}, !{other}) -> !@"
        self.add(np.concatenate([self.x, self.values[other]], dim), text)

    def combine(self):
        other = self.choose(self.x.shape)
        init = self.random.choice(["@_empty", "@_empty", self.choose(self.x.shape)])
        pair = f"%{self.last}, %{other}"
        operands = f"ins({pair} : !@, !@) outs(%{init} : !@)"
        forms = [
            f"arith.addf {pair} : !@",
            f"linalg.add {operands} -> !@",
            f"linalg.map {{ arith.addf }} {operands}",
            f"linalg.elementwise kind=#linalg.elementwise_kind<add> {operands} -> !@",
        ]
        self.add(self.x + self.values[other], f"%@ = {self.random.choice(forms)}")

    def number(self):
        dim = self.random.randrange(self.x.ndim)
        body = f"""%at = linalg.index {dim} : index; %n = arith.index_cast %at : index to i32;
            %f = arith.sitofp %n : i32 to f32; %r = arith.addf %a, %f : f32"""
        text = einsum("@", f"{self.dims}->{self.dims}", self.last, body, init="@_empty")
        self.add(self.x + np.indices(self.x.shape, np.float32)[dim], text)

    def constant(self):
        value = self.draw_values(self.draw_shape())
        self.add(value, f"%@ = arith.constant dense<{value.tolist()}> : !@")

    def broadcast(self):
        dim, shape = self.random.randint(0, self.x.ndim), list(self.x.shape)
        shape.insert(dim, self.draw_extent())
        if len(shape) <= 4:
            text = f"%@ = linalg.broadcast {self.operands()} dimensions = [{dim}]"
            self.add(np.broadcast_to(np.expand_dims(self.x, dim), shape), text)

    def reduce(self):
        dim = self.random.randrange(self.x.ndim)
        op, function = self.random.choice([("addf", np.add), ("maximumf", np.maximum)])
        if self.x.ndim > 1:
            init = self.choose(self.x.shape[:dim] + self.x.shape[dim + 1 :])
            self.add(
                function(function.reduce(self.x, dim), self.values[init]),
                f"%@ = linalg.reduce {{ arith.{op} }} {self.operands(init)} dimensions = [{dim}]",
                abs(self.x).sum(dim) + abs(self.values[init]),
            )

    def pin(self):
        splits = draw_sharding(self.random, self.mesh, self.x.ndim)
        self.add(self.x, f"%@ = attn.shard %{self.last} <MESH, {splits}> : !@")

    def choose_results(self):
        """Any tensors, in any order, some twice, and some in the buffer of an argument."""
        names = list(self.values)
        others = self.random.choices(names + names[-3:] * 2, k=self.random.randint(0, 4))
        self.results = self.random.sample([self.last, *others], 1 + len(others))
        # For the number of an argument, that of a result.
        self.aliases = {}
        for result, name in enumerate(self.results):
            free = [
                index
                for index, argument in enumerate(self.arguments)
                if self.values[argument].shape == self.values[name].shape
                and index not in self.aliases
            ]
            if free and self.random.random() < 0.6:
                self.aliases[self.random.choice(free)] = result
        # For the arguments and then the results.
        self.shardings = [
            draw_sharding(self.random, self.mesh, self.values[name].ndim)
            if self.random.random() < 0.5
            else None
            for name in self.arguments + self.results
        ]

    def add_stages(self, count, is_major):
        self.mesh = {"pp": count} | self.mesh if is_major else self.mesh | {"pp": count}
        for index, name in enumerate(self.arguments + self.results):
            if self.random.random() < 0.7:
                splits = self.shardings[index] or f"[{', '.join('?' * self.values[name].ndim)}]"
                self.shardings[index] = f"{splits} on {{pp = {self.random.randrange(count)}}}"

    def declare(self, index, name):
        attributes = []
        # A result in an argument's buffer has that argument's sharding.
        if self.shardings[index] and index - len(self.arguments) not in self.aliases.values():
            attributes.append(f"attn.sharding = #attn.sharding<@mesh, {self.shardings[index]}>")
        if index in self.aliases:
            attributes.append(f"attn.aliases_result = {self.aliases[index]}")
        return f"!{name} {{{', '.join(attributes)}}}"

    @property
    def function(self):
        types = [
            f"!{name}_e = f32\n!{name} = {tensor_type(value.shape, 'f32')}"
            for name, value in self.values.items()
        ]
        declared = [self.declare(*each) for each in enumerate(self.arguments + self.results)]
        arguments = map("%{}: {}".format, self.arguments, declared)
        results = ", ".join(declared[len(self.arguments) :])
        returned = (", ".join(sign + name for name in self.results) for sign in "%!")
        return "\n".join(
            [
                *types,
                f"func.func @{self.name}({', '.join(arguments)}) -> ({results}) {{",
                *self.body,
                "return {} : {}\n}}\n".format(*returned),
            ]
        )

    @property
    def ir(self):
        return write_module([self])

    def copy_arguments(self):
        return [self.values[name].copy() for name in self.arguments]

    def check(self, results):
        for index, (actual, name) in enumerate(zip(results, self.results, strict=True)):
            message = f"result {index} of\n{self.ir}"
            np.testing.assert_array_equal(actual, self.values[name], message, strict=True)


STEPS = [Graph.contract, Graph.reshape, Graph.branch, Graph.insert, Graph.combine] * 2
STEPS += [Graph.transpose, Graph.extract, Graph.update_cache, Graph.loop, Graph.concatenate]
STEPS += [Graph.number, Graph.constant, Graph.broadcast, Graph.reduce, Graph.pin]


def write_module(graphs):
    """The graphs must have the same mesh."""
    functions = "".join(graph.function for graph in graphs)
    return f"attn.mesh @mesh <{format_mesh(graphs[0].mesh)}>\n{functions}"
