"""The `profile` command: what the calls of real models cost, by count and by model."""

import functools
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import BenchmarkError
from .cases import DTYPE_NAMES, Case, select
from .compiler import Compiler, Job, write_program
from .models import list_model_cases
from .tables import format_table

# The tensors whose values decide which tiles a kernel visits.
STEERING_ELEMENTS = ("i1", "i32")
HEADER = ("Case", "Launches", "SMs busy*", "Products / needed", "MiB", "Time, us*")


@dataclass(frozen=True)
class Profile:
    case: Case
    # The device's entry in the simulator's JSON.
    counts: dict[str, Any]

    @property
    def cells(self) -> list[str]:
        counts = self.counts
        return [
            str(self.case),
            str(counts["launches"]),
            f"{counts['modelled_busy']:.0%}",
            # A decoding case's work is its bytes.
            "" if self.case.decodes else f"{counts['tensor_flops'] / self.case.work:.2f}",
            f"{(counts['bytes_read'] + counts['bytes_written']) / 2**20:.1f}",
            f"{counts['modelled_seconds'] * 1e6:.1f}",
        ]


def pass_arguments(case: Case, folder: Path) -> Iterator[str]:
    steering = [name for name in case.arguments if case.element_of(name) in STEERING_ELEMENTS]
    values = case.variant.fill_operands(case.batch, case.heads, case.keys) if steering else {}
    for name in case.arguments:
        if name in steering:
            file = folder / f"{name}.npy"
            np.save(file, np.asarray(values[name], DTYPE_NAMES[case.element_of(name)]))
            yield f"--input={file}"
        else:
            yield f"--shape={'x'.join(map(str, case.shape_of(name))) or 'static'}"


def profile(compiler: Compiler, case: Case, library: Path) -> Profile:
    tools = compiler.build / "bin"
    with tempfile.TemporaryDirectory(dir=compiler.folder) as folder:
        report = Path(folder, "profile.json")
        chip = compiler.target.removesuffix("a")
        simulator = [str(tools / "attn-gpu-sim"), f"--arch={chip}", f"--profile={report}", "--"]
        call = [str(tools / "attn-run"), str(library), *pass_arguments(case, Path(folder))]
        done = subprocess.run([*simulator, *call], capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchmarkError(f"cannot profile {case}: {done.stderr.strip()}")
        return Profile(case, json.loads(report.read_text())["devices"][0])


def profile_all(compiler: Compiler, cases: Sequence[Case]) -> list[Profile]:
    if not re.fullmatch(r"sm_\d+a?", compiler.target):
        raise BenchmarkError(f"'{compiler.target}' is no architecture such as sm_90a")
    compile_once = functools.cache(compiler.compile)
    return [profile(compiler, case, compile_once(Job(write_program(case)))) for case in cases]


def run(compiler: Compiler, only: Sequence[str], output: Path | None) -> None:
    cases = select([case for case in list_model_cases("bf16") if not case.eager], only)
    profiles = profile_all(compiler, cases)
    print(format_table(HEADER, [each.cells for each in profiles]))
    print(f"\n* Modelled for {compiler.target} at the rates of an H100, and not measured.")
    if output:
        output.write_text(json.dumps({str(each.case): each.counts for each in profiles}))
