"""What is measured: single cases, and the grids of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from attnc._writer import primal

from . import BenchmarkError
from .variants import CAUSAL, CPU_VARIANTS, FULL, GPU_VARIANTS, AfterCache, Variant

Direction = Literal["forward", "backward"]
Suite = Literal["grid", "decoding", "scaling", "variants", "models"]

DIRECTIONS: tuple[Direction, ...] = ("forward", "backward")
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4}
DTYPE_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "i1": "bool",
    "i32": "int32",
    "i64": "int64",
}
# The other tensors have the case's element type.
FIXED_ELEMENTS = {
    "lse": "f32",
    "slopes": "f32",
    "sinks": "f32",
    "query_ids": "i32",
    "key_ids": "i32",
    "allow": "i1",
    "seed": "i64",
}
HEAD_SIZES = (64, 128, 256)
VARIANT_HEAD_SIZES = (64, 128)
GRADIENTS = ("dq", "dk", "dv")
MOST_DECODING_QUERIES = 16


@dataclass(frozen=True)
class Case:
    element: str
    batch: int
    heads: int
    kv_heads: int
    keys: int
    head_size: int
    variant: Variant = FULL
    direction: Direction = "forward"
    suite: Suite = "grid"
    gradients: tuple[str, ...] = GRADIENTS
    deterministic: bool = False
    model: str = ""
    # These default to the number of keys and to the head size.
    query_count: int | None = None
    value_width: int | None = None
    # Whether attnc is called from PyTorch too, and everyone's time on the host counts.
    eager: bool = False

    def __str__(self) -> str:
        length = self.keys if self.query_count is None else f"{self.queries}/{self.keys}"
        width = (
            self.head_size if self.value_width is None else f"{self.head_size}/{self.value_size}"
        )
        words = [
            self.model or self.element,
            f"B={self.batch} H={self.heads}/{self.kv_heads} S={length} D={width}",
            "decoding" if self.decodes else f"{self.variant.name} {self.direction}",
            *["eager"] * self.eager,
        ]
        return " ".join(words)

    @property
    def queries(self) -> int:
        return 1 if self.suite == "decoding" else self.query_count or self.keys

    @property
    def value_size(self) -> int:
        return self.value_width or self.head_size

    @property
    def decodes(self) -> bool:
        """Such a call is bound by reading K and V."""
        return self.queries <= MOST_DECODING_QUERIES < self.keys

    @property
    def is_plain(self) -> bool:
        return self.variant in (FULL, CAUSAL) or isinstance(self.variant, AfterCache)

    @property
    def has_tensor_mask(self) -> bool:
        return bool({"allow", "bias"} & set(self.variant.operands))

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads

    @property
    def positional(self) -> tuple[str, ...]:
        """The op's operands, apart from those in clauses."""
        inputs = ("q", "k", "v")
        return inputs if self.direction == "forward" else (*inputs, "out", "lse", "dout")

    @property
    def arguments(self) -> tuple[str, ...]:
        return (*self.positional, *self.variant.operands)

    @property
    def results(self) -> tuple[str, ...]:
        return ("out", "lse") if self.direction == "forward" else self.gradients

    def shape_of(self, tensor: str) -> tuple[int, ...]:
        if tensor in self.variant.operands:
            return self.variant.shape_of(tensor, self.batch, self.heads, self.keys)
        width = self.head_size if primal(tensor) in ("q", "k") else self.value_size
        if primal(tensor) in ("k", "v"):
            return self.batch, self.kv_heads, self.keys, width
        rows = self.batch, self.heads, self.queries
        return rows if tensor == "lse" else (*rows, width)

    def has_heads_innermost(self, tensor: str) -> bool:
        """A model's projections give [B, S, H, D], and only its cache has the heads outside."""
        is_cache = self.queries < self.keys and tensor in ("k", "v")
        return self.suite == "models" and primal(tensor) in ("q", "k", "v", "out") and not is_cache

    def element_of(self, tensor: str) -> str:
        return FIXED_ELEMENTS.get(tensor, self.element)

    @property
    def work(self) -> float:
        """The bytes of K and V when decoding, and otherwise FLOPs."""
        if self.decodes:
            return (
                sum(math.prod(self.shape_of(name)) for name in "kv") * ELEMENT_BYTES[self.element]
            )
        pairs: float = self.variant.count_pairs(self.batch, self.heads, self.queries, self.keys)
        if self.variant == CAUSAL:
            # FlashAttention's count, which leaves out half of the diagonal.
            pairs = self.batch * self.heads * self.keys**2 / 2
        of_keys, of_values = (1, 1) if self.direction == "forward" else (3, 2)
        return 2 * pairs * (of_keys * self.head_size + of_values * self.value_size)


