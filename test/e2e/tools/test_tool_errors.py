"""A tool that fails exits with 1, names the cause, and leaves the files as they were."""

import os

import numpy as np
import pytest

from harness.programs import Attention, split
from harness.tools import attempt, simulated, succeed, tool

CASE = Attention(queries=8, keys=8, head_size=16)
IR = CASE.forward().ir

INPUTS = "--input=q.npy --input=k.npy --input=v.npy"
OUTPUTS = "--output=old.npy --output=new.npy"


@pytest.fixture
def refused(tmp_path):
    """Checks a command that must fail, in a folder with inputs and with earlier outputs."""
    for name, array in CASE.draw().items():
        np.save(tmp_path / name, array.astype(np.float32))
    (tmp_path / "short.npy").write_bytes((tmp_path / "q.npy").read_bytes()[:-1])
    for name in ("libold.so", "libold.h", "old.npy", "old.ptx"):
        (tmp_path / name).write_text("an earlier output")
    (tmp_path / "libblocked.h").mkdir()

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def check(command, *causes, ir=IR, launcher=(), **environment):
        (tmp_path / "model.mlir").write_text(ir)
        before = snapshot()
        name, *words = command.split()
        done = attempt(*launcher, tool(name), *words, cwd=tmp_path, env=os.environ | environment)
        assert done.returncode == 1, done.stderr
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        assert any(all(cause in line for cause in causes) for line in errors), done.stderr
        assert snapshot() == before

    return check


def attention_ir(**fields):
    return Attention(**fields).forward().ir


INVALID_PROGRAMS = {
    "truncated": (IR[: IR.index("return")], "model.mlir:"),
    "unknown-op": (IR.replace("attn.sdpa", "attn.spda"), "attn.spda"),
    "head-groups": (attention_ir(heads=5, kv_heads=2), "5 query heads"),
    "head-size": (attention_ir(head_size=1025), "limit"),
    "mesh-size": (attention_ir(mesh="x = 65537"), "limit"),
    "unknown-axis": (attention_ir(mesh="x = 2", shardings={"q": split("{tp}")}), "tp"),
}


@pytest.mark.parametrize(("ir", "cause"), INVALID_PROGRAMS.values(), ids=INVALID_PROGRAMS)
@pytest.mark.parametrize(
    "command",
    [
        "attn-opt model.mlir --attn-propagate-sharding --attn-partition -o new.mlir",
        "attn-compile model.mlir --target=cpu -o libold.so",
        f"attn-run model.mlir --target=cpu {INPUTS} {OUTPUTS}",
    ],
    ids=lambda command: command.split()[0],
)
def test_invalid_program(refused, command, ir, cause):
    refused(command, "model.mlir:", cause, ir=ir)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.mlir --target=cpu -o libold.so", "missing.mlir"),
        ("model.mlir --target=sm_70 -o libold.so", "sm_70"),
        ("model.mlir --target=cpu --frobnicate -o libold.so", "command line"),
        ("model.mlir --target=cpu --emit=ptx -o old.ptx", "GPU"),
        ("model.mlir --target=sm_80,sm_86 --emit=ptx -o old.ptx", "one target"),
        ("model.mlir --target=cpu -o missing/libnew.so", "missing/libnew.so"),
        ("model.mlir --target=cpu -o libblocked.so", "libblocked.h"),
        ("model.mlir --target=cpu -o model.mlir", "model.mlir"),
    ],
)
def test_compile_options(refused, options, cause):
    refused(f"attn-compile {options}", cause)


@pytest.mark.parametrize(
    "command",
    [
        "attn-opt model.mlir -o new",
        "attn-compile model.mlir --explain=html -o new",
        "attn-compile model.mlir --target=cpu -o libnew.so",
        "attn-compile model.mlir --target=sm_86 -o libnew.so",
        f"attn-run model.mlir --target=cpu {INPUTS} --output=a.npy --output=b.npy",
    ],
)
def test_a_limit_on_the_size_of_files(refused, command):
    refused(command, "too large", launcher=("sh", "-c", 'ulimit -f 0; exec "$@"', "sh"))


@pytest.mark.parametrize("command", ["attn-opt", "attn-compile --explain"])
@pytest.mark.parametrize("output", ["-", "/dev/full"])
def test_a_full_disk(refused, command, output):
    launcher = "sh", "-c", 'exec "$@" >/dev/full', "sh"
    refused(f"{command} model.mlir -o {output}", "No space", launcher=launcher)


def test_output_goes_through_a_link_and_into_a_pipe(tmp_path):
    (tmp_path / "link").symlink_to("target")
    (tmp_path / "pipe").symlink_to("/proc/self/fd/1")
    succeed(tool("attn-opt"), "-o", tmp_path / "link", input=IR)
    piped = succeed(tool("attn-opt"), "-o", tmp_path / "pipe", input=IR).stdout
    assert "attn.sdpa" in piped
    assert (tmp_path / "target").read_text() == piped


def test_explaining_one_rank(refused):
    local = succeed(tool("attn-opt"), "--attn-shard-pipeline", input=IR).stdout
    refused("attn-compile model.mlir --explain", "model.mlir:", "already partitioned", ir=local)


def test_compile_without_a_function(refused):
    refused("attn-compile model.mlir --target=cpu -o libold.so", "model.mlir", "function", ir="")


@pytest.mark.parametrize("ptxas", ["/missing/ptxas", "/bin/false"])
def test_compile_with_a_broken_ptxas(refused, ptxas):
    refused("attn-compile model.mlir --target=cpu,sm_86 -o libold.so", ptxas, ATTN_PTXAS=ptxas)


@pytest.mark.parametrize(
    ("gpus", "cause"), [(simulated("sm_80", 0), "needs a GPU"), (simulated("sm_75"), "sm_75")]
)
def test_compile_for_cuda_without_a_suitable_gpu(refused, gpus, cause):
    refused("attn-compile model.mlir --target=cuda -o libold.so", cause, launcher=gpus.launcher)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (f"--input=q.npy {OUTPUTS}", "3 arguments"),
        (f"{INPUTS} --output=old.npy", "2 results"),
        (f"{INPUTS.replace('q.npy', 'missing.npy')} {OUTPUTS}", "missing.npy"),
        (f"{INPUTS.replace('q.npy', 'short.npy')} {OUTPUTS}", "short.npy"),
        (f"{INPUTS.replace('q.npy', 'k.npy')} {OUTPUTS}", "shape"),
        (f"{INPUTS} --output=old.npy --output=missing/new.npy", "missing/new.npy"),
        (f"{INPUTS} {OUTPUTS} --stats=missing/stats.json", "missing/stats.json"),
    ],
)
def test_run_files(refused, options, cause):
    refused(f"attn-run model.mlir --target=cpu {options}", cause)


def test_run_on_an_older_gpu_than_the_target(refused):
    command = f"attn-run model.mlir --target=sm_90 {INPUTS} {OUTPUTS}"
    refused(command, "sm_86", launcher=simulated("sm_86").launcher)
