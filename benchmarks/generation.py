"""Times GPT-2's greedy generation on the CPU, on one rank, beside Hugging Face's `generate`."""

from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from examples.gpt2.model import Generator, Layout, Weights, generate_with_transformers

from . import BenchmarkError
from .tables import format_table
from .timing import Timer

MODEL = "openai-community/gpt2"
TOKENS = 32
# The lengths of the prompts in each batch.
BATCHES = [(16,), (4, 16, 40, 64), (512,), (32,) * 16]


def run() -> None:
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    generators: dict[str, Any] = {
        "attnc": Generator(Weights(model), Layout(), "cpu").generate,
        "Hugging Face": partial(generate_with_transformers, model),
    }
    torch.manual_seed(0)
    rows = []
    for lengths in BATCHES:
        prompts = [torch.randint(model.config.vocab_size, (n,)).tolist() for n in lengths]
        calls = {name: partial(generate, prompts, TOKENS) for name, generate in generators.items()}
        tokens, expected = (call() for call in calls.values())
        if tokens != expected:
            raise BenchmarkError(f"the tokens differ after prompts of the lengths {lengths}")
        timings = Timer(torch.device("cpu"))(calls, cold=False).values()
        ours, theirs = (len(lengths) * TOKENS / timing.median for timing in timings)
        span = "-".join(map(str, sorted({min(lengths), max(lengths)})))
        rows.append(
            [str(len(lengths)), span, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x"]
        )
    print(f"New tokens per second of {MODEL} in f32, on {torch.get_num_threads()} threads\n")
    print(format_table(["Batch", "Prompt", *generators, "Ratio"], rows, left=0))
