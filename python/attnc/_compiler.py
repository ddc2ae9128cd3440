"""Runs attn-compile as a subprocess, which keeps a second LLVM out of this one."""

import functools
import hashlib
import logging
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import _cache
from ._context import BLACKWELL, Gpu, gpus
from ._errors import CompileError, Error, reword
from ._paths import NVIDIA_FILES, prefix, tool_environment

_COMPILER = "bin/attn-compile"


@functools.cache
def _identify_compiler() -> str:
    """A packed compiler records its digest, so that the cache serves where it cannot run."""
    recorded = prefix() / "lib/compiler.sha256"
    try:
        return hashlib.sha256(
            (recorded if recorded.exists() else prefix() / _COMPILER).read_bytes()
        ).hexdigest()
    except OSError as error:
        raise Error(f"cannot read attnc's compiler: {error}") from None


def _identify_file(name: str) -> object:
    path = Path(name).resolve()
    return (str(path), path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else name


@functools.cache
def _processor_features() -> list[str]:
    found = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return sorted(found[1].split()) if found else []


@functools.cache
def _mention_blackwell() -> None:
    logging.getLogger("attnc").warning(
        "attnc has kernels for this GPU's own tensor cores, which have only been simulated. To use "
        "them, run `python -m attnc check`, and then set ATTN_BLACKWELL=1. With 0, this note ends."
    )


def _identify_chip(gpu: Gpu) -> str:
    choice = os.environ.get("ATTN_BLACKWELL") if gpu.capability in BLACKWELL else "0"
    if choice is None:
        _mention_blackwell()
    return f"{gpu.capability}{'a' * (choice == '1')}"


def _identify_target(target: str) -> object:
    """Nodes that share a cache may differ in what `cpu` and `cuda` stand for."""
    if target.startswith("cpu"):
        return os.uname().machine, _processor_features() if target == "cpu" else None
    chips = sorted(set(map(_identify_chip, gpus()))) if target == "cuda" else None
    overrides = [_identify_file(os.environ[name]) for name in NVIDIA_FILES if name in os.environ]
    return os.uname().machine, chips, overrides


@dataclass(frozen=True)
class Source:
    """A program as the compiler reads it: text in any of its encodings, or bytecode."""

    content: bytes
    # What diagnostics call it.
    path: Path = Path("program.mlir")
    annotations: tuple[str, ...] = ()
    # What the log calls it, if not by its name.
    title: str = ""

    def compile(self, target: str) -> Path:
        machine = [_identify_target(name) for name in target.split(",")]
        return self._fetch((f"--target={target}",), ".so", machine)

    def explain(self, format: str, target: str) -> str:
        request = f"--explain={format}", f"--target={target}"
        return _cache.read(self._fetch(request, ".report", None)).decode()

    def show_raised(self) -> str:
        return _cache.read(self._fetch(("--emit=mlir",), ".mlir", None)).decode()

    def _fetch(self, request: tuple[str, ...], suffix: str, machine: object) -> Path:
        digest = hashlib.sha256(self.content).hexdigest()
        key = _identify_compiler(), digest, self.path.name, self.annotations, request, machine
        title = f"{self.title or ascii(self.path.name)} with {ascii(' '.join(request))[1:-1]}"
        return _cache.fetch(key, suffix, title, lambda: self._run(request))

    def _run(self, request: tuple[str, ...]) -> bytes:
        # The compiler reads a copy, since the file may have changed after its digest was taken.
        with tempfile.TemporaryDirectory(prefix="attnc-") as folder:
            output, sources = Path(folder, "libprogram.so"), Path(folder, "sources")
            sources.mkdir()
            (sources / self.path.name).write_bytes(self.content)
            copy = f"./{self.path.name}"
            try:
                done = subprocess.run(
                    [prefix() / _COMPILER, copy, *request, *self.annotations, "-o", output],
                    cwd=sources,
                    env=tool_environment(),
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                )
            except OSError as error:
                raise Error(f"cannot run attnc's compiler: {error}") from None
            if done.returncode == 0:
                return output.read_bytes()
        message = done.stderr.decode(errors="replace").strip().replace(f"{copy}:", f"{self.path}:")
        if done.returncode == 1:
            raise CompileError(reword(message))
        raise Error(f"attn-compile ended with status {done.returncode}: {message}")
