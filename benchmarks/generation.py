"""Times greedy generation on the CPU, on one rank, beside Hugging Face's `generate`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import attnc
from examples.gpt2.model import Generator, Layout, Weights, generate_with_transformers

from . import BenchmarkError
from .tables import format_table
from .timing import Timer

TOKENS = 32
# The lengths of the prompts in each batch.
GPT2_BATCHES = [(16,), (4, 16, 40, 64), (512,), (32,) * 16]
SMOL_BATCHES = [(16,), (512,)]
# Of a logit. In bf16, a near tie may go either way.
MARGIN = 0.25

Prompts = list[list[int]]
Generate = Callable[[Prompts, int], Prompts]


def export(model: Any) -> Generate:
    """The module's cache is in its buffers, which the program writes in place."""
    capacity = max(map(max, SMOL_BATCHES)) + TOKENS
    model.generation_config.update(use_cache=True, cache_implementation="static")
    module = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=capacity)
    model.generation_config.cache_implementation = None
    length = torch.export.Dim("length", max=capacity - 1)
    step = attnc.from_torch(
        module,
        (),
        kwargs={"input_ids": torch.ones(1, 8, dtype=torch.long), "cache_position": torch.arange(8)},
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
    )

    def generate(prompts: Prompts, count: int) -> Prompts:
        (tokens,) = (list(prompt) for prompt in prompts)
        cached = 0
        for _ in range(count):
            ids, positions = torch.tensor([tokens[cached:]]), torch.arange(cached, len(tokens))
            cached = len(tokens)
            tokens.append(int(step(input_ids=ids, cache_position=positions)[0, -1].argmax()))
        return [tokens[-count:]]

    return generate


def check(model: Any, prompts: Prompts, continuations: Prompts) -> None:
    margin = MARGIN if model.dtype == torch.bfloat16 else 0
    for prompt, new in zip(prompts, continuations, strict=True):
        with torch.no_grad():
            logits = model(torch.tensor([prompt + new[:-1]])).logits[0, -len(new) :]
        if (logits.amax(-1) - logits[range(len(new)), new]).max() > margin:
            raise BenchmarkError(f"the tokens differ after a prompt of {len(prompt)}")


def measure(
    title: str, model: Any, ours: Generate, batches: Sequence[tuple[int, ...]]
) -> Iterator[list[str]]:
    generators: dict[str, Generate] = {
        "attnc": ours,
        "Hugging Face": partial(generate_with_transformers, model),
    }
    for lengths in batches:
        prompts = [torch.randint(model.config.vocab_size, (n,)).tolist() for n in lengths]
        calls = {name: partial(generate, prompts, TOKENS) for name, generate in generators.items()}
        check(model, prompts, calls["attnc"]())
        calls["Hugging Face"]()
        timings = Timer(torch.device("cpu"))(calls, cold=False).values()
        own, theirs = (len(lengths) * TOKENS / timing.median for timing in timings)
        span = "-".join(map(str, sorted({min(lengths), max(lengths)})))
        yield [
            title,
            str(len(lengths)),
            span,
            f"{own:.1f}",
            f"{theirs:.1f}",
            f"{own / theirs:.2f}x",
        ]


def run() -> None:
    torch.manual_seed(0)
    load: Any = AutoModelForCausalLM.from_pretrained
    gpt2 = load("openai-community/gpt2")
    generator: Any = Generator(Weights(gpt2), Layout(), "cpu")
    smol = load("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.bfloat16)
    rows = [
        *measure("GPT-2, f32", gpt2, generator.generate, GPT2_BATCHES),
        *measure("SmolLM2-135M, bf16", smol, export(smol), SMOL_BATCHES),
    ]
    print(f"New tokens per second, on {torch.get_num_threads()} threads\n")
    print(format_table(["Model", "Batch", "Prompt", "attnc", "Hugging Face", "Ratio"], rows))
