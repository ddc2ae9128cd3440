"""A Trainer that splits its batches has the losses and gradients of one process."""

import json
import sys
from pathlib import Path

import pytest

from harness.tools import ROOT, succeed
from harness.torch_checks import assert_succeeded, torchrun

SCRIPT = Path(__file__).with_name("trainer_ranks.py")


@pytest.mark.parametrize(
    ("processes", "scenarios"),
    [
        (4, "sft_packed refusals"),
        pytest.param(
            4,
            "padded_and_evaluated resumed lora_with_checkpointing sft_lora",
            marks=pytest.mark.slow,
        ),
        pytest.param(4, "fsdp sft_fsdp sft_fewer_labels_than_ranks", marks=pytest.mark.slow),
        pytest.param(2, "padded_and_evaluated resumed sft_packed", marks=pytest.mark.slow),
    ],
)
def test_figures_are_those_of_one_process(tmp_path, processes, scenarios):
    alone, split, names = tmp_path / "alone", tmp_path / "split", scenarios.split()
    alone.mkdir()
    split.mkdir()
    succeed(sys.executable, SCRIPT, alone, *names)
    assert_succeeded(torchrun(processes, SCRIPT, split, *names))
    for name in names:
        actual, expected = (json.loads((d / f"{name}.json").read_text()) for d in (split, alone))
        assert actual == pytest.approx(expected, rel=1e-4), name


@pytest.mark.model
@pytest.mark.slow
def test_fine_tuning_example(tmp_path):
    example, losses = ROOT / "examples/pytorch/fine_tune.py", tmp_path / "losses.json"
    succeed(sys.executable, example, "--attention=sdpa", f"--save-losses={losses}")
    assert "are within" in assert_succeeded(torchrun(4, example, "--cp=2", f"--compare={losses}"))
