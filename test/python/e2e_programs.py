"""Writes the IR of test programs, and draws their arguments."""

from dataclasses import dataclass, field
from functools import partial

import ml_dtypes
import numpy as np

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}


def tensor_type(shape, element):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def split(batch="{}", heads="{}", rows="{}", features="{}"):
    """The sharding of a tensor with the dimensions of Q."""
    return f"[{batch}, {heads}, {rows}, {features}]"


def on_qkv(sharding):
    return dict.fromkeys("qkv", sharding)


@dataclass
class Program:
    """A function @main. Values are named without their %."""

    types: dict
    arguments: list
    body: list
    results: list
    mesh: str = ""
    shardings: dict = field(default_factory=dict)
    # The attributes of the mesh.
    machine: str = ""
    typical_shapes: dict = field(default_factory=dict)

    def declare(self, name):
        attributes = []
        if name in self.shardings:
            attributes.append(f"attn.sharding = #attn.sharding<@mesh, {self.shardings[name]}>")
        if name in self.typical_shapes:
            extents = ", ".join(map(str, self.typical_shapes[name]))
            attributes.append(f"attn.typical_shape = array<i64: {extents}>")
        return self.types[name] + (f" {{{', '.join(attributes)}}}" if attributes else "")

    @property
    def ir(self):
        arguments = ",\n    ".join(f"%{name}: {self.declare(name)}" for name in self.arguments)
        results = ",\n        ".join(map(self.declare, self.results))
        returned = f"return {self.values(self.results)} : {self.types_of(self.results)}"
        machine = f" {{{self.machine}}}" if self.machine else ""
        return "\n".join(
            [
                *([f"attn.mesh @mesh <{self.mesh}>{machine}"] if self.mesh else []),
                f"func.func @main(\n    {arguments})\n    -> ({results}) {{",
                *(f"  {line}" for line in [*self.body, returned]),
                "}\n",
            ]
        )

    @staticmethod
    def values(names):
        return ", ".join(f"%{name}" for name in names)

    def types_of(self, names):
        return ", ".join(self.types[name] for name in names)

    def add_op(self, results, name, operands, attributes, clauses=()):
        """A clause has the name of its value."""
        written = [f"{clause}(%{clause} : {self.types[clause]})" for clause in clauses]
        self.body += [
            f"{self.values(results)} = {name} {self.values(operands)}",
            f"    {' '.join([*written, '{'])}{', '.join(attributes)}}}",
            f"    : ({self.types_of(operands)}) -> ({self.types_of(results)})",
        ]

    def add_shard(self, result, operand, sharding):
        type_ = self.types[result] = self.types[operand]
        self.body.append(f"%{result} = attn.shard %{operand} <@mesh, {sharding}> : {type_}")


# The fields of Attention that are the extents of each tensor.
DIMENSIONS = {
    "q": ("batch", "heads", "queries", "head_size"),
    "k": ("batch", "kv_heads", "keys", "head_size"),
    "v": ("batch", "kv_heads", "keys", "value_size"),
    "out": ("batch", "heads", "queries", "value_size"),
    "lse": ("batch", "heads", "queries"),
}
DIMENSIONS |= {f"d{tensor}": extents for tensor, extents in DIMENSIONS.items()}
GRADIENTS = ("dq", "dk", "dv")
ALL_DYNAMIC = ("batch", "queries", "keys")
MASKS = ["", "causal", "causal, bottom_right"]
# Queries and keys.
TILE_EDGE_LENGTHS = [
    (1, 1),
    (1, 300),
    (300, 1),
    (63, 65),
    (128, 128),
    (129, 127),
    (100, 391),
    (391, 100),
]
# Of an axis with three parts.
LAYOUTS = ["", "zigzag", "striped", "striped 2", "weights [3, 0, 2]"]
STRATEGIES = ["all_gather", "ring", "all_to_all", "split_kv"]


@dataclass(frozen=True)
class Attention:
    """One attention problem, and how a program states it."""

    element: str = "bf16"
    batch: int = 1
    heads: int = 2
    kv_heads: int = 1
    queries: int = 150
    keys: int = 150
    head_size: int = 64
    value_size: int | None = None
    scale: float | None = None
    mask: str = ""
    strategy: str = ""
    # The extents that the IR gives as ?.
    dynamic: tuple = ()
    mesh: str = ""
    shardings: dict = field(default_factory=dict)
    machine: str = ""
    # These concern only the backward pass. `gradients` are those that the program returns.
    dlse: bool = False
    deterministic: bool = False
    gradients: tuple = GRADIENTS

    def __post_init__(self):
        if self.value_size is None:
            object.__setattr__(self, "value_size", self.head_size)

    @property
    def score_element(self):
        return "f64" if self.element == "f64" else "f32"

    def element_of(self, tensor):
        return self.score_element if tensor in ("lse", "dlse") else self.element

    def shape_of(self, tensor):
        return tuple(getattr(self, extent) for extent in DIMENSIONS[tensor])

    def type_of(self, tensor):
        shape = ["?" if e in self.dynamic else getattr(self, e) for e in DIMENSIONS[tensor]]
        return tensor_type(shape, self.element_of(tensor))

    @property
    def attributes(self):
        scale = [] if self.scale is None else [f"scale = {self.scale:.17e}"]
        texts = {"mask": self.mask, "strategy": self.strategy}
        return scale + [f"{name} = #attn.{name}<{text}>" for name, text in texts.items() if text]

    @property
    def clauses(self):
        return ["dlse"] if self.dlse else []

    def start_program(self, arguments, results):
        types = {tensor: self.type_of(tensor) for tensor in DIMENSIONS}
        return Program(types, arguments, [], results, self.mesh, self.shardings, self.machine)

    def add_forward(self, program):
        program.add_op(["out", "lse"], "attn.sdpa", ["q", "k", "v"], self.attributes)
        return program

    def add_backward(self, program):
        operands = ["q", "k", "v", "out", "lse", "dout"]
        attributes = self.attributes + (["deterministic"] if self.deterministic else [])
        program.add_op(GRADIENTS, "attn.sdpa_backward", operands, attributes, self.clauses)
        return program

    def forward(self):
        return self.add_forward(self.start_program(["q", "k", "v"], ["out", "lse"]))

    def backward(self):
        arguments = ["q", "k", "v", "out", "lse", "dout", *self.clauses]
        return self.add_backward(self.start_program(arguments, self.gradients))

    def both_passes(self):
        arguments = ["q", "k", "v", "dout", *self.clauses]
        program = self.start_program(arguments, ["out", *self.gradients])
        return self.add_backward(self.add_forward(program))

    def draw(self, tensors=("q", "k", "v")):
        """Returns standard normal values for the tensors, by name."""
        random = np.random.default_rng(0)
        return {
            tensor: random.standard_normal(self.shape_of(tensor)).astype(
                DTYPES[self.element_of(tensor)]
            )
            for tensor in tensors
        }

    def draw_for_backward(self):
        return self.draw(["q", "k", "v", "dout", *self.clauses])


# Cases that differ only in these extents share a library.
DynamicAttention = partial(Attention, dynamic=ALL_DYNAMIC)
Small = partial(Attention, heads=4, kv_heads=2, queries=100, keys=100, head_size=16, mask="causal")
