"""Writes the IR of a function that makes one call of attention. Every front end uses it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ._library import element_name

# The names of each clause's tensors.
CLAUSES = {
    "bias": ("bias",),
    "allow": ("allow",),
    "segments": ("query_ids", "key_ids"),
    "documents": ("offsets",),
    "query_offsets": ("query_offsets",),
    "key_offsets": ("key_offsets",),
    "pages": ("pages",),
    "key_lengths": ("key_lengths",),
    "key_blocks": ("key_blocks",),
    "head_scales": ("k_head_scales", "v_head_scales"),
    "token_scales": ("k_token_scales", "v_token_scales"),
    "sinks": ("sinks",),
    "seed": ("seed",),
    "scale": ("scale",),
    "dlse": ("dlse",),
}
# The offsets of documents, on the host. Under the second name they only decide the layout.
OFFSETS = "offsets", "layout_offsets"
# These may have any type of integer, and the program narrows them.
IDS = {
    "query_ids": "documents",
    "key_ids": "documents",
    "key_lengths": "key_lengths",
    "key_blocks": "key_blocks",
}
# In the order of their gradients.
DIFFERENTIABLE = "q", "k", "v", "bias", "sinks"
_REALS = "float16", "bfloat16", "float32", "float64"


def primal(name: str) -> str:
    """A gradient is named `d` and its tensor's name, and has that tensor's type and sharding."""
    return name.removeprefix("d")


class TensorSpec(NamedTuple):
    # None is a dynamic extent.
    shape: Sequence[int | None]
    # NumPy's name, such as "bfloat16".
    dtype: str
    # How the caller holds the tensor, and how the op gets it if that differs: "<@mesh, [...]>".
    sharding: str = ""
    working_sharding: str = ""

    def __str__(self) -> str:
        extents = ("?" if extent is None else str(extent) for extent in self.shape)
        return f"tensor<{'x'.join([*extents, element_name(self.dtype)])}>"


class Attributes(NamedTuple):
    causal: bool = False
    scale: float | None = None
    bottom_right: bool = False
    # Left and right, where -1 is an open side.
    window: Sequence[int] = ()
    # The segment and the rate of one branch after the other.
    dilation: Sequence[int] = ()
    softcap: float | None = None
    dropout: float = 0.0
    block_size: Sequence[int] = ()
    deterministic: bool = False
    eight_bit_products: bool = False
    # Pairs of an axis of the mesh and its strategy. An empty name stands for all axes.
    strategies: Sequence[tuple[str, str]] = ()


def _spell_attributes(attributes: Attributes) -> Iterator[str]:
    conditions = ["causal"] * attributes.causal
    if attributes.bottom_right and (attributes.causal or attributes.window):
        conditions.append("bottom_right")
    if attributes.window:
        conditions.append(f"window = {list(attributes.window)}")
    if pairs := attributes.dilation:
        conditions.append(f"dilated = {[list(pairs[i : i + 2]) for i in range(0, len(pairs), 2)]}")
    if conditions:
        yield f"mask = #attn.mask<{', '.join(conditions)}>"
    numbers = {
        "scale": attributes.scale,
        "softcap": attributes.softcap,
        "dropout": attributes.dropout or None,
    }
    for name, number in numbers.items():
        if number is not None:
            if not math.isfinite(number):
                raise ValueError(f"{name} is {number}, but must be finite")
            yield f"{name} = {number:.17e}"
    if attributes.block_size:
        yield f"block_size = {list(attributes.block_size)}"
    if attributes.deterministic:
        yield "deterministic"
    if attributes.eight_bit_products:
        yield "eight_bit_products"
    if attributes.strategies:
        chosen = (f"{axis} = {name}" if axis else name for axis, name in attributes.strategies)
        yield f"strategy = #attn.strategy<{', '.join(chosen)}>"


# Makes the seed of two words, for a framework without 64-bit integers.
_JOIN_WORDS = """\
  %zero = arith.constant dense<0> : tensor<i64>
  %seed = linalg.reduce ins(%seed_words : tensor<2xi32>) outs(%zero : tensor<i64>) dimensions = [0]
    (%word: i32, %earlier: i64) {
      %bits = arith.constant 32 : i64
      %high = arith.shli %earlier, %bits : i64
      %low = arith.extui %word : i32 to i64
      %both = arith.ori %high, %low : i64
      linalg.yield %both : i64
    }"""


def _measure(name: str, spec: TensorSpec) -> Iterator[str]:
    for dim, extent in enumerate(spec.shape):
        if extent is None:
            yield f"  %{name}_dim{dim} = arith.constant {dim} : index"
            yield f"  %{name}_size{dim} = tensor.dim %{name}, %{name}_dim{dim} : {spec}"


def _convert_ids(name: str, given: TensorSpec) -> Iterator[str]:
    """Defines `%int32_name`."""
    spec, element = given._replace(dtype="int32"), element_name(given.dtype)
    yield from _measure(name, given)
    sizes = ", ".join(f"%{name}_size{dim}" for dim, n in enumerate(given.shape) if n is None)
    yield f"  %empty_{name} = tensor.empty({sizes}) : {spec}"
    yield f"  %int32_{name} = linalg.map ins(%{name} : {given}) outs(%empty_{name} : {spec})"
    yield f"      (%id: {element}, %_: i32) {{"
    if element == "i64":
        yield "    %new = arith.trunci %id : i64 to i32"
        yield "    %old = arith.extsi %new : i32 to i64"
        yield "    %fits = arith.cmpi eq, %id, %old : i64"
        yield f'    cf.assert %fits, "{IDS[name]} must fit in 32 bits"'
    else:
        yield f"    %new = arith.extsi %id : {element} to i32"
    yield "    linalg.yield %new : i32\n  }"


def _slice_values(k: TensorSpec, v: TensorSpec) -> Iterator[str]:
    yield from _measure("k", k)
    sizes = ", ".join(f"%k_size{dim}" if n is None else str(n) for dim, n in enumerate(v.shape))
    yield f"  %v = tensor.extract_slice %k[0, 0, 0, 0] [{sizes}] [1, 1, 1, 1] : {k} to {v}"


def write_attention(
    *,
    tensors: Mapping[str, TensorSpec],
    arguments: Sequence[str],
    results: Sequence[str],
    attributes: Attributes,
    mesh: str = "",
    captures: Sequence[str] = (),
    regions: str = "",
) -> str:
    """Returns a program whose `@main` takes `arguments` and gives `results`.

    `tensors` describes q, k, v, out, lse, the tensors of `CLAUSES` that are among the arguments,
    and the `captures`. With the argument `dout`, the op is the backward pass. `mesh` and `regions`
    are IR. The argument `seed_words` gives the seed as two i32s. Without the argument `v`, V is
    the first columns of K, and without scales of its own it has K's.
    """

    def spec(name: str) -> TensorSpec:
        return tensors[name if name in tensors else primal(name)]

    def types(names: Sequence[str]) -> str:
        return ", ".join(str(spec(name)) for name in names)

    def declare(name: str) -> str:
        if name in OFFSETS:
            return f"{spec(name)} {{attn.documents}}"
        sharding = spec(name).sharding
        return f"{spec(name)}" + (sharding and f" {{attn.sharding = #attn.sharding{sharding}}}")

    def pin(names: Sequence[str]) -> Iterator[str]:
        for name in names:
            if working := spec(name).working_sharding:
                yield f"  %pinned_{name} = attn.shard %{name} {working} : {spec(name)}"

    def values(names: Sequence[str]) -> str:
        return ", ".join(f"%{'pinned_' * bool(spec(n).working_sharding)}{n}" for n in names)

    parameters = ", ".join(f"%{name}: {declare(name)}" for name in arguments)
    if has_words := "seed_words" in arguments:
        tensors, arguments = {**tensors, "seed": TensorSpec((), "int64")}, [*arguments, "seed"]
    converted = [name for name in IDS if name in arguments and spec(name).dtype != "int32"]
    tensors = {**tensors, **{f"int32_{n}": TensorSpec(spec(n).shape, "int32") for n in converted}}
    op, operands = "attn.sdpa", ["q", "k", "v"]
    made = ["out", "lse", *["maxima"] * ("maxima" in results)]
    if "dout" in arguments:
        op, operands = "attn.sdpa_backward", [*operands, *made, "dout"]
        made = [f"d{name}" for name in DIFFERENTIABLE if name in arguments]
        if any(primal(name) in captures for name in results):
            made += [f"d{name}" for name in captures if spec(name).dtype in _REALS]
    clauses = []
    for clause, names in {**CLAUSES, "captures": captures}.items():
        if names and names[0] in arguments:
            given = [name if name in arguments else names[0] for name in names]
            given = [f"int32_{name}" if name in converted else name for name in given]
            clauses.append(f"{clause}({values(given)} : {types(given)})")
    lines = [
        mesh,
        f"func.func @main({parameters}) -> ({', '.join(map(declare, results))}) {{",
        *[_JOIN_WORDS] * has_words,
        *pin(arguments),
        *(line for name in converted for line in _convert_ids(name, spec(name))),
        *(() if "v" in arguments else _slice_values(spec("k"), spec("v"))),
        f"  %{', %'.join(made)} = {op} {values(operands)} {' '.join(clauses)}",
        f"      {{{', '.join(_spell_attributes(attributes))}}}",
        f"      : ({types(operands)}) -> ({types(made)}) {regions}",
        *pin(results),
        f"  return {values(results)} : {types(results)}",
        "}",
    ]
    return "\n".join(lines)


def write_page_updates(tensors: Mapping[str, TensorSpec]) -> str:
    """Returns a program that takes `tensors`, and writes `k` into `k_pool` and `v` into `v_pool`.

    The others are `starts`, `table`, `offsets`, `k_head_scales` and their like. The results are the
    pools and the token scales, in their own buffers.
    """
    results, body = [], []
    for rows in filter(tensors.__contains__, "kv"):
        pool, scales = f"{rows}_pool", f"{rows}_token_scales"
        made = [name for name in (pool, scales) if name in tensors]
        results += made
        clauses = {
            "offsets": "offsets",
            "head_scales": f"{rows}_head_scales",
            "token_scales": scales,
        }
        body += [
            f"  {', '.join(f'%new_{name}' for name in made)} =",
            f"    attn.update_pages %{pool}, %{rows} at %starts through %table",
            *(f"    {word}(%{n} : {tensors[n]})" for word, n in clauses.items() if n in tensors),
            f"    : {', '.join(str(tensors[name]) for name in (pool, rows, 'starts', 'table'))}",
            *(f"    -> {tensors[name]}" for name in made[1:]),
        ]
    parameters = ", ".join(
        f"%{name}: {spec}"
        + (f" {{attn.aliases_result = {results.index(name)}}}" if name in results else "")
        for name, spec in tensors.items()
    )
    types = ", ".join(str(tensors[name]) for name in results)
    returned = f"  return {', '.join(f'%new_{name}' for name in results)} : {types}"
    return "\n".join([f"func.func @main({parameters}) -> ({types}) {{", *body, returned, "}"])