def in_every_mode(case: Case) -> Iterator[Case]:
    for direction, variant in product(DIRECTIONS, (FULL, CAUSAL)):
        yield replace(case, direction=direction, variant=variant)


def list_gpu_cases(element: str) -> Iterator[Case]:
    """FlashAttention's grid: 16,384 tokens of width 2,048. Llama 3 8B gives the grouped heads."""
    heads = [(2048 // size, 2048 // size, size) for size in HEAD_SIZES] + [(32, 8, 128)]
    for (count, kv_count, size), length in product(heads, (1024, 2048, 4096, 8192, 16384)):
        yield from in_every_mode(Case(element, 16384 // length, count, kv_count, length, size))
    caches = [(1, 32768), (1, 131072), (4, 32768), (4, 131072), (16, 32768)]
    for (batch, keys), group in product(caches, (1, 4, 8)):
        yield Case(element, batch, 8 * group, 8, keys, 128, suite="decoding")
    for size in (64, 256):
        yield Case(element, 4, 32, 8, 32768, size, suite="decoding")
    for variant, size, length, direction in product(
        GPU_VARIANTS.values(), VARIANT_HEAD_SIZES, (4096, 16384), DIRECTIONS
    ):
        batch, count = 16384 // length, 2048 // size
        yield Case(element, batch, count, count, length, size, variant, direction, "variants")


def list_cpu_cases(element: str, threads: int) -> Iterator[Case]:
    """Each thread has a K/V head, since PyTorch's backward pass divides its work no further."""
    for size, length in product(HEAD_SIZES, (1024, 2048, 4096)):
        yield from in_every_mode(Case(element, 4096 // length, threads, threads, length, size))
    for length in (1024, 2048):
        yield from in_every_mode(Case(element, 1, 4 * threads, threads, length, 128))
    # With one K/V head, only splitting the keys gives each thread work.
    for batch, kv_heads, group in [(1, 1, 8), (1, threads, 1), (1, threads, 4), (4, 2, 4)]:
        yield Case(element, batch, group * kv_heads, kv_heads, 32768, 128, suite="decoding")
    if element == "f32":
        for direction, length in product(DIRECTIONS, (2048, 20480)):
            yield Case(element, 1, threads, threads, length, 64, FULL, direction, "scaling")
    for variant, size, direction in product(CPU_VARIANTS.values(), VARIANT_HEAD_SIZES, DIRECTIONS):
        yield Case(element, 1, 2 * threads, 2 * threads, 2048, size, variant, direction, "variants")


def select(cases: Sequence[Case], filters: Sequence[str]) -> list[Case]:
    """Keeps the cases whose name or suite has every word of some filter."""

    def matches(case: Case, words: str) -> bool:
        return set(words.replace(",", " ").split()) <= {*str(case).split(), case.suite}

    for words in filters:
        if not any(matches(case, words) for case in cases):
            raise BenchmarkError(f"no case has all of '{words}'; one case is '{cases[0]}'")
    return [case for case in cases if any(matches(case, words) for words in filters or [""])]
