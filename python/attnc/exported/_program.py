"""What the programs of all frameworks share."""

import abc
import functools
from collections.abc import Mapping
from typing import Any, Literal

from .._context import Statistics
from .._program import Program


class ExportedProgram(abc.ABC):
    """It is called like what it was exported from. All ranks run as threads of this process."""

    def __init__(self, program: Program) -> None:
        self._program, self._function = program, program.functions["main"]
        self.mesh: Mapping[str, int] = program.mesh

    @abc.abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    @functools.cached_property
    def source(self) -> str:
        """The text of the program after raising, on whole tensors."""
        return self._program.source

    @property
    def statistics(self) -> list[Statistics]:
        """Each rank's figures for the latest call."""
        return self._function.statistics

    def explain(self, format: Literal["text", "json", "html"] = "text") -> str:
        """Returns the report on what is parallel and what is sent."""
        return self._program.explain(format)
