"""The benchmark of two CPU ranks on a slow link."""

import pytest

from benchmarks import overlap
from benchmarks.__main__ import main
from harness.tools import BUILD


def run_overlap(capsys):
    assert main(["overlap", f"--build={BUILD}"]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_every_strategy_runs_on_the_link(monkeypatch, capsys):
    monkeypatch.setattr(overlap, "SHAPE", (1, 4, 64, 8))
    expected = [[strategy, each] for strategy in overlap.STRATEGIES for each in overlap.PASSES]
    assert [row[:2] for row in run_overlap(capsys)] == expected


@pytest.mark.timed
def test_transfers_hide_behind_the_products(capsys):
    """The target needs two idle cores. Beside other tests, only the larger gap is certain."""
    for *_, with_overlap, without, _ in run_overlap(capsys):
        assert float(with_overlap.rstrip("%")) + 10 < float(without.rstrip("%"))
