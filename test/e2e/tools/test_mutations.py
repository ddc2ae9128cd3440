"""Damaged copies of the examples compile or get a diagnostic. None crashes or hangs a tool."""

import random
import re
import subprocess

import pytest

from harness.tools import ROOT, tool

SOURCES = [
    *sorted(ROOT.glob("examples/variants/*.mlir")),
    *sorted(ROOT.glob("examples/llama3/*.mlir")),
    ROOT / "examples/training/step.mlir",
    ROOT / "examples/inference/pipeline.mlir",
]
NUMBERS = [0, 1, 2, 3, 7, -1, 255, 257, 65536, 2**31 - 1, 2**31, 2**48, 2**63 - 1, 2**64, "?"]
# Each may stand for another of its kind, which the parser then often accepts.
KINDS = [
    ["f16", "bf16", "f32", "f64", "f80", "i1", "i7", "i32", "i64", "index"],
    ["zigzag", "striped", "striped 3", "weights [0, 1]", ""],
    ["causal", "bottom_right", "window = [0, 0]", "dilated = [[3, 2]]"],
    ["ring", "all_to_all", "split_kv", "all_gather", "auto"],
    ["parallel", "reduction"],
]
PATTERNS = [r"%\w+", r"!\w+", r"#\w+(?![.\w])", r"\{[\w, ]*\}", r"(?:arith|math)\.\w+", r"\w+|\S"]


def mutate(text, chance):
    def replace(pattern, choices=None):
        found = list(re.finditer(pattern, text))
        if not found:
            return text
        place = chance.choice(found)
        new = chance.choice(choices or [each[0] for each in found])
        return f"{text[: place.start()]}{new}{text[place.end() :]}"

    match chance.randrange(10):
        case 0 | 1 | 2:
            return replace(r"(?:(?<=[x<\[ ])\d+|\?)(?![\d.])", NUMBERS)
        case 3 | 4:
            kind = chance.choice(KINDS)
            return replace("|".join(map(re.escape, filter(None, kind))), kind)
        case 5 | 6 | 7 | 8:
            return replace(chance.choice(PATTERNS))
        case _:
            return replace(r".+\n", ["", chance.choice(text.splitlines(keepends=True))])


def survives(folder, *options):
    """Returns whether the program was accepted."""
    command = [tool("attn-compile"), "model.mlir", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    said = done.stderr.decode(errors="replace")
    assert done.returncode in (0, 1), said
    assert done.returncode == 0 or re.search(r"model\.mlir.*error", said), said
    return done.returncode == 0


def test_mutated_text(seed, tmp_path):
    chance, source = random.Random(seed), SOURCES[seed % len(SOURCES)]
    text = re.sub(r"//.*", "", source.read_text())
    accepted = text
    # Damage that is accepted adds up, which takes it to the later stages.
    for _ in range(8):
        mutant = mutate(accepted, chance)
        (tmp_path / "model.mlir").write_text(mutant)
        print(mutant)
        if survives(tmp_path, "--explain=html", "-o", "report.html"):
            accepted = mutant
    (tmp_path / "model.mlir").write_text(accepted)
    print(accepted)
    survives(tmp_path, f"--target={chance.choice(['sm_86', 'sm_90a'])}", "--emit=ptx", "-o", "a")


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_unchanged_text_is_accepted(source, tmp_path):
    (tmp_path / "model.mlir").write_text(source.read_text())
    assert survives(tmp_path, "--explain")
