"""Builds the program in test/c against a compiled library and the runtime, and runs it."""

import functools
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from e2e_tools import BUILD, CPU, ROOT, SM_86, SM_90A, compile_library, simulated, succeed

MODEL = (ROOT / "test/c/model.mlir").read_text()
# On one rank nothing is gathered, so the kernels themselves see the views of K and V.
MODELS = {"sharded": MODEL, "one-rank": MODEL.replace("cp = 2, tp = 2", "cp = 1, tp = 1")}
# Of out, dQ, dK and dV.
RESULT_ELEMENTS = 2 * (6 + 6 + 3 + 3) * 101 * 64

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@functools.cache
def build(ir, target):
    folder = compile_library(ir, target).parent
    compiler = os.environ.get("CC") or shutil.which("cc") or "clang-22"
    succeed(
        compiler,
        *("-std=c11", "-O2", "-pthread", "-Wall", "-Wextra", "-Wpedantic", "-Werror"),
        *(f"-I{ROOT}/runtime/include", f"-I{folder}", *ROOT.glob("test/c/*.c")),
        *(f"-L{folder}", f"-L{BUILD}/lib", f"-Wl,-rpath,{folder}:{BUILD}/lib"),
        *("-lmodel", "-lattn_runtime", "-lm", "-o", folder / "rank_by_rank"),
    )
    return folder / "rank_by_rank"


def run(device, model, view, **options):
    kind = "cuda" if device.is_gpu else "cpu"
    return succeed(*device.launcher, build(model, device.target), kind, view, **options).stderr


def count_right_elements(log):
    return sum(map(int, re.findall(r"(\d+) elements are right", log)))


@pytest.mark.sanitized
@pytest.mark.devices(CPU, SM_86, SM_90A, simulated("sm_80", 1))
@pytest.mark.parametrize("view", ["dense", "strided", "unaligned", "transposed"])
@each_model
def test_ranks_as_threads(device, model, view):
    assert count_right_elements(run(device, model, view)) == RESULT_ELEMENTS


# Not the `device` fixture: a real GPU's allocations are not that far apart.
@pytest.mark.parametrize("machine", [CPU, SM_86, SM_90A], ids=lambda machine: machine.name)
@pytest.mark.parametrize("view", ["distant", "distant-unaligned"])
@each_model
def test_offsets_past_32_bits(machine, model, view):
    assert count_right_elements(run(machine, model, view)) == RESULT_ELEMENTS


@pytest.mark.devices(CPU, SM_86)
def test_no_llvm_is_loaded(device):
    # Unlike ldd, the loader's own log also shows what dlopen brings in.
    log = run(device, MODEL, "dense", env=os.environ | {"LD_DEBUG": "files"})
    loaded = set(re.findall(r"calling init: \S*/(\S+)", log))
    assert {"libmodel.so", "libattn_runtime.so"} <= loaded
    assert [name for name in loaded if re.search("llvm|mlir", name, re.I)] == []


@pytest.mark.processes
@pytest.mark.devices(SM_86)
def test_two_nccl_ranks_as_processes(device, tmp_path):
    program = build(MODEL.replace("tp = 2>", "tp = 1>"), device.target)
    log = tmp_path / "log"
    with ExitStack() as stack:
        errors = stack.enter_context(log.open("a"))

        def start(rank, **pipes):
            # NCCL refuses two ranks on one GPU unless it takes their hosts to differ.
            settings = {"HOSTID": f"rank{rank}", "SOCKET_IFNAME": "lo", "IB_DISABLE": "1"}
            environment = os.environ | {f"NCCL_{name}": value for name, value in settings.items()}
            command = [*device.launcher, program, "nccl", "strided", str(rank)]
            process = subprocess.Popen(command, env=environment, stderr=errors, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        first = start(0, stdout=subprocess.PIPE)
        second = start(1, stdin=first.stdout)
        statuses = [process.wait(timeout=90) for process in (first, second)]

    if "Duplicate GPU" in log.read_text():
        pytest.skip("this NCCL does not allow two ranks on one GPU")
    assert statuses == [0, 0], log.read_text()
    assert count_right_elements(log.read_text()) == RESULT_ELEMENTS
