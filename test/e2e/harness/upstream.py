"""Programs of upstream ops, with a NumPy function that says what they compute."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import dedent

import numpy as np

from harness.expectations import epsilon
from harness.ir import DTYPES, Program, tensor_type
from harness.tools import execute


def einsum(result, spec, operands, body, init=None):
    """A linalg.generic. `body` sees %a, %b, ... and %acc, and defines %r."""
    *inputs, output = re.split(",|->", spec)
    loops = list(dict.fromkeys("".join([output, *inputs]).replace("0", "")))
    maps = [
        f"affine_map<({', '.join(loops)}) -> ({', '.join(dims)})>" for dims in [*inputs, output]
    ]
    kinds = ['"parallel"' if loop in output else '"reduction"' for loop in loops]
    names = operands.split()
    elements = [f"%{letter}: !{name}_e" for letter, name in zip("abcd", names, strict=False)]
    start = f"%{result}_init = arith.constant dense<0.0> : !{result}\n" * (not init)
    return f"""{start}%{result} = linalg.generic
        {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
        ins({Program.values(names)} : {", ".join(f"!{name}" for name in names)})
        outs(%{init or result + "_init"} : !{result}) {{
      ^bb0({", ".join(elements)}, %acc: !{result}_e):
        {body.replace(";", chr(10))}
        linalg.yield %r : !{result}_e
      }} -> !{result}
    """


def product(result, spec, operands, init=None):
    body = f"%ab = arith.mulf %a, %b : !{result}_e; %r = arith.addf %acc, %ab : !{result}_e"
    return einsum(result, spec, operands, body, init)


def draw(random, shape, element):
    if element == "i1":
        return random.random(shape) < 0.7
    if element.startswith("i"):
        return random.integers(0, 9, shape, DTYPES[element])
    return np.asarray(random.standard_normal(shape)).astype(DTYPES[element])


@dataclass
class Snippet:
    """`types` is like "x=4x?9xf32 y=3": a ? marks an extent as dynamic, and f32 is the default.

    The body has the aliases !x and, for the element, !x_e. The arguments are those of
    `reference`, and the result is %y. Integers are drawn below 9.
    """

    types: str
    body: str
    reference: Callable
    mesh: str = ""
    shardings: dict = field(default_factory=dict)
    # Each rank's, unless it is None.
    collectives: dict | None = None
    # As in Program.
    machine: str = ""
    aliases: dict = field(default_factory=dict)

    def __post_init__(self):
        self.extents, self.elements = {}, {}
        for name, text in (entry.split("=") for entry in self.types.split()):
            parts = text.split("x") if text else []
            self.elements[name] = parts.pop() if parts and parts[-1] in DTYPES else "f32"
            self.extents[name] = parts
        code = self.reference.__code__
        self.arguments, self.results = code.co_varnames[: code.co_argcount], ["y"]

    @property
    def ir(self):
        aliases = [
            f"!{name}_e = {element}\n!{name} = "
            + tensor_type(["?" if "?" in each else each for each in self.extents[name]], element)
            for name, element in self.elements.items()
        ]
        types = {name: f"!{name}" for name in self.elements}
        body = dedent(self.body).splitlines()
        program = Program(types, self.arguments, body, self.results, self.mesh, self.shardings)
        program.machine, program.aliases = self.machine, self.aliases
        return "\n".join([*aliases, program.ir])

    def check(self, device):
        random = np.random.default_rng(0)
        arguments = [
            draw(random, [int(each.strip("?")) for each in self.extents[name]], self.elements[name])
            for name in self.arguments
        ]
        wide = [x if x.dtype.kind in "ib" else x.astype(np.float64) for x in arguments]
        expected = np.asarray(self.reference(*wide))
        execution = execute(device, self, arguments)
        (actual,) = execution.results
        assert actual.shape == expected.shape
        if self.elements["y"].startswith("i"):
            np.testing.assert_array_equal(actual, expected)
        else:
            # 16 bits are rounded a few times, and sums in wider types often.
            dtype = DTYPES[self.elements["y"]]
            roundings = 2 if np.dtype(dtype).itemsize == 2 else 16
            scale = roundings * epsilon(self.elements["y"]) * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=scale)
        if self.collectives is not None:
            assert all(each == self.collectives for each in execution.per_rank("collectives"))
        return execution
