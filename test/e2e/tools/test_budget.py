"""The options --budget, --hang-limit and --outcomes, on small suites of their own."""

import os
import re
import sys
from contextlib import suppress

import psutil

from harness.tools import attempt

CASES = """
import pytest

@pytest.mark.parametrize("device", ["x", "y"])
@pytest.mark.parametrize("size", range(3))
def test_many(device, size): pass

@pytest.mark.parametrize("size", range(2))
def test_few(size): pass

def test_one(): pass
"""

SLEEPER = """
import pathlib, subprocess, time, pytest

def test_passes(): pass
def test_fails(): assert 1 + 1 == 3
def test_skips(): pytest.skip("by itself")

def test_sleeps():
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    pathlib.Path("child").write_text(str(child.pid))
    time.sleep(60)

def test_last(): pass
"""

DEAF = """
import signal, time

def test_deaf():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    time.sleep(60)

def test_last(): pass
"""


def run_suite(folder, source, *options):
    (folder / "test_suite.py").write_text(source)
    command = sys.executable, "-m", "pytest", "-p", "budget", "--outcomes=outcomes.md", *options
    return attempt(*command, cwd=folder, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def read_outcomes(folder):
    sections = (folder / "outcomes.md").read_text().split("\n### ")[1:]
    return {
        test: section.splitlines()[0]
        for section in sections
        for test in re.findall(r"^- `test_suite.py::test_(\w+)`", section, re.M)
    }


def test_functions_and_devices_take_turns(tmp_path):
    done = run_suite(tmp_path, CASES, "--budget=60", "--collect-only", "-q")
    kinds = re.findall(r"::test_(\w+)(?:\[\d(-\w)?\])?", done.stdout)
    many = ["many-x", "many-y"]
    assert list(map("".join, kinds)) == [*many, "few", "one", *many, "few", *many]


def test_the_budget_ends_the_run(tmp_path):
    run_suite(tmp_path, SLEEPER, "--budget=4")
    assert read_outcomes(tmp_path) == {
        "passes": "Passed",
        "fails": "Failed",
        "skips": "Skipped",
        "sleeps": "Unfinished",
        "last": "Not run",
    }
    assert "assert (1 + 1) == 3" in (tmp_path / "outcomes.md").read_text()


def test_a_hung_test_fails_and_leaves_no_process(tmp_path):
    done = run_suite(tmp_path, SLEEPER, "--budget=600", "--hang-limit=1", "-k", "sleeps or last")
    assert done.returncode == 1
    assert read_outcomes(tmp_path) == {"sleeps": "Failed", "last": "Passed"}
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "child").read_text()))
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_hang_outside_python_costs_only_a_worker(tmp_path):
    done = run_suite(tmp_path, DEAF, "--budget=600", "--hang-limit=1", "-p", "xdist", "-n", "1")
    assert read_outcomes(tmp_path) == {"deaf": "Failed", "last": "Passed"}
    assert "in test_deaf" in done.stderr
