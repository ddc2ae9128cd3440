"""The benchmark's table of traffic."""

import pytest

from benchmarks import traffic
from benchmarks.__main__ import main
from benchmarks.traffic import HEADS, KV_HEADS, Scenario
from harness.programs import Attention
from harness.reference import held_positions, pair_counts
from harness.tools import BUILD

SMALL_SCENARIOS = [
    Scenario("full"),
    Scenario("causal", causal=True, zigzag=True),
    Scenario("window", causal=True, window=30),
    Scenario("dilated", causal=True, branches=((16, 1), (64, 16), (200, 64))),
    Scenario("both ways", branches=((50, 12),), zigzag=True),
]


@pytest.mark.parametrize("scenario", SMALL_SCENARIOS, ids=lambda scenario: scenario.name)
def test_rows_needed_are_those_of_the_whole_mask(scenario):
    tokens, ranks = 200, 3
    case = Attention(heads=HEADS, queries=tokens, keys=tokens, mask=scenario.mask)
    pairs = pair_counts(case).reshape(KV_HEADS, -1, tokens, tokens)
    owners = traffic.list_owners(scenario, tokens, ranks)
    for rank in range(ranks):
        own = held_positions("zigzag" if scenario.zigzag else "", tokens, ranks, rank)
        is_seen = pairs[:, :, own].any(axis=(1, 2))
        is_seen[:, own] = False
        assert traffic.count_needed_rows(scenario, owners == rank) == is_seen.sum()


def test_table(monkeypatch, capsys):
    monkeypatch.setattr(traffic, "RANKS", (8,))
    assert main(["traffic", f"--build={BUILD}"]) == 0
    text = capsys.readouterr().out
    lines = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
    header, _, *cells = [[cell.strip() for cell in line] for line in lines]
    rows = {row[0]: dict(zip(header, row, strict=True)) for row in cells}

    assert all("modelled" in title for title in header if title.endswith("ms"))
    # K and V are 512 MiB, of which a rank has an eighth. A halo is 4,095 rows of 4 KiB.
    assert {row["All-gather"] for row in rows.values()} == {"448.00"}
    assert rows["4k window"]["auto"] == "16.00"
    for name in ("full", "causal", "4k window"):
        assert rows[name]["ring"] == rows[name]["Rows needed"]
    assert rows["decoding"]["auto chooses"] == "split_kv"
