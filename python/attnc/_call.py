"""One call of a function on whole tensors: checking, splitting and joining them."""

from collections.abc import Iterator, Sequence
from typing import Any

from ._library import Entry, Library, Part
from ._native import Statistics
from ._split import Layout, SplitArray, allocate_parts, scatter
from ._team import Layouts, find_team
from ._tensors import new_result, view_of
from ._view import View

Operand = View | SplitArray


class Call:
    """Tensors are numbered as in `Entry`."""

    def __init__(self, library: Library, entry: Entry, arguments: Sequence[Any]) -> None:
        if len(arguments) != entry.argument_count:
            raise TypeError(
                f"@{entry.name} takes {entry.argument_count} arguments, but got {len(arguments)}"
            )
        self.library, self.entry, self.arguments = library, entry, arguments
        self.operands = [self._accept(tensor, value) for tensor, value in enumerate(arguments)]
        # The caller's tensors that the call writes to.
        self._unchecked: set[int] = set()
        self.extents = entry.extents([operand.shape for operand in self.operands])
        on_devices = [each for t, each in enumerate(self.operands) if t != entry.documents]
        if entry.documents is not None:
            offsets = self.operands[entry.documents]
            values = offsets.join() if isinstance(offsets, SplitArray) else offsets.to_host()
            self.extents += tuple(values.tolist())
        # The GPU of the whole tensors, or None if they are on the host.
        self.gpu = next((each.gpu for each in on_devices if isinstance(each, View)), None)
        if self.gpu is not None and library.rank_count > 1:
            raise ValueError(
                f"tensors on a GPU cannot be split over {library.rank_count} ranks; pass host "
                "arrays, or use attnc.torch with a process for each rank"
            )
        self.team = find_team(library.rank_count, entry.runs_on_cpu, self.gpu)
        self.devices = self.team.devices
        for tensor, operand in enumerate(self.operands):
            if tensor != entry.documents:
                self._check_place(tensor, operand)

    def split(self, tensor: int, copy: bool = True) -> SplitArray:
        operand = self.operands[tensor]
        if isinstance(operand, SplitArray):
            return operand
        if operand.gpu is not None:
            raise ValueError(f"{self.entry.name_tensor(tensor)} is on a GPU; only the host's split")
        return self._scatter(tensor, operand, copy)

    def add_result(self, value: Any, join: bool) -> Any:
        """Takes `value` as the next result, or allocates one for None. Returns the result."""
        tensor = len(self.operands)
        name, dtype = self.entry.name_tensor(tensor), self.entry.types[tensor].dtype
        if (argument := self.entry.shared.get(tensor)) is not None:
            if value is not None and value is not self.arguments[argument]:
                raise ValueError(f"{name} is written in place, so its `out` is argument {argument}")
            self.operands.append(self.operands[argument])
            self._unchecked.add(argument)
            return self.arguments[argument]

        shape, is_new = self.entry.part(tensor, self.extents, 0).whole_shape, value is None
        if is_new:
            value = (
                new_result(self.arguments, shape, dtype, self.gpu) if join else self._new(tensor)
            )
        operand = self._accept(tensor, value)
        if operand.shape != shape:
            raise ValueError(f"{name} has the shape {shape}, but `out` has {operand.shape}")
        self._check_place(tensor, operand)
        self.operands.append(operand)
        if not is_new:
            self._unchecked.add(tensor)
        return value

    def run(self) -> list[Statistics]:
        entry = self.entry
        if self._unchecked:
            self._check_writes()
        written = {entry.shared.get(t, t) for t in range(entry.argument_count, len(entry.types))}
        placed: list[Sequence[View]] = []
        joins: list[tuple[SplitArray, View]] = []
        for tensor, operand in enumerate(self.operands):
            if tensor in entry.shared:
                placed.append(placed[entry.shared[tensor]])
            elif tensor == entry.documents:
                # Its buffer is not read.
                view = operand._views[0] if isinstance(operand, SplitArray) else operand
                placed.append([view] * len(self.devices))
            elif isinstance(operand, SplitArray):
                placed.append(operand._views)
            elif self.devices == (operand.gpu,):
                placed.append([operand])
            else:
                # Ranks that hold the same part must not write to the same memory.
                if tensor < entry.argument_count:
                    split = self._scatter(tensor, operand, copy=tensor in written)
                else:
                    split = self._new(tensor)
                placed.append(split._views)
                joins += [(split, operand)] * (tensor in written)
        by_rank = [views[rank] for rank in range(len(self.devices)) for views in placed]
        layouts = Layouts(self.extents, by_rank)
        statistics = self.team.call(entry, layouts, [view.address for view in by_rank])
        for split, whole in joins:
            split._join_into(whole.as_array())
        return statistics

    def _layout(self, tensor: int) -> Layout:
        return self.library.mesh, self.entry.types[tensor].sharding

    def _parts(self, tensor: int) -> list[Part]:
        return [self.entry.part(tensor, self.extents, rank) for rank in range(len(self.devices))]

    def _scatter(self, tensor: int, whole: View, copy: bool) -> SplitArray:
        parts = self._parts(tensor)
        views = scatter(whole.as_array(), parts, self.devices, copy)
        return SplitArray(self._layout(tensor), parts, views)

    def _new(self, tensor: int) -> SplitArray:
        parts = self._parts(tensor)
        views = allocate_parts(parts, self.entry.types[tensor].dtype, self.devices)
        return SplitArray(self._layout(tensor), parts, views)

    def _accept(self, tensor: int, value: Any) -> Operand:
        declared, name = self.entry.types[tensor], self.entry.name_tensor
        operand = value if isinstance(value, Operand) else view_of(value, name(tensor))
        if operand.dtype != declared.dtype:
            raise TypeError(f"{name(tensor)} must be {declared}, but holds {operand.dtype}")
        if operand.shape != declared.shape and (
            len(operand.shape) != len(declared.shape)
            or any(a not in (b, None) for a, b in zip(declared.shape, operand.shape, strict=True))
        ):
            raise ValueError(
                f"{name(tensor)} must be {declared}, but has the shape {operand.shape}"
            )
        return operand

    def _check_place(self, tensor: int, operand: Operand) -> None:
        name = self.entry.name_tensor
        if isinstance(operand, View):
            if operand.gpu != self.gpu:
                raise ValueError(f"{name(tensor)} is not on the same device as those before it")
        elif operand._layout != self._layout(tensor):
            wanted, found = (
                f"{s} on {dict(m)}" for m, s in (self._layout(tensor), operand._layout)
            )
            raise ValueError(f"{name(tensor)} must be split as {wanted}, but is split as {found}")
        elif operand._devices != self.devices:
            raise ValueError(f"{name(tensor)} was split for other devices")
        elif "balanced" in operand._layout[1] and operand._parts != self._parts(tensor):
            raise ValueError(f"{name(tensor)} was balanced for other documents")

    def _check_writes(self) -> None:
        name = self.entry.name_tensor
        for tensor in sorted(self._unchecked):
            if isinstance(view := self.operands[tensor], View) and not view.is_writable:
                raise ValueError(f"{name(tensor)} is written to, but is read-only")
        for pair in self._list_neighbours():
            written = [tensor for tensor in pair if tensor in self._unchecked]
            one, other = (self.operands[tensor] for tensor in pair)
            are_views = isinstance(one, View) and isinstance(other, View)
            if written and (one.overlaps(other) if are_views else one is other):  # type: ignore[union-attr, arg-type]
                tensor = max(written)
                raise ValueError(
                    f"{name(tensor)} is written to, but overlaps {name(sum(pair) - tensor)}"
                )

    def _list_neighbours(self) -> Iterator[tuple[int, int]]:
        """The pairs that might share memory. A model has too many tensors to try all."""
        spans = sorted(
            (*(each.bounds if isinstance(each, View) else (id(each), id(each) + 1)), tensor)
            for tensor, each in enumerate(self.operands)
            if tensor not in self.entry.shared
        )
        reaching: list[tuple[int, int]] = []
        for start, end, tensor in spans:
            reaching = [each for each in reaching if each[0] > start]
            yield from ((earlier, tensor) for _, earlier in reaching)
            reaching.append((end, tensor))
