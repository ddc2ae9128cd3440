"""Starts attn-run under the MPI launchers of this machine."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness.tools import HANG_SECONDS, attempt, compile_library, save_inputs, tool

MODEL = """
attn.mesh @mesh <cp = 3>
!t = tensor<1x2x?x16xf32>
func.func @main(
    %q: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>, strategy = #attn.strategy<ring>}
      : (!t, !t, !t) -> (!t, tensor<1x2x?xf32>)
  return %out : !t
}
"""
# It also limits each step of starting, which a loaded machine draws out.
TIMEOUT, TIMED_OUT = "--timeout=8", "timed out after 8 s"


@dataclass(frozen=True)
class Mpi:
    # Debian's suffix of its programs.
    name: str
    # What its mpirun says to --version.
    brand: str
    options: tuple

    def find(self, program):
        for suffix in (f".{self.name}", ""):
            launcher = f"mpirun{suffix}"
            present = shutil.which(launcher) and shutil.which(program + suffix)
            if present and self.brand in attempt(launcher, "--version").stdout:
                return program + suffix
        pytest.skip(f"needs the {program} of {self.name}")

    def launcher(self):
        return (self.find("mpirun"), *self.options)


OPEN_MPI = Mpi(
    "openmpi", "open-mpi", ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
)
MPICH = Mpi("mpich", "HYDRA", ())
each_mpi = pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH], ids=lambda mpi: mpi.name)


def draw(length=50, seed=0):
    return list(np.random.default_rng(seed).standard_normal((3, 1, 2, length, 16), np.float32))


class Job:
    """A folder in which the three ranks of MODEL run, each with a command of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "results/out.npy"
        self.output.parent.mkdir()
        self.output.touch()
        self.commands = [self.command() for _ in range(3)]

    def command(self, ir=MODEL, arrays=None, target="cpu"):
        inputs = self.folder / f"inputs{len(list(self.folder.iterdir()))}"
        inputs.mkdir()
        return [
            *(tool("attn-run"), compile_library(ir, target), "--mpi"),
            *save_inputs(arrays or draw(), inputs),
            *(f"--output={self.output}", f"--stats={self.output.with_name('stats.json')}"),
        ]

    @contextmanager
    def start(self, launcher, *options):
        words = []
        for rank, command in enumerate(self.commands):
            note_pid = f'echo $$ >pid{rank}; exec "$@"'
            words += [":", "-n", "1", "sh", "-c", note_pid, "sh", *command, *options]
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*launcher, *words[1:]],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                for path in self.folder.glob("pid*"):
                    with suppress(ProcessLookupError):
                        os.kill(int(path.read_text()), 9)
                process.kill()
            process.wait()

    def run(self, launcher, *options):
        with self.start(launcher, *options) as process:
            return process.wait(timeout=HANG_SECONDS)

    def await_loop(self, rank):
        """Returns the rank's process once it has computed for longer than starting takes."""
        loaded_at = None
        for _ in range(1200):
            time.sleep(0.05)
            with suppress(FileNotFoundError, ValueError):
                pid = int((self.folder / f"pid{rank}").read_text())
                fields = Path(f"/proc/{pid}/stat").read_text().split()
                seconds = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
                if "libmodel.so" in Path(f"/proc/{pid}/maps").read_text():
                    loaded_at = loaded_at or seconds
                    if seconds > loaded_at + 0.3:
                        return pid
        pytest.fail(f"rank {rank} does not compute:\n{self.log}")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def errors_of(self, rank):
        start = f"attn-run: error: rank {rank}: "
        return "\n".join(line for line in self.log.splitlines() if line.startswith(start))

    def check_no_file_changed(self):
        assert list(self.output.parent.iterdir()) == [self.output]
        assert self.output.read_bytes() == b""

    def check_result(self):
        """Of the first rank's inputs, against all ranks in one process."""
        expected = self.folder / "expected.npy"
        words = [
            word for word in self.commands[0] if not str(word).startswith(("--mpi", "--o", "--s"))
        ]
        assert attempt(*words, f"--output={expected}").returncode == 0
        np.testing.assert_array_equal(np.load(self.output), np.load(expected))
