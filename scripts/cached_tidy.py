"""Runs clang-tidy on the sources of a finished Ninja build, except those known to pass.

A pass is remembered under a hash of the tool, its settings, the compile command and every file
that the compiler read. The hash leaves out where the checkout is, so clones share the cache.

Most of clang-tidy's time goes into the headers, so the files of a folder are first checked as one.
If that fails, for a finding or because two files use one name, its halves are checked in turn.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    inputs: list[Path]

    def flags(self) -> list[str]:
        """clang-tidy would load all of a precompiled header, which takes longer than parsing."""
        command = re.sub(r"-Xclang -include(-pch)? -Xclang \S+", "", self.command)
        words = shlex.split(command)
        return words[1 : words.index("-o")]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def read_inputs(build: Path) -> dict[str, list[Path]]:
    """Maps each object file to what it was compiled from, by Ninja's log."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        title, *paths = record.splitlines()
        # A precompiled header holds absolute paths, and its sources are listed anyway.
        inputs[title.partition(":")[0]] = [
            build / path.strip() for path in paths if not path.endswith(".pch")
        ]
    return inputs


def read_units(build: Path) -> list[Unit]:
    inputs = read_inputs(build)
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, command = Path(entry["file"]), entry["command"]
        if not source.is_relative_to(build):
            words = command.split()
            units[source] = Unit(source, command, inputs[words[words.index("-o") + 1]])
    return list(units.values())


@functools.cache
def hash_file(path: Path, build: Path) -> str:
    return hash_text(path.read_text(errors="surrogateescape"), build)


def hash_text(text: str, build: Path) -> str:
    portable = text.replace(str(build), "<build>").replace(str(ROOT), "<root>")
    return hashlib.sha256(portable.encode(errors="surrogateescape")).hexdigest()


def list_configurations(unit: Unit) -> list[Path]:
    return [folder / ".clang-tidy" for folder in unit.source.parents]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang_tidy")
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    build: Path = options.build.resolve()
    cache: Path = options.cache
    cache.mkdir(parents=True, exist_ok=True)
    tool = output_of(options.clang_tidy, "--version")

    def stamp_of(unit: Unit) -> Path:
        files = [*filter(Path.exists, list_configurations(unit)), *unit.inputs]
        contents = [hash_file(path, build) for path in files]
        key = [tool, str(unit.source), *unit.flags(), *contents]
        return cache / hash_text("\n".join(key), build)

    def run_tidy(source: str | Path, unit: Unit) -> subprocess.CompletedProcess[str]:
        rules = next(filter(Path.exists, list_configurations(unit)))
        settings = f"--config-file={rules}", "--", f"-iquote{unit.source.parent}"
        command = [options.clang_tidy, "--quiet", source, *settings, *unit.flags()]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd=build)

    def count_failures(batch: list[Unit]) -> int:
        stamps, first = list(map(stamp_of, batch)), batch[0]
        if len(batch) == 1:
            done = run_tidy(first.source, first)
        else:
            with tempfile.NamedTemporaryFile("w", suffix=first.source.suffix) as joined:
                print(*(unit.source.read_text() for unit in batch), file=joined, flush=True)
                done = run_tidy(joined.name, first)
        if done.returncode == 0:
            for stamp in stamps:
                stamp.touch()
            return 0
        if len(batch) == 1:
            print(done.stdout + done.stderr, flush=True)
            return 1
        half = len(batch) // 2
        return count_failures(batch[:half]) + count_failures(batch[half:])

    units = read_units(build)
    pending = [unit for unit in units if not stamp_of(unit).exists()]
    batches = defaultdict(list)
    for unit in pending:
        batches[unit.source.parent, unit.source.suffix, *unit.flags()].append(unit)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(count_failures, sorted(batches.values(), key=len, reverse=True)))
    print(f"{len(units)} files: {len(pending)} checked, {failures} with findings")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
