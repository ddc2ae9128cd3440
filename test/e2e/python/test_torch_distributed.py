"""DTensors and shards, with a process for each rank. The examples check their own results."""

import sys
from pathlib import Path

import pytest

from harness.tools import ROOT, succeed
from harness.torch_checks import assert_succeeded, torchrun

EXAMPLES = ROOT / "examples/pytorch"


@pytest.mark.parametrize("processes", [pytest.param(2, marks=pytest.mark.slow), 4])
def test_ranks(torch_device, processes):
    done = torchrun(processes, Path(__file__).with_name("torch_ranks.py"), torch_device)
    if "Duplicate GPU" in done.stderr:
        pytest.skip("this NCCL does not allow two ranks on one GPU")
    assert f"rank {processes - 1} passed" in assert_succeeded(done)


@pytest.mark.slow
def test_transformer_trains_like_the_unsharded_one():
    output = assert_succeeded(torchrun(2, EXAMPLES / "parallel_transformer.py"))
    assert output.count("are within") == 6


@pytest.mark.model
def test_generation():
    assert "the same tokens" in succeed(sys.executable, EXAMPLES / "generate.py").stdout


@pytest.mark.slow
@pytest.mark.model
def test_packed_training_step():
    assert "are within" in assert_succeeded(torchrun(2, EXAMPLES / "packed_training.py"))
