"""A compiled function, called on whole tensors."""

from collections.abc import Hashable, Sequence
from typing import Any

from . import _native as native
from ._call import Call
from ._context import Statistics
from ._library import Entry, Library, TensorType
from ._repeat import Repeat, describe
from ._split import SplitArray

_MOST_REPEATS = 256


class Function:
    """A public function of a `Program`. All ranks of its mesh run as threads of this process."""

    def __init__(self, library: Library, entry: Entry) -> None:
        self._library, self._entry = library, entry
        self.name = entry.name
        self.arguments: tuple[TensorType, ...] = entry.types[: entry.argument_count]
        self.results: tuple[TensorType, ...] = entry.types[entry.argument_count :]
        self._statistics: list[native.Statistics] = []
        self._repeats: dict[Hashable, Repeat] = {}

    @property
    def statistics(self) -> list[Statistics]:
        """Each rank's figures for the latest call."""
        return list(map(Statistics.convert, self._statistics))

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(str, each)) for each in (self.arguments, self.results))
        return f"<attnc.Function @{self.name}({arguments}) -> ({results})>"

    def __call__(self, *arguments: Any, out: Any = None, join: bool = True) -> Any:
        """Returns the result, or a tuple if there is not exactly one, once it is ready.

        An argument is a NumPy array, a DLPack tensor or a `SplitArray`. `out` gives the results to
        write to, in the form in which they are returned; None among them is allocated. Without
        `join`, those that are allocated are `SplitArray`s. A result that shares its buffer with an
        argument is that argument.
        """
        key = describe(arguments) if out is None and join else None
        if repeat := self._repeats.get(key):
            results, self._statistics = repeat.run(arguments)
            return results[0] if len(results) == 1 else results
        if out is None:
            out = (None,) * len(self.results)
        elif not isinstance(out, tuple | list):
            out = (out,)
        if len(out) != len(self.results):
            raise TypeError(
                f"@{self.name} has {len(self.results)} results, but `out` has {len(out)}"
            )
        call = self._start(arguments)
        results = self._finish(call, out, join)
        if key is not None and (repeat := Repeat.of(call)):
            if len(self._repeats) >= _MOST_REPEATS:
                self._repeats.clear()
            self._repeats[key] = repeat
        return results[0] if len(results) == 1 else results

    def _start(self, arguments: Sequence[Any]) -> Call:
        return Call(self._library, self._entry, arguments)

    def _finish(self, call: Call, out: Sequence[Any] = (), join: bool = True) -> tuple[Any, ...]:
        results = tuple([call.add_result(each, join) for each in out or [None] * len(self.results)])
        self._statistics = call.run()
        return results

    def split(self, *arguments: Any) -> tuple[SplitArray, ...]:
        """Copies the arguments of a call to the ranks, for any number of calls to use.

        They serve every function that declares the same mesh, type and sharding.
        """
        return tuple(map(self._start(arguments).split, range(len(arguments))))
