"""Repeats a call on NumPy arrays without its checks, which take longer than a short attention."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ._call import Call
from ._native import Statistics
from ._team import Layouts, find_team
from ._view import View


def describe(arguments: Sequence[Any]) -> Hashable | None:
    """All that the checks see of them, or None unless they are NumPy's own arrays."""
    key = tuple([(x.dtype, x.shape, x.strides) for x in arguments if type(x) is np.ndarray])
    return key if len(key) == len(arguments) else None


class Repeat:
    """Is made of a call that has succeeded, and whose results were allocated for it."""

    def __init__(self, call: Call, views: Sequence[View]) -> None:
        self._entry, self._layouts = call.entry, Layouts(call.extents, views)
        self._results = [(each.shape, each.dtype) for each in views[call.entry.argument_count :]]

    @staticmethod
    def of(call: Call) -> "Repeat | None":
        """Returns None if a tensor was copied or written in place, or was read by Python."""
        views = [each for each in call.operands if isinstance(each, View)]
        is_direct = all(view.owner is x for view, x in zip(views, call.arguments, strict=False))
        is_plain = not call.entry.shared and call.entry.documents is None
        return Repeat(call, views) if is_direct and is_plain and call.devices == (None,) else None

    def run(self, arguments: Sequence[Any]) -> tuple[tuple[Any, ...], list[Statistics]]:
        results = tuple([np.empty(shape, dtype) for shape, dtype in self._results])
        addresses = [x.ctypes.data for x in (*arguments, *results)]
        # A forked child has a team of its own.
        team = find_team(1, on_cpu=True, gpu=None)
        return results, team.call(self._entry, self._layouts, addresses)
