"""One kind of call, and its program."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._writer import Attributes, TensorSpec, primal, write_attention

# A letter for each dimension: batch, heads, K/V heads, queries, keys, all keys on each rank, the
# head sizes of K and V, and the words of a seed.
_DIMS = {
    "q": "bhqd",
    "k": "bgkd",
    "v": "bgke",
    "out": "bhqe",
    "lse": "bhq",
    "bias": "bhqa",
    "allow": "bhqa",
    "query_ids": "bq",
    "key_ids": "bk",
    "key_lengths": "b",
    "sinks": "h",
    "seed_words": "w",
}
BROADCAST = "1"


class Tensor(NamedTuple):
    name: str
    shape: tuple[int | None, ...]
    dtype: str
    # From `_DIMS`, but `BROADCAST` where a mask has one element for many.
    dims: str


class Signature(NamedTuple):
    attributes: Attributes
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]

    @staticmethod
    def of(
        attributes: Attributes, arrays: Mapping[str, Any], results: Sequence[str]
    ) -> "Signature":
        q, k, v = arrays["q"], arrays["k"], arrays["v"]
        extents = dict(zip("bhqdgke", (*q.shape, *k.shape[1:3], v.shape[3]), strict=True))
        extents |= {"a": extents["k"], "w": 2}
        wide = "float64" if q.dtype == "float64" else "float32"

        def describe(name: str) -> Tensor:
            letters = _DIMS[primal(name)]
            if (model := arrays.get(primal(name))) is None:
                shape = tuple(extents[letter] for letter in letters)
                return Tensor(name, shape, wide if name == "lse" else q.dtype.name, letters)
            dims = (
                letter if extent == extents[letter] else BROADCAST
                for letter, extent in zip(letters, model.shape, strict=True)
            )
            return Tensor(name, model.shape, model.dtype.name, "".join(dims))

        return Signature(
            attributes, tuple(map(describe, sorted(arrays))), tuple(map(describe, results))
        )

    @property
    def arguments(self) -> list[str]:
        return [tensor.name for tensor in self.operands]

    def find(self, name: str) -> Tensor:
        return next(tensor for tensor in (*self.operands, *self.results) if tensor.name == name)

    def write_program(self, mesh: str = "", shardings: Mapping[str, str] | None = None) -> str:
        return write_attention(
            tensors={
                name: TensorSpec(shape, dtype, (shardings or {}).get(name, ""))
                for name, shape, dtype, _ in (*self.operands, *self.results)
            },
            arguments=self.arguments,
            results=[tensor.name for tensor in self.results],
            attributes=self.attributes,
            mesh=mesh,
        )
