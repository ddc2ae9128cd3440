"""The page of --explain, odd names in each format, and the files that it writes."""

import json
import os
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from harness.explain import Page, on_sequence, report
from harness.programs import LAYOUTS, Small, on_qkv, split
from harness.reference import final_counts, held_positions, pair_counts
from harness.tools import attempt, succeed, tool

FORMS = ["text", "json", "html"]
DILATED = "causal, dilated = [[16, 1], [50, 4], [100, 8]]"


def draw(case):
    return Page(report(case.forward().ir, "html")).read_mask()


def list_owners(layout, extent, parts):
    owners = np.empty(extent, dtype=int)
    for part in range(parts):
        owners[held_positions(layout, extent, parts, part)] = part
    return owners


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("strategy", ["ring", "all_gather", "split_kv"])
def test_a_pair_has_the_colour_of_its_rank(strategy, layout):
    mask = "bottom_right, window = [30, 2]"
    case = on_sequence(layout, queries=70, keys=110, mask=mask, strategy=strategy)
    if strategy == "split_kv":
        owners = list_owners(layout, case.keys, 3)
    else:
        owners = list_owners(layout, case.queries, 3)[:, None]
    np.testing.assert_array_equal(draw(case), np.where(pair_counts(case)[0], owners, -1))


def test_colours_under_mixed_axes():
    sharding = split(batch="{dp} weights [0, 1]", rows="{s, r, u}")
    strategy = "s = split_kv, r = ring, u = all_to_all"
    mesh = "dp = 2, r = 2, s = 2, u = 2"
    case = Small(mesh=mesh, shardings=on_qkv(sharding), mask=DILATED, strategy=strategy)
    half = np.arange(100) // 50
    ranks = 8 + 4 * half[:, None] + 2 * half
    np.testing.assert_array_equal(draw(case), np.where(pair_counts(case)[0], ranks, -1))


@pytest.mark.parametrize(
    "mask", ["window = [0, 0]", "causal", "dilated = [[7, 2], [300, 16], [1000, 33]]"]
)
def test_a_cell_counts_if_any_of_its_pairs_does(mask):
    case = on_sequence("zigzag", heads=2, queries=1000, keys=1000, mask=mask, strategy="ring")
    grid, starts = draw(case), np.arange(192) * 1000 // 192
    owners = list_owners("zigzag", 1000, 3)

    def coarsen(pairs):
        return np.maximum.reduceat(np.maximum.reduceat(pairs, starts, 0), starts, 1) > 0

    pairs = pair_counts(case)[0]
    np.testing.assert_array_equal(grid >= 0, coarsen(pairs))
    for rank in range(3):
        assert coarsen(pairs * (owners == rank)[:, None])[grid == rank].all()


def test_fine_stripes_show_every_rank():
    grid = draw(on_sequence("striped", 4, queries=192 * 8, keys=192 * 8, strategy="ring"))
    assert set(grid[:, 0]) == {0, 1, 2, 3}


@pytest.mark.parametrize("strategy", ["all_gather", "split_kv"])
def test_the_page_is_small_and_loads_nothing(strategy):
    case = on_sequence("striped", 1024, queries=2**20, keys=2**20, strategy=strategy)
    page = Page(report(case.both_passes().ir, "html"))
    assert len(page.source) < 100_000
    references = [values.get(name) for _, values in page.elements for name in ("href", "src")]
    assert set(references) == {None, "#mask0"}
    assert not any(word in page.source for word in ("<script", "url(", "@import"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("empty", ["batch", "queries", "keys"])
def test_empty_tensors(empty, form):
    text = report(on_sequence(**{empty: 0}).both_passes().ir, form)
    assert "attn.sdpa_backward" in text
    assert "nan" not in text.lower()


def test_names_are_escaped(tmp_path):
    # Markup, quotes, an escape, a newline, a C1 control, a change of direction and invalid UTF-8.
    name = r"<i>&'\22\1B\0A\C2\9B\E2\80\AE\FF\C3\A9"
    ir = on_sequence().both_passes().ir.replace("cp", f'"{name}"').replace("main", f'"{name}"')
    path = tmp_path / os.fsdecode(b"<i>\x1b\xff.mlir")
    path.write_text(ir)
    text, data, html = (
        succeed(tool("attn-compile"), path, f"--explain={form}", encoding="utf-8").stdout
        for form in FORMS
    )

    page = Page(html)
    assert "i" not in {tag for tag, _ in page.elements}
    for shown in (text, page.text):
        assert "in @<i>&'\"\\1B\\0A\\C2\\9B\\E2\\80\\AE\\FF\u00e9, at" in shown
        assert r"<i>\1B\FF.mlir:" in shown
        assert {c for c in shown if unicodedata.category(c).startswith("C")} == {"\n"}

    data, decoded = json.loads(data), "<i>&'\"\x1b\n\x9b\u202e\ufffd\u00e9"
    (function,) = data["functions"]
    assert data["mesh"] == [{"axis": decoded, "size": 3}]
    assert function["name"] == decoded
    assert list(function["ops"][0]["strategy"]) == [decoded]
    assert function["ops"][0]["location"]["file"].endswith("<i>\x1b\ufffd.mlir")


def test_only_the_report_is_written(tmp_path):
    (tmp_path / "model.mlir").write_text(on_sequence().forward().ir)

    def run(*options):
        return succeed(tool("attn-compile"), "model.mlir", *options, cwd=tmp_path).stdout

    assert run("--explain", "--target=cuda,sm_86", "-o", "report.txt") == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.mlir", "report.txt"]
    assert (tmp_path / "report.txt").read_text() == run("--explain", "--target=sm_90a")
    assert run("--explain") == run("--explain", "--target=cpu", "-o", "-")


@pytest.mark.parametrize("output", ["new", "earlier", "model.mlir"])
def test_an_error_leaves_the_files_alone(output, tmp_path):
    files = {"model.mlir": on_sequence(machine="attn.memory_limit = 9").forward().ir, "earlier": ""}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    done = attempt(tool("attn-compile"), "model.mlir", "--explain=html", "-o", output, cwd=tmp_path)
    assert done.returncode == 1
    assert ("is an input" if output == "model.mlir" else "does not fit") in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_balanced_is_drawn_for_typical_documents():
    case = on_sequence("balanced", offsets=(0, 10, 75, 100), strategy="ring")
    program = replace(case.forward(), typical_offsets=case.offsets)
    grid = Page(report(program.ir, "html")).read_mask()
    np.testing.assert_array_equal(grid >= 0, final_counts(case, {})[0, 0] > 0)
    pairs = np.bincount(grid[grid >= 0])
    assert np.bincount(grid.diagonal()).tolist() == [34, 33, 33]
    assert pairs.max() <= 1.05 * pairs.mean()
