"""Writes a function as MLIR text."""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

DTYPES = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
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
    # For an argument, the result that has its buffer.
    aliases: dict = field(default_factory=dict)
    # The value of `attn.documents` on the argument `offsets`.
    typical_offsets: tuple = ()

    def declare(self, name):
        attributes = []
        if name in self.shardings:
            attributes.append(f"attn.sharding = #attn.sharding<@mesh, {self.shardings[name]}>")
        if name in self.typical_shapes:
            extents = ", ".join(map(str, self.typical_shapes[name]))
            attributes.append(f"attn.typical_shape = array<i64: {extents}>")
        if name == "offsets":
            typical = ", ".join(map(str, self.typical_offsets))
            attributes.append("attn.documents" + (typical and f" = array<i64: {typical}>"))
        if name in self.aliases:
            attributes.append(f"attn.aliases_result = {self.results.index(self.aliases[name])}")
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

    def add_op(self, results, name, operands, attributes, clauses=None, regions=()):
        """`clauses` has the values of each clause, and `regions` is lines of IR."""
        written = [
            f"    {clause}({self.values(values)} : {self.types_of(values)})"
            for clause, values in (clauses or {}).items()
        ]
        self.body += [
            f"{self.values(results)} = {name} {self.values(operands)}",
            *written,
            f"    {{{', '.join(attributes)}}}",
            f"    : ({self.types_of(operands)}) -> ({self.types_of(results)})",
            *(f"    {line}" for line in regions),
        ]

    def add_shard(self, result, operand, sharding):
        type_ = self.types[result] = self.types[operand]
        self.body.append(f"%{result} = attn.shard %{operand} <@mesh, {sharding}> : {type_}")
