"""Every type of model is right or refused, with the oldest and the newest Transformers."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness.tools import ROOT, succeed
from harness.torch_checks import assert_succeeded, torchrun

# A GPU machine need not have it.
pytest.importorskip("transformers")
from attnc.transformers import _models

MANUAL = (ROOT / "docs/transformers.md").read_text()
NEWEST = ROOT / ".venv/transformers-newest"


def read_list(heading):
    paragraph = re.search(rf"^\*\*{heading}\*\*.*?:\n(.*?)\.\n\n", MANUAL + "\n", re.M | re.S)
    return set(paragraph[1].replace(",", " ").split())


def use_newest(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(NEWEST), prepend=os.pathsep)
    found = succeed(sys.executable, "-c", "import transformers; print(transformers.__file__)")
    assert found.stdout.startswith(str(NEWEST))


def test_the_manual_lists_the_types_that_are_admitted():
    assert read_list("Split") == _models.SPLIT
    assert read_list("Split without labels") == _models.SPLIT_WITHOUT_LABELS


def test_the_newest_transformers(monkeypatch, pytestconfig):
    use_newest(monkeypatch)
    wanted = "test_" if pytestconfig.getoption("full") else "mistral or test_tiny_model"
    files = "test_transformers.py", "test_continuous_batching.py"
    tests = map(Path(__file__).with_name, files)
    succeed(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests, "-k", wanted)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_every_type(tmp_path, monkeypatch, release):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if release == "newest":
        use_newest(monkeypatch)
    assert_succeeded(
        torchrun(2, Path(__file__).with_name("model_sweep.py"), tmp_path / "report.json")
    )
    report = json.loads((tmp_path / "report.json").read_text())
    report = {name: outcomes for name, outcomes in report.items() if "not tiny" not in outcomes}
    faults = {
        f"{name}, {how}": outcome
        for name, outcomes in report.items()
        for how, outcome in outcomes.items()
        if not outcome.startswith(("right", "refused", "dense", "unused"))
    }
    assert faults == {}

    def find_right(how, task=""):
        names = [name for name, outcomes in report.items() if outcomes.get(how) == "right"]
        return {name.split()[1] for name in names if name.startswith(task)}

    built = {name.split()[1] for name, outcomes in report.items() if "loading" not in outcomes}
    assert len(find_right("split", "causal")) >= 87
    assert find_right("split") == read_list("Split") & built
    assert find_right("without labels") >= read_list("Split without labels") & built
