"""A fault on one rank ends all of them, with a message and without an output file."""

import os
import re
import signal

import pytest

from harness.mpi import MODEL, OPEN_MPI, TIMED_OUT, TIMEOUT, Job, draw, each_mpi
from harness.tools import simulated

COLLECTIVE = r"model\.mlir:\d+:\d+: send_recv: "


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def check_all_report(job, cause, mpi=OPEN_MPI):
    assert job.run(mpi.launcher()) == 1, job.log
    for rank in range(len(job.commands)):
        assert cause in job.errors_of(rank), job.log
    job.check_no_file_changed()


@each_mpi
def test_other_sizes(job, mpi):
    job.commands[2] = job.command(arrays=draw(60))
    check_all_report(job, "but rank 2 has the shape [1, 2, 60, 16]", mpi)


def test_other_values(job):
    job.commands[1] = job.command(arrays=draw(seed=1))
    check_all_report(job, "disagree on the values of argument 0")


def test_another_program(job):
    job.commands[1] = job.command(MODEL.replace("mask = #attn.mask<causal>, ", ""))
    check_all_report(job, "disagree on the program")


def test_another_number_of_repeats(job):
    job.commands[1].append("--repeat=2")
    check_all_report(job, "disagree on --repeat")


@pytest.mark.parametrize("count", [1, 4])
def test_another_number_of_processes(job, count):
    job.commands = job.commands[:1] * count
    check_all_report(job, f"the mesh has 3 ranks, but the MPI job has {count} process")


@each_mpi
def test_one_rank_lacks_an_input(job, mpi):
    job.commands[2][3] = "--input=missing.npy"
    check_all_report(job, "rank 2: missing.npy: cannot read the file", mpi)


def test_the_program_does_not_compile(job, tmp_path):
    (tmp_path / "bad.mlir").write_text(MODEL.replace("attn.sdpa", "attn.spda"))
    for command in job.commands:
        command[1:2] = ["bad.mlir", "--target=cpu"]
    check_all_report(job, "bad.mlir: compilation failed")
    assert len(re.findall(r"bad\.mlir:\d+:\d+: error", job.log)) == 1


def test_one_rank_lacks_nccl(job, tmp_path):
    (tmp_path / "libnccl.so.2").write_text("no library")
    hide_nccl = ("sh", "-c", f'LD_LIBRARY_PATH={tmp_path}:$LD_LIBRARY_PATH exec "$@"', "sh")
    launcher, command = simulated("sm_86").launcher, job.command(target="sm_86")
    job.commands = [[*launcher, *(hide_nccl if rank == 1 else ()), *command] for rank in range(3)]
    check_all_report(job, "cannot load libnccl.so.2")


def test_one_rank_lacks_a_gpu(job):
    command = job.command(target="sm_86")
    job.commands = [[*simulated("sm_86", gpus).launcher, *command] for gpus in (3, 3, 0)]
    check_all_report(job, "found no GPU")


def test_a_rank_stalls_on_its_input(job, tmp_path):
    os.mkfifo(tmp_path / "silent.npy")
    job.commands[1][3] = "--input=silent.npy"
    assert job.run(OPEN_MPI.launcher(), TIMEOUT) == 1
    assert "waiting for rank 1: " in job.errors_of(0), job.log
    assert TIMED_OUT in job.errors_of(2), job.log
    job.check_no_file_changed()


def interrupt(job, mpi, how):
    job.commands = [job.command(arrays=draw(1500))] * 3
    with job.start(mpi.launcher(), TIMEOUT, "--repeat=1000000") as launcher:
        os.kill(job.await_loop(1), how)
        assert launcher.wait(timeout=120) != 0
    job.check_no_file_changed()


@each_mpi
def test_a_rank_is_stopped(job, mpi):
    interrupt(job, mpi, signal.SIGSTOP)
    for rank in (0, 2):
        assert re.search(f"{COLLECTIVE}.*{TIMED_OUT}", job.errors_of(rank)), job.log
    assert "waiting for rank 1: " in job.log


def test_a_rank_is_killed(job):
    interrupt(job, OPEN_MPI, signal.SIGKILL)
    assert re.search(COLLECTIVE, job.errors_of(0) + job.errors_of(2)), job.log
