"""Compiles Triton kernels to PTX, makes their inputs, and runs them in the simulator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import triton
from sim_cuda import TensorMap, run_kernel
from sim_harness import Run, simulate
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

PTX_TYPES = {"fp16": "f16", "bf16": "bf16"}
EPSILONS = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23, "fp64": 2.0**-52}
EPSILONS["fp8e4nv"] = 2.0**-3


def numpy_type(name: str) -> np.dtype:
    return np.dtype(f"{name[0]}{int(name.lstrip('fpiu')) // 8}")


def encode(values: np.ndarray, name: str) -> np.ndarray:
    if name == "fp8e4nv":
        return values.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    if name != "bf16":
        return values.astype(numpy_type(name))
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(stored: np.ndarray, name: str) -> np.ndarray:
    if name == "fp8e4nv":
        stored = stored.view(ml_dtypes.float8_e4m3fn)
    if name == "bf16":
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float64) if name in EPSILONS else stored


def draw(name: str, *shape: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if name in EPSILONS:
        return encode(random.standard_normal(shape), name)
    # Values of every magnitude, and no zero, so that they can divide.
    dtype = numpy_type(name)
    values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values >>= random.integers(0, 8 * dtype.itemsize - 2, shape, dtype)
    return np.where(values == 0, dtype.type(3), values)


@dataclass
class Compiled:
    ptx: str
    metadata: Any
    arch: int
    types: list[Any]

    def assert_uses(self, *opcodes: str) -> None:
        used = set(re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.:]*)", self.ptx, re.MULTILINE))
        assert set(opcodes) - used == set()

    def expand(self, arguments: tuple[Any, ...]) -> Iterator[Any]:
        """Passes an array for a tensor descriptor as Triton's launcher does."""
        layouts = iter(self.metadata.tensordesc_meta or ())
        for argument, name in zip(arguments, self.types, strict=True):
            if isinstance(name, tuple):
                yield from map(np.int32, argument)
            elif name.startswith("tensordesc"):
                layout = next(layouts)
                yield TensorMap(argument, layout["block_size"], layout["swizzle"])
                yield from map(np.int32, argument.shape)
                yield from (np.int64(stride // argument.itemsize) for stride in argument.strides)
            else:
                yield argument

    def run(self, grid: tuple[int, ...], *arguments: Any, seed: int = 0) -> Run:
        unused_scratch_pointers = [np.uint64(0)] * 2
        return simulate(
            run_kernel,
            self.ptx,
            self.metadata.name,
            [*self.expand(arguments), *unused_scratch_pointers],
            grid,
            32 * self.metadata.num_warps,
            self.metadata.shared,
            options=[f"--arch=sm_{self.arch}", f"--seed={seed}"],
        )


def build(
    kernel: Any, types: list[Any], arch: int = 80, unaligned: str = "", **constants: Any
) -> Compiled:
    """Triton pipelines only aligned loads, so arguments are multiples of 16 unless named."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {
        (index,): [["tt.divisibility", 16]]
        for index, name in enumerate(kernel.arg_names[: len(types)])
        if name not in unaligned.split() and isinstance(types[index], str)
    }
    source = GluonASTSource if kernel.is_gluon() else ASTSource
    compiled = triton.compile(
        source(kernel, signature, constants, hints), target=GPUTarget("cuda", arch, 32)
    )
    return Compiled(compiled.asm["ptx"], compiled.metadata, arch, types)
