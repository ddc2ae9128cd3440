"""Records what a score or mask function does, by calling it on stand-ins for its scalars.

That happens in every call, so it sees what the function closes over at that time. torch.compile
traces this file too, which is why all that can wait is left to `_regions`.
"""

import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode

from .._signature import lse_dtype
from ._functions import FUNCTIONS
from ._regions import Node, NodeError, Nodes, find_dtype

# The functions of Python's operators, where their names differ.
_OPERATORS = {
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    **{"invert": "bitwise_not", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
    **{"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "pos": "positive"},
}
# What a stand-in is made of. Nothing reads it.
_BLANK = torch.zeros((), device="cpu")
_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (__file__, torch.__file__))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _locate_user() -> str:
    if torch.compiler.is_compiling():
        # torch.compile says itself where it was.
        return ""
    frames = traceback.extract_stack()
    frame = next(each for each in reversed(frames) if not each.filename.startswith(_LIBRARIES))
    return f"{frame.filename}:{frame.lineno}: "


def refuse(message: str, kind: type[Exception] = NotImplementedError) -> NoReturn:
    raise kind(f"{_locate_user()}{message}")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _find_dtype(nodes: Nodes, number: int) -> torch.dtype:
    try:
        return find_dtype(nodes, number)
    except NodeError:
        # The call reports it, at its own line.
        return torch.float32


class Trace:
    """`extents` are those of b, h, i and j. The node `faulty` raises the error `fault`."""

    def __init__(
        self, q: Tensor, extents: Sequence[int], faulty: int = -1, fault: str = ""
    ) -> None:
        self.device, self.extents, self.faulty, self.fault = q.device, extents, faulty, fault
        self.nodes: list[Node] = []
        self.captures: list[Tensor] = []
        self.nodes.append(("score", lse_dtype(q.dtype), ()))
        self.nodes += [("position", dim, ()) for dim in range(4)]

    def stand_in(self, node: int, part: Any = None) -> "Scalar":
        scalar: Any = Tensor._make_subclass(Scalar, _BLANK)
        scalar.owner, scalar.node, scalar.part = self, node, part
        return scalar  # type: ignore[no-any-return]

    def list_arguments(self) -> list["Scalar"]:
        """Returns the score, b, h, i and j anew, since a function may change them in place."""
        return [self.stand_in(node) for node in range(5)]

    def add(self, kind: str, detail: Any, operands: Sequence[int | None] = ()) -> "Scalar":
        if len(self.nodes) == self.faulty:
            refuse(self.fault, RuntimeError)
        self.nodes.append((kind, detail, tuple(operands)))
        return self.stand_in(len(self.nodes) - 1)

    def take(self, value: Any) -> int:
        """Returns the node of an operand."""
        if isinstance(value, Scalar):
            if value.owner is not self:
                refuse("this scalar was kept from an earlier call")
            if value.part is not None:
                refuse("a tensor must be indexed down to a scalar, but a dimension is left")
            return value.node
        if isinstance(value, Tensor):
            if value.numel() != 1:
                refuse(
                    f"a tensor of the shape {tuple(value.shape)} must be indexed down to a scalar"
                )
            return self.read(value, [0] * value.dim()).node
        if isinstance(value, np.generic | np.ndarray):
            is_number = value.ndim == 0 and not torch.compiler.is_compiling()
            return self.take(value.item() if is_number else torch.as_tensor(value))
        if isinstance(value, bool | int | float):
            if has_static_value(value):
                return self.add("number", repr(value)).node
            dtype = torch.int64 if isinstance(value, int) else torch.float64
            return self.add(
                "read", (self.capture(torch.full((), value, dtype=dtype)), dtype, True)
            ).node
        if isinstance(value, torch.SymInt):
            return self.take(torch.as_tensor(value))
        if not (
            value is None or isinstance(value, str | torch.dtype | torch.device | tuple | list)
        ):
            refuse(f"a {type(value).__name__} cannot be an operand; use a tensor or a number")
        return self.add("setting", tuple(value) if isinstance(value, list) else value).node

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> "Scalar":
        if name not in FUNCTIONS:
            refuse(f"{name} is not among the pointwise functions that attention can run")
        operands = [self.take(value) for value in (*arguments, *keywords.values())]
        return self.add(name, tuple(keywords), operands)

    def capture(self, tensor: Tensor) -> int:
        for number, known in enumerate(self.captures):
            if known is tensor:
                return number
        self.captures.append(tensor)
        return len(self.captures) - 1

    def read(self, tensor: Tensor, indices: Sequence[Any], is_inside: bool = False) -> "Scalar":
        operands: list[int | None] = []
        for dim, index in enumerate(indices):
            extent, needs_check = tensor.size(dim), not is_inside
            if isinstance(index, int):
                if not -extent <= index < extent:
                    refuse(f"the index {index} is outside a dimension of {extent}", IndexError)
                index, needs_check = index + extent if index < 0 else index, False
            node = self.take(index)
            kind, position, _ = self.nodes[node]
            if kind == "position":
                if extent < self.extents[position]:
                    last = self.extents[position] - 1
                    refuse(f"the index {last} is outside a dimension of {extent}", IndexError)
                needs_check = False
            operands += [node, self.take(extent) if needs_check else None]
        return self.add("read", (self.capture(tensor), tensor.dtype, False), operands)


def _index(trace: Trace, tensor: Tensor, earlier: Sequence[Any], key: Any) -> "Scalar":
    """`earlier` has None for each dimension that is left to index."""
    given, indices = list(key) if isinstance(key, tuple) else [key], list(earlier)
    free = [dim for dim, index in enumerate(indices) if index is None]
    if given and given[0] is ...:
        given = [slice(None)] * (len(free) - len(given) + 1) + given[1:]
    if len(given) > len(free):
        refuse(f"there are {len(given)} indices for {len(free)} dimensions", IndexError)
    for dim, index in zip(free, given, strict=False):
        if isinstance(index, slice) and (index.start, index.stop, index.step) == (None,) * 3:
            continue
        if index is None or index is ... or isinstance(index, slice | bool):
            refuse(f"{index} cannot be an index here; apply it outside the function")
        indices[dim] = index
    if all(index is not None for index in indices):
        return trace.read(tensor, indices)
    return trace.stand_in(-1, (tensor, indices))


def _name_function(name: str) -> tuple[str, str]:
    """Returns its name in `FUNCTIONS`, and "r" if it is reflected or "i" if it is in place."""
    if not name.startswith("__"):
        return (name[:-1], "i") if name.endswith("_") else (name, "")
    name = name[2:-2]
    for form in "", "r", "i":
        plain = _OPERATORS.get(name.removeprefix(form), name.removeprefix(form))
        if plain in FUNCTIONS:
            return plain, form
    return name, ""


class Scalar(Tensor):
    """Stands for a tensor without dimensions, or for one that is only partly indexed."""

    owner: Trace
    node: int
    # The latter's tensor and indices.
    part: tuple[Tensor, list[Any]] | None

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self.owner.device

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        if self.part is not None:
            return self.part[0].dtype
        dtype: torch.dtype = _find_dtype(tuple(self.owner.nodes), self.node)
        return dtype

    def __iter__(self) -> Iterator[Any]:
        if self.part is None:
            refuse("a scalar cannot be unpacked", TypeError)
        tensor, indices = self.part
        dim = [index is None for index in indices].index(True)
        return iter([_index(self.owner, tensor, indices, n) for n in range(tensor.size(dim))])

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return "<a scalar of a pair>"

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return _record_call(function, args, kwargs or {})


class Recording(TorchFunctionMode):
    """Takes calls on stand-ins before a default device's mode, which torch.compile trips over."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if _find_scalars(args, kwargs or {}):
            return _record_call(function, args, kwargs or {})
        return function(*args, **(kwargs or {}))


def _find_scalars(args: Sequence[Any], keywords: dict[str, Any]) -> list[Scalar]:
    last = args[-1] if args and isinstance(args[-1], tuple | list) else ()
    return [value for value in (*args, *keywords.values(), *last) if isinstance(value, Scalar)]


def _record_call(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name, scalars = function.__name__, _find_scalars(args, keywords)
    if not scalars or not args:
        refuse(f"{name} needs its first operand by position, and no lists")
    trace, first = scalars[0].owner, args[0]
    if name in ("__getitem__", "getitem"):
        if not isinstance(first, Scalar):
            return _index(trace, first, [None] * first.dim(), args[1])
        tensor, earlier = first.part or (_BLANK, [])
        return _index(trace, tensor, earlier, args[1])
    if name in ("__get__", "dim", "size", "numel") and first.part is None:
        fact = function(_BLANK, *args[1:], **keywords)
        if isinstance(fact, Tensor):
            refuse("attributes such as data and T are not supported")
        return fact
    if name == "__bool__":
        refuse("Python cannot decide on a pair; use &, |, ~, torch.where or torch.maximum")
    if name in ("__index__", "__int__", "__float__", "item", "__array__"):
        refuse("a pair's value is no Python number; use PyTorch's functions and tensors")

    name, form = _name_function(name)
    swaps = form == "r" or (name == "where" and function is not torch.where)
    result = trace.call(name, (args[1], first, *args[2:]) if swaps else args, keywords)
    if form != "i":
        return result
    if not isinstance(first, Scalar):
        refuse(f"{name}_ cannot write into a tensor here")
    first.node = trace.call("type_as", (result, first), {}).node
    return first
