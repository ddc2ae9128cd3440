"""With --mpi, attn-run gives the bits and the statistics that it gives in one process."""

import json
from dataclasses import replace

import numpy as np
import pytest

from harness.mpi import MODEL, OPEN_MPI, Job, draw, each_mpi
from harness.tools import CPU, ROOT, SM_86, save_inputs, succeed, tool

GRADIENTS = (ROOT / "test/c/model.mlir").read_text()


def run(folder, name, result_count, *words):
    outputs = [folder / f"{name}{index}.npy" for index in range(result_count)]
    stats = folder / f"{name}.json"
    done = succeed(*words, *(f"--output={path}" for path in outputs), f"--stats={stats}")
    return list(map(np.load, outputs)), json.loads(stats.read_text())["ranks"], done.stderr


def compare(mpi, device, folder, ir, ranks, arrays, result_count):
    (folder / "model.mlir").write_text(ir)
    command = (*device.launcher, tool("attn-run"), folder / "model.mlir", "--repeat=2")
    command += tuple(save_inputs(arrays, folder))
    expected, expected_ranks, _ = run(folder, "threads", result_count, *command)
    launcher = (*mpi.launcher(), "-n", str(ranks))
    actual, actual_ranks, log = run(folder, "mpi", result_count, *launcher, *command, "--mpi")
    for result, expected_result in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(result, expected_result)
    assert actual_ranks == expected_ranks
    assert log.count("attn-run: running on") == 1


# A launcher hides any real GPU from the CPU's cases.
WITHOUT_GPU = replace(CPU, launcher=("env", "CUDA_VISIBLE_DEVICES="))


@each_mpi
@pytest.mark.parametrize("machine", [WITHOUT_GPU, SM_86], ids=lambda machine: machine.name)
def test_gradients_over_two_axes(mpi, machine, tmp_path):
    ir = GRADIENTS.replace("causal>}", "causal>, deterministic}", 2).replace(
        ", deterministic", "", 1
    )
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((2, heads, 37, 64), np.float32) for heads in (6, 3, 3, 6)]
    compare(mpi, machine, tmp_path, ir, 4, arrays, 4)


@pytest.mark.parametrize("length", [0, 1])
def test_ranks_with_empty_parts(length, tmp_path):
    compare(OPEN_MPI, WITHOUT_GPU, tmp_path, MODEL, 3, draw(length), 1)


@each_mpi
def test_messages_of_many_pieces(mpi, tmp_path):
    ir = """
    attn.mesh @mesh <x = 2>
    !t = tensor<?xi32>
    func.func @main(%x: !t {attn.sharding = #attn.sharding<@mesh, [{x} weights [3, 1]]>})
        -> (!t {attn.sharding = #attn.sharding<@mesh, [{}]>}) {
      return %x : !t
    }"""
    compare(mpi, WITHOUT_GPU, tmp_path, ir, 2, [np.arange(5_000_001, dtype=np.int32)], 1)


def test_only_the_first_rank_needs_the_output_folder(tmp_path):
    job = Job(tmp_path)
    job.commands[1] += ["--stats=missing/stats.json"]
    assert job.run(OPEN_MPI.launcher()) == 0, job.log
    job.check_result()
