"""Writes the program for one kind of call. Batch size and lengths are left dynamic."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from ._sharding import SEQUENCE, Sharding, spell_mesh, spell_sharding

ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.int32: "i32",
    torch.int64: "i64",
}
_CLAUSES = {
    "bias": ["bias"],
    "allow": ["allow"],
    "segments": ["query_ids", "key_ids"],
    "key_lengths": ["key_lengths"],
    "sinks": ["sinks"],
    "seed": ["seed"],
    "dlse": ["dlse"],
}
_DIFFERENTIABLE = "q", "k", "v", "bias", "sinks"
_SPLIT_LIKE_Q = "q", "out", "lse"


class Options(NamedTuple):
    """What becomes the attributes of the op."""

    causal: bool
    scale: float | None
    bottom_right: bool
    window: tuple[int, ...]
    # The segment and the rate of one branch after the other.
    dilation: tuple[int, ...]
    softcap: float | None
    dropout: float
    deterministic: bool


def primal(name: str) -> str:
    """A gradient is named `d` and its tensor's name, and has that tensor's type and sharding."""
    return name.removeprefix("d")


def lse_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


class Signature(NamedTuple):
    """All that a program depends on."""

    dtype: torch.dtype
    heads: int
    kv_heads: int
    head_size: int
    value_size: int
    # Whether each dimension of the mask is a static 1.
    broadcast: tuple[bool, ...]
    options: Options
    sharding: Sharding | None
    arguments: tuple[str, ...]
    results: tuple[str, ...]

    def shape_of(self, name: str, batch: int, queries: int, keys: int) -> tuple[int, ...]:
        scores = batch, self.heads, queries, keys
        if primal(name) in ("bias", "allow"):
            return tuple(1 if one else n for one, n in zip(self.broadcast, scores, strict=True))
        return {
            "q": (batch, self.heads, queries, self.head_size),
            "k": (batch, self.kv_heads, keys, self.head_size),
            "v": (batch, self.kv_heads, keys, self.value_size),
            "out": (batch, self.heads, queries, self.value_size),
            "lse": (batch, self.heads, queries),
            "query_ids": (batch, queries),
            "key_ids": (batch, keys),
            "key_lengths": (batch,),
            "sinks": (self.heads,),
            "seed": (),
        }[primal(name)]

    def dtype_of(self, name: str) -> torch.dtype:
        return {
            "lse": lse_dtype(self.dtype),
            "allow": torch.bool,
            "query_ids": torch.int32,
            "key_ids": torch.int32,
            "key_lengths": torch.int32,
            "sinks": torch.float32,
            "seed": torch.int64,
        }.get(primal(name), self.dtype)


def write_program(signature: Signature) -> str:
    arguments, results, sharding = signature.arguments, signature.results, signature.sharding
    working = sharding.working if sharding else None

    def shape_of(name: str) -> list[str]:
        return [str(n).replace("-1", "?") for n in signature.shape_of(name, -1, -1, -1)]

    def type_of(name: str) -> str:
        return f"tensor<{'x'.join([*shape_of(name), ELEMENTS[signature.dtype_of(name)]])}>"

    def types(names: Sequence[str]) -> str:
        return ", ".join(map(type_of, names))

    def annotated(name: str) -> str:
        if sharding is None:
            return type_of(name)
        dims = sharding.stored.get("q" if primal(name) in _SPLIT_LIKE_Q else primal(name), ())
        sequence_dim = 1 if name.endswith("_ids") else SEQUENCE
        splits = spell_sharding(dims, len(shape_of(name)), sharding.stored_layout, sequence_dim)
        return f"{type_of(name)} {{attn.sharding = #attn.sharding{splits}}}"

    def is_pinned(name: str) -> bool:
        return working is not None and primal(name) in _SPLIT_LIKE_Q

    def pins(names: Sequence[str]) -> Iterator[str]:
        for name in filter(is_pinned, names):
            assert sharding is not None
            splits = spell_sharding(working or (), len(shape_of(name)), sharding.working_layout, 2)
            yield f"  %pinned_{name} = attn.shard %{name} {splits} : {type_of(name)}"

    def values(names: Sequence[str]) -> str:
        return ", ".join(f"%{'pinned_' * is_pinned(name)}{name}" for name in names)

    op, operands, made = "attn.sdpa", ["q", "k", "v"], ["out", "lse"]
    if "dout" in arguments:
        op, operands = "attn.sdpa_backward", [*operands, *made, "dout"]
        made = [f"d{name}" for name in _DIFFERENTIABLE if name in arguments]
    clauses = [
        f"{clause}({values(names)} : {types(names)})"
        for clause, names in _CLAUSES.items()
        if names[0] in arguments
    ]
    parameters = ", ".join(f"%{name}: {annotated(name)}" for name in arguments)
    lines = [
        spell_mesh(sharding.sizes) if sharding else "",
        f"func.func @main({parameters}) -> ({', '.join(map(annotated, results))}) {{",
        *pins(arguments),
        f"  %{', %'.join(made)} = {op} {values(operands)} {' '.join(clauses)}",
        f"      {{{', '.join(_attributes(signature.options, sharding))}}}",
        f"      : ({types(operands)}) -> ({types(made)})",
        *pins(results),
        f"  return {values(results)} : {types(results)}",
        "}",
    ]
    return "\n".join(lines)


def _attributes(options: Options, sharding: Sharding | None) -> Iterator[str]:
    conditions = ["causal"] * options.causal
    if options.bottom_right and (options.causal or options.window):
        conditions.append("bottom_right")
    if options.window:
        conditions.append(f"window = {list(options.window)}")
    if pairs := options.dilation:
        conditions.append(f"dilated = {[list(pairs[i : i + 2]) for i in range(0, len(pairs), 2)]}")
    if conditions:
        yield f"mask = #attn.mask<{', '.join(conditions)}>"
    numbers = {
        "scale": options.scale,
        "softcap": options.softcap,
        "dropout": options.dropout or None,
    }
    for name, number in numbers.items():
        if number is not None:
            if not math.isfinite(number):
                raise ValueError(f"{name} is {number}, but must be finite")
            yield f"{name} = {number:.17e}"
    if options.deterministic:
        yield "deterministic"
    if sharding:
        chosen = (f"axis{axis} = {name}" for axis, name in enumerate(sharding.strategies))
        yield f"strategy = #attn.strategy<{', '.join(chosen)}>"
