"""Compiling and loading programs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._compiler import Source
from ._context import gpus
from ._errors import Error
from ._function import Function
from ._library import Library


class Program:
    """A compiled library. `compile` and `load` make one, and calling it calls `@main`."""

    def __init__(self, library: Library, source: Source | None, target: str = "") -> None:
        self._source, self._target = source, target
        self.path: Path = library.path
        self.mesh: Mapping[str, int] = dict(library.mesh)
        self.functions: Mapping[str, Function] = {
            name: Function(library, entry) for name, entry in library.entries.items()
        }

    def __repr__(self) -> str:
        return f"<attnc.Program with the functions {list(self.functions)} on {self.mesh}>"

    def __call__(self, *arguments: Any, out: Any = None, join: bool = True) -> Any:
        """Calls `@main`, or else the only function. See `Function`."""
        names = ["main"] if "main" in self.functions else list(self.functions)
        if len(names) != 1:
            raise TypeError(f"there is no @main; call one of `functions`, which are {names}")
        return self.functions[names[0]](*arguments, out=out, join=join)

    @property
    def source(self) -> str:
        """The text of the program after raising, on whole tensors."""
        return self._require_source().show_raised()

    def explain(self, format: Literal["text", "json", "html"] = "text") -> str:
        """Returns the report on what is parallel and what is sent."""
        return self._require_source().explain(format, self._target)

    def _require_source(self) -> Source:
        if self._source is None:
            raise Error(f"{self.path} was loaded without its IR")
        return self._source


def compile(
    source: str | bytes | os.PathLike[str],
    *,
    target: str | Sequence[str] | None = None,
    mesh: Mapping[str, int] | None = None,
    shardings: Mapping[str, str] | None = None,
) -> Program:
    """Compiles IR, unless the cache on disk has the library. Raises `CompileError`.

    `source` is text, bytecode or a path. A string is a path if it is one line that ends in `.mlir`
    or `.mlirbc`. The keywords are attn-compile's `--target`, `--mesh` and `--shard`, as in
    `mesh={"tp": 2}, shardings={"arg0": "[{}, {tp}]"}`. The default targets are this processor and
    the GPUs that are present.
    """
    annotations = [f"--shard={names}={splits}" for names, splits in (shardings or {}).items()]
    if mesh:
        annotations.append("--mesh=" + ",".join(f"{axis}={size}" for axis, size in mesh.items()))
    if isinstance(source, str):
        is_path = "\n" not in source and source.endswith((".mlir", ".mlirbc"))
        source = Path(source) if is_path else source.encode()
    if isinstance(source, bytes):
        read = Source(source, annotations=tuple(annotations))
    else:
        read = Source(Path(source).read_bytes(), Path(source), tuple(annotations))

    if target is None:
        target = "cpu,cuda" if gpus() else "cpu"
    targets = target if isinstance(target, str) else ",".join(target)
    return Program(Library(read.compile(targets)), read, targets)


def load(path: str | os.PathLike[str]) -> Program:
    """Loads a library that attn-compile or `compile` wrote. It does not need the compiler."""
    return Program(Library(Path(path).resolve(strict=True)), None)
