"""Writes a case's program, and compiles it with attn-compile."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attnc._writer import TensorSpec, write_attention

from . import BenchmarkError
from .cases import DTYPE_NAMES, Case


def list_dynamic_dimensions(case: Case, tensor: str) -> tuple[int, ...]:
    """Like the peers, a library serves every batch size and length. Only one query is static."""
    shape = case.shape_of(tensor)
    if tensor in ("allow", "bias"):
        return tuple(index for index in (0, 2, 3) if shape[index] > 1)
    if len(shape) < 3:
        # A value for each position, or one for each head.
        return (0, 1) if len(shape) == 2 else ()
    return (0,) if shape[2] == 1 else (0, 2)


def list_extents(case: Case) -> list[int]:
    return [
        case.shape_of(tensor)[index]
        for tensor in case.arguments
        for index in list_dynamic_dimensions(case, tensor)
    ]


def write_program(case: Case) -> str:
    def describe(tensor: str) -> TensorSpec:
        shape = case.shape_of(tensor)
        dynamic = list_dynamic_dimensions(case, tensor)
        extents = [None if index in dynamic else size for index, size in enumerate(shape)]
        return TensorSpec(extents, DTYPE_NAMES[case.element_of(tensor)])

    tensors = {name: describe(name) for name in (*case.arguments, "out", "lse")}
    deterministic = case.deterministic and case.direction == "backward"
    return write_attention(
        tensors=tensors,
        arguments=case.arguments,
        results=case.results,
        attributes=case.variant.attributes._replace(deterministic=deterministic),
        captures=case.variant.captures,
        regions=case.variant.region.format_map(tensors),
    )


@dataclass(frozen=True)
class Job:
    program: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Compiler:
    build: Path
    target: str
    # The libraries go here.
    folder: Path

    def compile(self, job: Job, output: str = "libcase.so") -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "case.mlir").write_text(job.program)
        command = [str(self.build / "bin/attn-compile"), "case.mlir", f"--target={self.target}"]
        done = subprocess.run(
            [*command, *job.flags, "-o", output], cwd=folder, capture_output=True, text=True
        )
        if done.returncode != 0:
            lines = done.stderr.splitlines()
            cause = next((line for line in lines if "error" in line), done.stderr.strip())
            raise BenchmarkError(f"attn-compile ended with status {done.returncode}: {cause}")
        return folder / output

    def explain(self, program: str) -> Any:
        return json.loads(self.compile(Job(program, ("--explain=json",)), "case.json").read_text())

    def compile_all(self, jobs: Sequence[Job]) -> dict[Job, Path | BenchmarkError]:
        """Uses every core, so nothing may be timed meanwhile."""

        def attempt(job: Job) -> Path | BenchmarkError:
            try:
                return self.compile(job)
            except BenchmarkError as error:
                return error

        distinct = list(dict.fromkeys(jobs))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return dict(zip(distinct, pool.map(attempt, distinct), strict=True))
