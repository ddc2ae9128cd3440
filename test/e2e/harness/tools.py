"""Runs the built tools, on the CPU or on a simulated or real GPU."""

import functools
import json
import os
import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("ATTN_BUILD_DIR", "build")

# Libraries are compiled once for all tests of this process.
_libraries = tempfile.TemporaryDirectory(prefix="attnc-tests-")
# conftest.py clears it for a quick run on the simulator.
assembles_libraries = True
# Only to end a hang. A loaded machine takes many times as long as an idle one.
HANG_SECONDS = 900


def tool(name):
    return BUILD / "bin" / name


def attempt(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS, **options)


def succeed(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_faster_than(limit, work):
    """Counts the processor seconds of tools, at the best of five tries."""
    times = []
    while len(times) < 5:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        work()
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        if times[-1] < limit:
            return
    pytest.fail(f"no try took under {limit} s: {times}")


@dataclass(frozen=True)
class Device:
    name: str
    target: str
    # The words that go before a command to run it there.
    launcher: tuple = ()
    # For attn-compile.
    options: tuple = ()

    @property
    def is_gpu(self):
        return not self.target.startswith("cpu")

    @property
    def is_simulated(self):
        return tool("attn-gpu-sim") in self.launcher

    def with_simulator_option(self, option):
        return replace(self, launcher=(*self.launcher[:-1], option, "--"))

    def with_multiprocessors(self, count):
        """A real GPU keeps its own."""
        option = f"--multiprocessors={count}"
        return self.with_simulator_option(option) if self.is_simulated else self

    def reordered(self, seed):
        """The simulator orders its threads by a seed. Real ones vary by themselves."""
        return self.with_simulator_option(f"--seed={seed}") if self.is_simulated else self

    def compiled_with(self, *options):
        return replace(self, options=options)


def in_chunks(device):
    """Makes collectives of any size run in chunks."""
    return device.compiled_with(*device.options, "--least-pipelined-bytes=0")


def cpu(target="cpu"):
    return Device(target, target)


def simulated(chips, gpus=8, target=None):
    """A mesh uses NCCL if it has no more ranks than there are GPUs, and copies otherwise."""
    launcher = (tool("attn-gpu-sim"), f"--arch={chips}", f"--devices={gpus}", "--seed=1", "--")
    name = f"simulated-{gpus}x{chips}" + (f"-as-{target}" if target else "")
    return Device(name, target or chips, launcher)


CPU = cpu()
VECTOR_WIDTHS = tuple(map(cpu, ["cpu_baseline", "cpu_avx2", "cpu_avx512", "cpu_avx512_bf16"]))
SM_80, SM_86, SM_89, SM_90, SM_120 = map(simulated, ["sm_80", "sm_86", "sm_89", "sm_90", "sm_120"])
SM_90A = simulated("sm_90", target="sm_90a")
SM_100A = simulated("sm_100", target="sm_100a")


def compile_in(folder, ir, *options, env=None):
    (folder / "model.mlir").write_text(ir)
    succeed(tool("attn-compile"), "model.mlir", *options, cwd=folder, env=env)


def read_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def find_ptxas():
    """Returns the one that attn-compile runs."""
    return os.environ.get("ATTN_PTXAS") or read_setting("ATTN_PTXAS")


def assemble(folder, ir, target):
    """Leaves a.cubin in the folder, and returns what ptxas says about it."""
    compile_in(folder, ir, f"--target={target}", "--emit=ptx", "-o", "a.ptx")
    done = succeed(find_ptxas(), "-v", f"-arch={target}", "a.ptx", "-o", "a.cubin", cwd=folder)
    return done.stdout + done.stderr


@functools.cache
def compile_library(ir, target, *options):
    folder = Path(tempfile.mkdtemp(dir=_libraries.name))
    env = None
    if not assembles_libraries:
        checker = str(Path(__file__).with_name("check_ptx.sh"))
        env = os.environ | {"ATTN_PTXAS": checker, "REAL_PTXAS": find_ptxas()}
    compile_in(folder, ir, f"--target={target}", *options, "-o", "libmodel.so", env=env)
    return folder / "libmodel.so"


def save_inputs(arrays, folder):
    """Returns the options that hand the arrays to attn-run."""
    paths = [Path(folder, f"input{index}.npy") for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        is_foreign = array.dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)
        np.save(path, array.astype(np.float32) if is_foreign else array)
    return [f"--input={path}" for path in paths]


@dataclass
class Execution:
    results: list
    # Each rank's entry in attn-run's --stats.
    ranks: list

    def per_rank(self, field):
        return [rank[field] for rank in self.ranks]


def skip_unless_supported(device):
    flags = {"cpu_avx2": "avx2", "cpu_avx512": "avx512vl", "cpu_avx512_bf16": "avx512_bf16"}
    flag = flags.get(device.target)
    if flag and flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor has no {flag}")


def fail_to_execute(device, library, arguments, result_count):
    """Returns attn-run's message."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--output=output{index}.npy" for index in range(result_count)]
        inputs = save_inputs(arguments, folder)
        done = attempt(*device.launcher, tool("attn-run"), library, *inputs, *outputs, cwd=folder)
        assert (done.returncode, list(Path(folder).glob("output*"))) == (1, [])
        return done.stderr


def execute(device, program, arguments, quietly=False):
    skip_unless_supported(device)
    if not quietly:
        # pytest shows this if the test fails.
        print(f"// {device.name}, on the shapes {[each.shape for each in arguments]}\n{program.ir}")
    library = compile_library(program.ir, device.target, *device.options)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, f"output{index}.npy") for index in range(len(program.results))]
        stats = Path(folder, "stats.json")
        succeed(
            *device.launcher,
            tool("attn-run"),
            library,
            *save_inputs(arguments, folder),
            *(f"--output={path}" for path in outputs),
            f"--stats={stats}",
        )
        return Execution(list(map(np.load, outputs)), json.loads(stats.read_text())["ranks"])
