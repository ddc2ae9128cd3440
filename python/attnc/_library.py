"""Compiled libraries, and what they say about their functions."""

import functools
import tempfile
from ctypes import byref, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)
import numpy as np
from numpy.typing import NDArray

from . import _native as native
from ._errors import Error

Shape = tuple[int, ...]


@functools.cache
def _list_elements() -> dict[str, str]:
    """Maps NumPy's name of each attn_element_type to that in the IR, in their order."""
    names: dict[str, str] = {}
    info = native.ElementInfo()
    while native.runtime().attn_element_describe(c_int64(len(names)), byref(info)) == 0:
        names[info.numpy_name.decode()] = info.name.decode()
    return names


def element_name(dtype: str) -> str:
    """Returns what the IR calls the type that NumPy calls `dtype`."""
    return _list_elements()[dtype]


@dataclass(frozen=True)
class TensorType:
    """An argument or a result. None is a dynamic extent, and `sharding` is spelled as in the IR."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    sharding: str

    def __str__(self) -> str:
        extents = ("?" if extent is None else str(extent) for extent in self.shape)
        return f"{self.dtype.name}[{', '.join(extents)}]"


class Run(NamedTuple):
    """attn_index_set: evenly spaced blocks of positions."""

    start: int
    block: int
    stride: int
    size: int

    def to_array(self) -> NDArray[np.int64]:
        blocks, offsets = np.divmod(np.arange(self.size, dtype=np.int64), self.block)
        return np.asarray(self.start + blocks * self.stride + offsets, np.int64)


class Positions(NamedTuple):
    """What a rank holds of one dimension."""

    runs: tuple[Run, ...]

    def to_array(self) -> NDArray[np.int64]:
        return np.concatenate([np.empty(0, np.int64), *(run.to_array() for run in self.runs)])

    def to_slice(self) -> slice | None:
        """Returns None unless they are consecutive."""
        start, block, stride, size = self.runs[0] if self.runs else Run(0, 1, 1, 0)
        is_consecutive = len(self.runs) <= 1 and (block == stride or size <= block)
        return slice(start, start + size) if is_consecutive else None


@dataclass(frozen=True)
class Part:
    """What a rank holds of a tensor."""

    whole_shape: Shape
    shape: Shape
    positions: tuple[Positions, ...]
    is_empty: bool

    @functools.cached_property
    def index(self) -> tuple[Any, ...]:
        """Selects the part from a NumPy array of the whole: as a view, if it is one block."""
        slices = [each.to_slice() for each in self.positions]
        if None not in slices:
            return (*slices, ...)
        return np.ix_(*(each.to_array() for each in self.positions))


class Entry:
    """A function of a library. Its tensors count through the arguments, then the results."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        info = native.ask(native.FunctionInfo, "attn_function_describe", handle)
        self.name: str = info.name.decode(errors="replace")
        self.argument_count: int = info.argument_count
        # The argument whose elements follow the extents, since the host needs them.
        self.documents: int | None = (
            None if info.documents_argument < 0 else info.documents_argument
        )
        self.runs_on_cpu = bool(info.device_kinds & 1 << native.CPU)
        tensors = [
            native.ask(native.TensorInfo, "attn_function_tensor", handle, c_int64(tensor))
            for tensor in range(info.argument_count + info.result_count)
        ]
        self.types = tuple(map(_read_type, tensors))
        # For each result that is written in place, the argument whose buffer it has.
        self.shared: dict[int, int] = {
            tensor: tensors[tensor].shared_argument
            for tensor in range(self.argument_count, len(tensors))
            if tensors[tensor].shared_argument >= 0
        }
        self._dynamic = [
            (argument, dim)
            for argument, declared in enumerate(self.types[: self.argument_count])
            for dim, extent in enumerate(declared.shape)
            if extent is None
        ]
        self.part = functools.lru_cache(maxsize=1 << 14)(self._ask_part)

    def extents(self, whole_shapes: list[Shape]) -> Shape:
        return tuple([whole_shapes[argument][dim] for argument, dim in self._dynamic])

    def name_tensor(self, tensor: int) -> str:
        result = tensor - self.argument_count
        return f"{f'argument {tensor}' if result < 0 else f'result {result}'} of @{self.name}"

    def _ask_part(self, tensor: int, extents: Shape, rank: int) -> Part:
        query = c_int64(tensor), (c_int64 * len(extents))(*extents), c_int64(rank)
        info = native.ask(native.PartInfo, "attn_function_part", self.handle, *query)
        dims = len(self.types[tensor].shape)
        positions = (
            Positions(tuple(Run(r.start, r.block, r.stride, r.count) for r in runs if r.count))
            for runs in info.runs[:dims]
        )
        shapes = tuple(info.whole_shape[:dims]), tuple(info.local_shape[:dims])
        return Part(*shapes, tuple(positions), info.bytes == 0)


def _read_type(info: native.TensorInfo) -> TensorType:
    shape = (None if each == native.DYNAMIC else each for each in info.shape[: info.dim_count])
    sharding = info.sharding.decode(errors="replace")
    return TensorType(tuple(shape), np.dtype(list(_list_elements())[info.element_type]), sharding)


class Library:
    """Stays loaded, since a GPU may have work of it queued at any time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        program = c_void_p(native.runtime().attn_library_program(_open(path)))
        info = native.ask(native.ProgramInfo, "attn_program_describe", program)
        self.rank_count: int = info.rank_count
        self.mesh = tuple(_read_axis(program, axis) for axis in range(info.axis_count))
        entries = (
            Entry(native.ask(c_void_p, "attn_program_function", program, c_int64(index)))
            for index in range(info.function_count)
        )
        self.entries = {entry.name: entry for entry in entries}


def _open(path: Path) -> c_void_p:
    # Under a name that it has seen, the loader would return the old file of that name.
    with tempfile.TemporaryDirectory(prefix="attnc-") as folder:
        link = Path(folder, "library.so")
        link.symlink_to(path)
        try:
            handle: c_void_p = native.ask(c_void_p, "attn_library_open", bytes(link))
        except Error as error:
            raise Error(str(error).replace(str(link), str(path))) from None
    return handle


def _read_axis(program: c_void_p, axis: int) -> tuple[str, int]:
    name = c_char_p()
    size = native.ask(c_int64, "attn_program_axis", program, c_int64(axis), byref(name))
    return (name.value or b"").decode(errors="replace"), size.value
