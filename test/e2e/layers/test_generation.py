"""The GPT-2 of the examples, with a cache, on small random weights and on its own."""

import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.gpt2.model import Generator, Layout, Weights, generate_with_transformers
from harness.tools import CPU, ROOT, SM_86, succeed

pytestmark = pytest.mark.devices(CPU, SM_86)

PROMPTS = [[3], [1, 4, 1, 5, 9, 2, 6], [5, 3, 5]]
TOKENS = 6
LAYOUTS = {
    "one-rank": {},
    "split-cache": {"tp": 2, "cp": 2, "stripe": 2},
    "stages": {"tp": 2, "stages": (3, 1), "micro_batches": 2},
}


@pytest.fixture(scope="module")
def small_model():
    """Returns its pickled weights, and Hugging Face's tokens."""
    import torch

    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 512, "n_embd": 32, "n_layer": 4, "n_head": 4}
    config = transformers.GPT2Config(
        **sizes, bos_token_id=0, eos_token_id=0, tie_word_embeddings=False
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * 0.2
    return pickle.dumps(Weights(model)), generate_with_transformers(model, PROMPTS, TOKENS)


def generate(weights, target, layout):
    """Runs in a process without PyTorch, whose cuBLAS would displace the simulator's."""
    generator = Generator(weights, Layout(**layout), target)
    tokens = generator.generate(PROMPTS, TOKENS)

    def count_a_step(length, capacity):
        generator.prefill(PROMPTS, capacity)
        generator.lengths[:] = length
        for _ in range(2):
            generator.step(np.array([7, 8, 9]))
        ranks = [vars(rank) for rank in generator.function.statistics]
        for rank, counters in enumerate(ranks):
            counters["cache_bytes"] = sum(cache.part(rank).nbytes for cache in generator.caches)
            counters["weight_bytes"] = sum(each.part(rank).nbytes for each in generator.weights)
        return ranks

    return {
        "tokens": tokens,
        "short": count_a_step(8, 16),
        "long": count_a_step(100, 128),
    }


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_small_model(device, name, small_model, tmp_path):
    weights, expected = small_model
    (tmp_path / "weights").write_bytes(weights)
    command = sys.executable, __file__, tmp_path / "weights", device.target, name
    environment = {
        "PYTHONPATH": f"{ROOT}:{os.environ['PYTHONPATH']}",
        "ATTN_CACHE_DIR": str(tmp_path),
    }
    done = succeed(*device.launcher, *command, env=os.environ | environment)
    found = json.loads(done.stdout)
    assert found["tokens"] == expected
    assert len({token for row in found["tokens"] for token in row}) > 3

    for short, long in zip(found["short"], found["long"], strict=True):
        for counter in ("bytes_received", "collectives", "bytes_copied"):
            assert long[counter] == short[counter]
        assert (long["allocations"], long["modules_loaded"]) == (0, 0)
        # So no temporary is like a cache.
        growth = long["cache_bytes"] - short["cache_bytes"]
        assert long["peak_bytes"] - short["peak_bytes"] == growth > 0
    if name == "stages":
        first, _, last, _ = found["long"]
        assert first["cache_bytes"] == 3 * last["cache_bytes"]
        assert first["weight_bytes"] > 3 * last["weight_bytes"]


@pytest.mark.model
@pytest.mark.slow
def test_gpt2():
    done = succeed(sys.executable, ROOT / "examples/gpt2/generate.py", "--check", "--target=cpu")
    assert done.stdout.count("These are Hugging Face's tokens.") == 3


if __name__ == "__main__":
    _, path, target, name = sys.argv
    json.dump(generate(pickle.loads(Path(path).read_bytes()), target, LAYOUTS[name]), sys.stdout)
