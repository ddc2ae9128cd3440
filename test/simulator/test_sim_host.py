"""The tool, and the driver and NCCL as a host program sees them."""

import signal
import subprocess
from typing import Any

import numpy as np
import pytest
import sim_host_programs as programs
from sim_harness import TOOL, Run, make_ptx, run_body, simulate


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--arch=sm_70 -- true", "unknown architecture 'sm_70'"),
        ("--devices=two -- true", "--devices needs a number"),
        ("--multiprocessors=0 -- true", "--multiprocessors needs a number from 1"),
        ("--fast -- true", "unknown option '--fast'"),
        ("--arch=sm_80", "no command"),
        ("-- no-such-program", "cannot run 'no-such-program'"),
        ("--stats=/dev/null/stats.json -- true", "cannot write /dev/null/stats.json"),
    ],
)
def test_bad_command_line(arguments: str, message: str) -> None:
    done = subprocess.run([TOOL, *arguments.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"error: {message}" in done.stderr


def test_exit_status_is_the_commands() -> None:
    assert subprocess.run([TOOL, "--", "sh", "-c", "exit 7"], check=False).returncode == 7


def test_mixed_models() -> None:
    run = simulate(programs.describe_devices, options=["--arch=sm_86,sm_90", "--devices=3"])
    small, large = ("Simulated sm_86", 101376), ("Simulated sm_90", 232448)
    assert run.result == [small, large, small]


def test_multiprocessors() -> None:
    assert simulate(programs.count_multiprocessors).result == 4
    assert simulate(programs.count_multiprocessors, options=["--multiprocessors=132"]).result == 132


def test_cubin_is_refused_without_failing_the_run() -> None:
    assert simulate(programs.load_module, b"\x7fELF\2").result == "CUDA_ERROR_NO_BINARY_FOR_GPU"


@pytest.mark.parametrize(
    ("target", "version", "arch", "message"),
    [
        ("sm_80", "7.0", "sm_120", None),
        ("sm_90a", "8.0", "sm_90", None),
        ("sm_86", "7.1", "sm_80", ".target sm_86 does not run on sm_80"),
        ("sm_90a", "8.0", "sm_100", ".target sm_90a does not run on sm_100"),
        ("sm_86", "7.0", "sm_86", "needs .version 7.1"),
        ("sm_80", "9.9", "sm_80", ".version 9.9 is newer"),
    ],
)
def test_target(target: str, version: str, arch: str, message: str | None) -> None:
    ptx = make_ptx("", target, version).encode()
    run = simulate(programs.load_module, ptx, options=[f"--arch={arch}"])
    assert message in run.error if message else run.result == "CUDA_SUCCESS"


def test_shared_memory_limit_depends_on_the_chip() -> None:
    assert run_body("", shared=101376, target="sm_86").result
    assert run_body("", shared=101377, target="sm_80").result
    assert "limit of 101376 on sm_86" in run_body("", shared=101377, target="sm_86").error


def test_large_shared_memory_needs_the_attribute() -> None:
    assert run_body("", shared=49152, raises_limit=False).result
    assert "limit of 49152" in run_body("", shared=49153, raises_limit=False).error


def test_launch_extents() -> None:
    assert run_body("", grid=(70000,)).result
    assert "grid (1, 70000, 1)" in run_body("", grid=(1, 70000)).error
    assert "block (1025, 1, 1)" in run_body("", threads=1025).error


def test_fresh_memory_is_poisoned() -> None:
    assert np.isnan(simulate(programs.read_fresh_memory).result).all()


def test_use_after_free() -> None:
    assert "freed allocation of 32 bytes" in simulate(programs.read_after_free).error


def test_graph_outlives_its_module() -> None:
    ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry idle() { ret; }"
    assert simulate(programs.replay_a_kernel, ptx, "idle", False).status == 0
    assert "module was unloaded" in simulate(programs.replay_a_kernel, ptx, "idle", True).error


def test_host_cannot_dereference_a_device_pointer() -> None:
    assert simulate(programs.dereference_device_pointer).status == 128 + signal.SIGSEGV


def test_fault_sticks_to_its_device() -> None:
    run = simulate(programs.call_after_fault, make_ptx("trap;"), options=["--devices=2"])
    assert "trapped" in run.error
    assert run.outcome == ["CUDA_ERROR_LAUNCH_FAILED", "CUDA_SUCCESS"]


def test_missing_stream_dependency_gives_the_wrong_value() -> None:
    def copy(**waits: Any) -> Any:
        return simulate(programs.copy_across_streams, **waits).result

    assert copy(waits_for_write=True, waits_for_read=True) == 1
    assert copy(waits_for_write=False, waits_for_read=True) == 0
    assert copy(waits_for_write=True, waits_for_read=False) == 2


def on_ranks(count: int, program: Any, patience: int = 30, **flags: Any) -> Run:
    options = [f"--devices={count}", f"--deadlock-seconds={patience}"]
    return simulate(programs.on_ranks, count, program, options=options, **flags)


@pytest.mark.parametrize("blocking", [True, False])
def test_ring(blocking: bool) -> None:
    assert on_ranks(3, programs.shift_ring, blocking=blocking).result == [[2, 2], [0, 0], [1, 1]]


@pytest.mark.parametrize("mistake", [{"receives": None}, {"groups": False}])
def test_send_blocks_until_its_receive_runs(mistake: dict[str, Any]) -> None:
    error = on_ranks(2, programs.shift_ring, patience=2, **mistake).error
    assert "deadlock: ncclSend of 16 bytes" in error


def test_counts_must_match() -> None:
    assert (
        "does not match ncclRecv of 8 bytes" in on_ranks(2, programs.shift_ring, receives=1).error
    )


def test_non_blocking_calls_start_only_when_polled() -> None:
    assert on_ranks(2, programs.shift_ring, blocking=False, polls=False).result == [[-1, -1]] * 2


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_collectives(name: str) -> None:
    def encode(values: np.ndarray) -> np.ndarray:
        if name == "bfloat16":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return values.astype(name)

    inputs = np.arange(18).reshape(3, 6)
    results = on_ranks(3, programs.run_collectives, inputs=encode(inputs)).result
    total = encode(inputs.sum(0))
    np.testing.assert_equal(results, [[encode(inputs), total, part] for part in np.split(total, 3)])


@pytest.mark.parametrize("blocking", [True, False])
def test_split(blocking: bool) -> None:
    assert on_ranks(4, programs.gather_by_parity, blocking=blocking).result == [[2, 0], [3, 1]] * 2


def test_abort_frees_the_stream() -> None:
    states = on_ranks(2, programs.abort_unmatched_send).result
    assert states == [["CUDA_ERROR_NOT_READY", "CUDA_SUCCESS"]] * 2
