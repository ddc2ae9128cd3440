"""Each program in examples/variants computes what its comment says, and the scripts run."""

import json
import re
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from harness import reference
from harness.checks import check_program
from harness.expectations import expect, expect_both_passes
from harness.programs import Attention
from harness.tools import CPU, ROOT, SM_86, SM_90A, succeed
from harness.variants import alibi, prefix_lm

FOLDER = ROOT / "examples/variants"
LONGNET = "causal, dilated = [[2048, 1], [4096, 2], [8192, 4], [16384, 6], [32768, 12]]"

Layer = partial(Attention, heads=32, kv_heads=8, queries=70, keys=70, head_size=128, mask="causal")

EXAMPLES = {
    "mistral_window": Layer(queries=5, keys=4200, mask="causal, bottom_right, window = [4095, 0]"),
    "gemma2_softcap": Layer(kv_heads=16, scale=144**-0.5, softcap=50.0),
    "gpt_oss_sinks": Layer(
        heads=64, queries=150, keys=150, head_size=64, mask="window = [127, 0]", sinks=True
    ),
    "alibi": Layer(
        kv_heads=32, score=alibi, captures={"slopes": np.float32(2 ** -(np.arange(1, 33) / 4))}
    ),
    "packed_documents": Layer(batch=2, segments=True),
    "prefix_lm": Layer(
        batch=2,
        heads=8,
        kv_heads=1,
        head_size=256,
        mask="",
        where=prefix_lm,
        captures={"prefixes": np.int32([40, 9])},
    ),
    "longnet": Layer(heads=12, kv_heads=12, head_size=64, mask=LONGNET),
    "split_cache_decoding": Layer(
        batch=2, heads=64, queries=2, keys=700, mask="causal, bottom_right", key_lengths=True
    ),
}


def read_program(name):
    ir = (FOLDER / f"{name}.mlir").read_text()
    arguments, results = (
        re.findall(r"%(\w+)", re.search(pattern, ir, re.S)[0])
        for pattern in (r"@main\(.*?\)", r"return .*")
    )
    return SimpleNamespace(ir=ir, arguments=arguments, results=results)


@pytest.mark.devices(CPU, SM_90A)
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.mlir")))
def test_example(device, name):
    case, program = EXAMPLES[name], read_program(name)
    arguments = case.draw_for_backward()
    arguments["ids"] = arguments.get("query_ids")
    if case.softcap:
        # Scores must come near the cap for it to matter.
        arguments["q"] *= 16
    if "dout" in program.arguments:
        expectations = expect_both_passes(case, arguments, device)
    else:
        expectations = expect(reference.forward, case, arguments, device)
    check_program(device, program, arguments, expectations)


@pytest.mark.devices(CPU, SM_86)
def test_training_example(device):
    script = ROOT / "examples/training/train.py"
    lines = succeed(
        *device.launcher, sys.executable, script, f"--target={device.target}", "--steps=4"
    ).stdout.splitlines()
    calls = [json.loads(line[line.index("{") :].replace("'", '"')) for line in lines[::2]]
    assert calls == [{}, {"all_reduce": 1}, {"all_gather": 1, "reduce_scatter": 1}]
    losses = list(map(float, lines[1].split()))
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.model
@pytest.mark.slow
def test_gpt2_example():
    done = succeed(sys.executable, ROOT / "examples/gpt2/greedy.py", "--tokens=3")
    assert len(set(re.findall(r": ('.*?')", done.stdout.replace("{'", "")))) == 1
    assert "'all_reduce': 24" in done.stdout


@pytest.mark.model
@pytest.mark.slow
def test_exported_training_example():
    script = ROOT / "examples/pytorch/exported_training.py"
    done = succeed(sys.executable, script, "--layers=3", "--tokens=32")
    assert len(re.findall(r"losses: [\d. ]+", done.stdout)) == 3
    assert "'reduce_scatter': 30}; the update: " in done.stdout


def test_flax_example():
    done = succeed(sys.executable, ROOT / "examples/jax/flax_transformer.py")
    assert "It has 2 backward ops" in done.stdout
    assert "all_gather" not in done.stdout
