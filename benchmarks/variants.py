"""The kinds of attention that are measured, each in attn.sdpa's terms and in PyTorch's."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from attnc._writer import Attributes

# PyTorch takes seconds to load, and not every command needs it.
Tensor = Any
Operands = Mapping[str, Tensor]


def count_causal_pairs(length: int) -> int:
    return length * (length + 1) // 2


@dataclass(frozen=True)
class Variant:
    """Full attention, unless a subclass says otherwise.

    `allows` and `modify` take indices that broadcast. They serve the reference and are
    FlexAttention's mask_mod and score_mod, and so have to be fast.
    """

    name: ClassVar[str] = "full"
    is_causal: ClassVar[bool] = False
    # Further arguments, those that `region` reads, and its text, where {x} is the type of x.
    operands: ClassVar[tuple[str, ...]] = ()
    captures: ClassVar[tuple[str, ...]] = ()
    region: ClassVar[str] = ""
    # The standard deviation of the scores.
    spread: ClassVar[float] = 1

    @property
    def attributes(self) -> Attributes:
        return Attributes()

    def shape_of(self, operand: str, batch: int, heads: int, length: int) -> tuple[int, ...]:
        return {"slopes": (heads,), "sinks": (heads,), "seed": ()}.get(operand, (batch, length))

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        return {}

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        return batch * heads * queries * keys

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return True

    def modify(self, operands: Operands, score: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return score


@dataclass(frozen=True)
class Causal(Variant):
    name = "causal"
    is_causal = True

    @property
    def attributes(self) -> Attributes:
        return Attributes(causal=True)

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        return batch * heads * count_causal_pairs(keys)

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return j <= i


@dataclass(frozen=True)
class AfterCache(Variant):
    """Causal, for queries that follow `cached` earlier tokens."""

    name = "cached"
    cached: int

    @property
    def attributes(self) -> Attributes:
        return Attributes(causal=True, bottom_right=True)

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        return batch * heads * (queries * self.cached + count_causal_pairs(queries))

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return j <= i + self.cached


@dataclass(frozen=True)
class Window(Causal):
    name = "window"
    keys: int

    @property
    def attributes(self) -> Attributes:
        return Attributes(causal=True, window=(self.keys - 1, 0))

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        too_far = count_causal_pairs(max(0, keys - self.keys))
        return batch * heads * (count_causal_pairs(keys) - too_far)

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (j > i - self.keys)


@dataclass(frozen=True)
class Documents(Causal):
    name = "documents"
    operands = ("query_ids", "key_ids")
    mean_length: int

    def list_lengths(self, row: int, length: int) -> list[int]:
        cuts = random.Random(row).sample(range(1, length), max(0, length // self.mean_length - 1))
        return [end - start for start, end in pairwise([0, *sorted(cuts), length])]

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        rows = (enumerate(self.list_lengths(row, length)) for row in range(batch))
        ids = [[index for index, size in row for _ in range(size)] for row in rows]
        return dict.fromkeys(self.operands, ids)

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        sizes = (size for row in range(batch) for size in self.list_lengths(row, keys))
        return heads * sum(map(count_causal_pairs, sizes))

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (operands["query_ids"][b, i] == operands["key_ids"][b, j])


@dataclass(frozen=True)
class Alibi(Causal):
    name = "alibi"
    operands = captures = ("slopes",)
    region = """score {{
    ^bb0(%score: f32, %b: index, %h: index, %i: index, %j: index, %table: {slopes}):
      %slope = tensor.extract %table[%h] : {slopes}
      %offset = arith.subi %j, %i : index
      %narrow = arith.index_cast %offset : index to i32
      %real = arith.sitofp %narrow : i32 to f32
      %bias = arith.mulf %slope, %real : f32
      %biased = arith.addf %score, %bias : f32
      attn.yield %biased : f32
  }}"""

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        return {"slopes": [2 ** (-8 * (head + 1) / heads) for head in range(heads)]}

    def modify(self, operands: Operands, score: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return score + operands["slopes"][h] * (j - i)


@dataclass(frozen=True)
class Softcap(Causal):
    name = "softcap"
    # Smaller scores hardly feel the cap, and a kernel without one would pass the check in bf16.
    spread = 3
    cap: float

    @property
    def attributes(self) -> Attributes:
        return Attributes(causal=True, softcap=self.cap)

    def modify(self, operands: Operands, score: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self.cap * (score * (1 / self.cap)).tanh()


@dataclass(frozen=True)
class Dilated(Causal):
    name = "dilated"
    # Widths and rates. They are powers of two, which spares FlexAttention every division.
    branches: tuple[tuple[int, int], ...]

    @property
    def attributes(self) -> Attributes:
        return Attributes(causal=True, dilation=[n for branch in self.branches for n in branch])

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        return batch * sum(
            count_causal_pairs(len(range(start + head % rate, min(start + width, keys), rate)))
            for width, rate in self.branches
            for start in range(0, keys, width)
            for head in range(heads)
        )

    def count_branches(self, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        count = 0
        for width, rate in self.branches:
            segment_and_phase = -width | (rate - 1)
            holds = (i & segment_and_phase) == (j & segment_and_phase)
            if rate > 1:
                holds = holds & ((i & (rate - 1)) == (h & (rate - 1)))
            count = count + holds.int()
        return count

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (self.count_branches(h, i, j) > 0)

    def modify(self, operands: Operands, score: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        """Adds log(count) in steps, which is cheaper than a logarithm."""
        count = self.count_branches(h, i, j)
        for fewer in range(1, len(self.branches)):
            score = score + (count > fewer) * math.log((fewer + 1) / fewer)
        return score


@dataclass(frozen=True)
class Sinks(Causal):
    name = "sinks"
    operands = ("sinks",)

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        return {"sinks": np.linspace(0, 6, heads)}


@dataclass(frozen=True)
class WindowAndSinks(Window, Sinks):
    name = "window+sinks"


@dataclass(frozen=True)
class Padding(Variant):
    """A boolean tensor hides the end of each sequence, which is up to half of it."""

    name = "padding"
    operands: ClassVar[tuple[str, ...]] = ("allow",)

    def list_lengths(self, batch: int, length: int) -> list[int]:
        return [length, *random.Random(0).choices(range(length // 2, length), k=batch - 1)]

    def shape_of(self, operand: str, batch: int, heads: int, length: int) -> tuple[int, ...]:
        return (batch, 1, 1, length) if operand == "allow" else ()

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        lengths = np.reshape(self.list_lengths(batch, length), (batch, 1, 1, 1))
        return {"allow": np.arange(length) < lengths}

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        return heads * queries * sum(self.list_lengths(batch, keys))

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return operands["allow"][b, 0, 0, j]


@dataclass(frozen=True)
class PaddingAndDropout(Padding):
    name = "padding+dropout"
    operands = ("allow", "seed")

    @property
    def attributes(self) -> Attributes:
        return Attributes(dropout=0.1)

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        return super().fill_operands(batch, heads, length) | {"seed": 1}


@dataclass(frozen=True)
class CausalTensor(Padding):
    """Causality and padding in one tensor, as Hugging Face's decoders pass them."""

    name = "mask"

    def shape_of(self, operand: str, batch: int, heads: int, length: int) -> tuple[int, ...]:
        return batch, 1, length, length

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        padding = super().fill_operands(batch, heads, length)["allow"]
        return {"allow": padding & np.tri(length, dtype=bool)}

    def count_pairs(self, batch: int, heads: int, queries: int, keys: int) -> int:
        lengths = self.list_lengths(batch, keys)
        return heads * sum(count_causal_pairs(n) + n * (queries - n) for n in lengths)

    def allows(self, operands: Operands, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return operands["allow"][b, 0, i, j]


@dataclass(frozen=True)
class Bias(Variant):
    name = "bias"
    operands = ("bias",)

    def shape_of(self, operand: str, batch: int, heads: int, length: int) -> tuple[int, ...]:
        return 1, heads, length, length

    def fill_operands(self, batch: int, heads: int, length: int) -> dict[str, Any]:
        shape = self.shape_of("bias", batch, heads, length)
        return {"bias": np.random.default_rng(0).standard_normal(shape, np.float32)}

    def modify(self, operands: Operands, score: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return score + operands["bias"][0, h, i, j]


def make_variants(span: int) -> dict[str, Variant]:
    """The span is the window, the mean document, and the narrowest dilated branch."""
    branches = tuple((rate * span, rate) for rate in (1, 2, 4))
    variants = Window(span), Documents(span), Alibi(), Softcap(30), Dilated(branches)
    return {variant.name: variant for variant in variants}


FULL, CAUSAL = Variant(), Causal()
GPU_VARIANTS, CPU_VARIANTS = make_variants(1024), make_variants(512)
