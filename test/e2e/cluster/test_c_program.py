"""Builds the programs in test/c against a compiled library and the runtime, and runs them."""

import functools
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from harness.mpi import each_mpi
from harness.tools import (
    BUILD,
    CPU,
    ROOT,
    SM_86,
    SM_90A,
    attempt,
    compile_library,
    simulated,
    succeed,
)

MODEL = (ROOT / "test/c/model.mlir").read_text()
# On one rank nothing is gathered, so the kernels themselves see the views of K and V.
MODELS = {"sharded": MODEL, "one-rank": MODEL.replace("cp = 2, tp = 2", "cp = 1, tp = 1")}
TWO_RANKS = MODEL.replace("tp = 2>", "tp = 1>")
STEP = (ROOT / "test/c/step.mlir").read_text()
# Of out, dQ, dK and dV.
RESULT_ELEMENTS = 2 * (6 + 6 + 3 + 3) * 101 * 64

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@functools.cache
def build(ir, target, name="rank_by_rank", mpi_compiler=None):
    folder = compile_library(ir, target).parent
    compiler = os.environ.get("CC") or shutil.which("cc") or "clang-22"
    program = folder / f"{name}-{mpi_compiler}"
    succeed(
        *((mpi_compiler, "-DWITH_MPI") if mpi_compiler else (compiler,)),
        *("-std=c11", "-O2", "-pthread", "-Wall", "-Wextra", "-Wpedantic", "-Werror"),
        *(f"-I{ROOT}/runtime/include", f"-I{folder}"),
        *(ROOT / f"test/c/{source}.c" for source in (name, "reference")),
        *(f"-L{folder}", f"-L{BUILD}/lib", f"-Wl,-rpath,{folder}:{BUILD}/lib"),
        *("-lmodel", "-lattn_runtime", "-lm", "-o", program),
    )
    return program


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


@each_mpi
@pytest.mark.parametrize("machine", [CPU, SM_86], ids=lambda machine: machine.name)
def test_ranks_of_the_callers_mpi_communicator(mpi, machine):
    program = build(MODEL, machine.target, mpi_compiler=mpi.find("mpicc"))
    kind = "cuda" if machine.is_gpu else "cpu"
    log = succeed(*mpi.launcher(), "-n", "4", *machine.launcher, program, kind, "strided").stderr
    assert count_right_elements(log) == RESULT_ELEMENTS


def run_two_nccl_ranks(device, name, folder, words, awaited=2, ir=TWO_RANKS):
    """Returns the statuses of the first `awaited` ranks, and what both have printed."""
    program = build(ir, device.target, name)
    log = folder / "log"
    with ExitStack() as stack:
        errors = stack.enter_context(log.open("a"))

        def start(rank, **pipes):
            # NCCL refuses two ranks on one GPU unless it takes their hosts to differ.
            settings = {"HOSTID": f"rank{rank}", "SOCKET_IFNAME": "lo", "IB_DISABLE": "1"}
            environment = os.environ | {f"NCCL_{name}": value for name, value in settings.items()}
            environment["TMPDIR"] = str(folder)
            command = [*device.launcher, program, *words.format(rank=rank).split()]
            process = subprocess.Popen(command, env=environment, stderr=errors, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        first = start(0, stdout=subprocess.PIPE)
        second = start(1, stdin=first.stdout)
        statuses = [process.wait(timeout=90) for process in (first, second)[:awaited]]

    if "Duplicate GPU" in log.read_text():
        pytest.skip("this NCCL does not allow two ranks on one GPU")
    return statuses, log.read_text()


@pytest.mark.processes
@pytest.mark.devices(SM_86)
def test_two_nccl_ranks_as_processes(device, tmp_path):
    statuses, log = run_two_nccl_ranks(device, "rank_by_rank", tmp_path, "nccl strided {rank}")
    assert statuses == [0, 0], log
    assert count_right_elements(log) == RESULT_ELEMENTS


@pytest.mark.devices(SM_86)
@pytest.mark.parametrize("fault", ["dies", "stalls"])
def test_a_lost_nccl_rank_ends_the_other(device, fault, tmp_path):
    words = f"{{rank}} {fault}"
    _, log = run_two_nccl_ranks(device, "lose_a_rank", tmp_path, words, awaited=1)
    assert re.search(r"rank 0 reports: .*model.mlir:\d+:\d+: (all_\w+|send_recv): ", log), log
    assert "rank 0 survived" in log


@pytest.mark.devices(SM_86)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("starts-wrong", "rank 1 has the extents [24, "), ("differs", "ranks 0, 1 differ in")],
)
def test_nccl_ranks_that_disagree_both_fail(device, fault, cause, tmp_path):
    _, log = run_two_nccl_ranks(device, "lose_a_rank", tmp_path, f"{{rank}} {fault}")
    for rank in (0, 1):
        assert re.search(f"rank {rank} reports: .*{re.escape(cause)}", log), log
        assert f"rank {rank} survived" in log


@pytest.mark.devices(SM_86, SM_90A)
def test_a_decoding_step_replays_from_a_graph(device):
    program = build(STEP.replace("cp = 2", "cp = 1"), device.target, "replay_graph")
    log = succeed(*device.launcher, program, "0").stderr
    assert re.search("refused: .*captur.*\nrank 0 replayed all steps", log), log


@pytest.mark.devices(SM_86)
@pytest.mark.parametrize(
    ("ending", "verb", "after"),
    [("recovers", "reports", "replayed all"), ("overflows", "was stopped", "")],
)
def test_a_replayed_kernel_fails_with_its_location(device, ending, verb, after):
    program = build(STEP.replace("cp = 2", "cp = 1"), device.target, "replay_graph")
    log = attempt(*device.launcher, program, "0", ending).stderr
    assert re.search(
        rf"rank 0 {verb}: model.mlir:11:\d+: the new rows go beyond.*\n.*{after}", log
    ), log


@pytest.mark.devices(SM_86)
def test_a_replay_that_times_out_stops_the_gpu(device, tmp_path):
    _, log = run_two_nccl_ranks(device, "replay_graph", tmp_path, "{rank} waits", 1, STEP)
    assert re.search(r"attnc: error: rank 0: model.mlir:\d+:\d+: .*timed out after 1 s", log), log
    assert re.search("rank 0 was stopped: .*timed out", log), log


@pytest.mark.devices(SM_86)
def test_nccl_ranks_replay_their_graphs(device, tmp_path):
    statuses, log = run_two_nccl_ranks(device, "replay_graph", tmp_path, "{rank}", ir=STEP)
    assert statuses == [0, 0], log
    assert log.count("replayed all steps") == 2


@pytest.mark.devices(SM_86)
def test_closing_nccl_under_a_live_graph_times_out(device, tmp_path):
    statuses, log = run_two_nccl_ranks(device, "replay_graph", tmp_path, "{rank} keeps", ir=STEP)
    assert statuses == [0, 0], log
    assert len(re.findall("reports: closing NCCL.*graphs.*: timed out after 5 s", log)) == 2, log
