"""A compiled function, called on whole tensors."""

from collections.abc import Sequence
from typing import Any

from ._call import Call
from ._context import Statistics
from ._library import Entry, Library, TensorType
from ._split import SplitArray


class Function:
    """A public function of a `Program`. All ranks of its mesh run as threads of this process.

    `statistics` holds each rank's figures for the latest call.
    """

    def __init__(self, library: Library, entry: Entry) -> None:
        self._library, self._entry = library, entry
        self.name = entry.name
        self.arguments: tuple[TensorType, ...] = entry.types[: entry.argument_count]
        self.results: tuple[TensorType, ...] = entry.types[entry.argument_count :]
        self.statistics: list[Statistics] = []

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
        if out is None:
            out = (None,) * len(self.results)
        elif not isinstance(out, tuple | list):
            out = (out,)
        if len(out) != len(self.results):
            raise TypeError(
                f"@{self.name} has {len(self.results)} results, but `out` has {len(out)}"
            )
        results = self._finish(self._start(arguments), out, join)
        return results[0] if len(results) == 1 else results

    def _start(self, arguments: Sequence[Any]) -> Call:
        return Call(self._library, self._entry, arguments)

    def _finish(self, call: Call, out: Sequence[Any] = (), join: bool = True) -> tuple[Any, ...]:
        results = tuple([call.add_result(each, join) for each in out or [None] * len(self.results)])
        self.statistics = call.run()
        return results

    def split(self, *arguments: Any) -> tuple[SplitArray, ...]:
        """Copies the arguments of a call to the ranks, for any number of calls to use.

        They serve every function that declares the same mesh, type and sharding.
        """
        return tuple(map(self._start(arguments).split, range(len(arguments))))
