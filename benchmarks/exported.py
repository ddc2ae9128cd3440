"""Times attnc.from_torch beside PyTorch, and attnc.jax beside jax.nn, on one CPU rank."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import torch
from transformers import AutoModelForCausalLM

import attnc
from attnc.jax import dot_product_attention

from . import BenchmarkError
from .tables import format_table
from .timing import Timer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 16, 256, 1024
# The batch, the length, the heads, the K/V heads, the head size, and whether it is causal.
CALLS = (1, 16, 4, 4, 32, False), (8, 197, 12, 12, 64, False), (1, 2048, 9, 3, 64, True)

# A title, and our call and the peer's. Each returns one array, on which they must agree.
Case = tuple[str, Callable[[], Any], Callable[[], Any]]


def list_torch_cases() -> Iterator[Case]:
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, use_cache=False)
    example, length = torch.zeros(1, 8, dtype=torch.long), {1: torch.export.Dim("length")}
    forward = attnc.from_torch(model, (example,), dynamic_shapes=[length])
    step = attnc.from_torch(
        model, (example,), kwargs={"labels": example}, dynamic_shapes=[length] * 2, gradients=True
    )
    infer = torch.no_grad()(lambda ids: model(ids).logits)

    def train(ids: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(model(ids, labels=ids).loss, list(model.parameters()))[0]

    def train_exported(ids: torch.Tensor) -> Any:
        return step(ids, labels=ids)[1]["model.embed_tokens.weight"]

    passes = {"logits": (lambda ids: forward(ids).logits, infer), "step": (train_exported, train)}
    for name, (ours, theirs) in passes.items():
        for count in TOKENS:
            ids = torch.randint(model.config.vocab_size, (1, count))
            yield f"from_torch: {name}, {count} tokens", partial(ours, ids), partial(theirs, ids)


def compile_pass(attend: Any, is_causal: bool, name: str, arrays: list[Any]) -> Callable[[], Any]:
    forward = partial(attend, is_causal=is_causal)
    gradients = jax.grad(lambda *qkv: (forward(*qkv) ** 2).sum(), (0, 1, 2))
    compiled = jax.jit(forward if name == "forward" else gradients)
    return lambda: jax.tree.leaves(jax.block_until_ready(compiled(*arrays)))[0]


def list_jax_cases() -> Iterator[Case]:
    for name in "forward", "both passes":
        for batch, length, heads, groups, size, is_causal in CALLS:
            arrays = [
                jax.random.normal(jax.random.key(seed), (batch, length, count, size))
                for seed, count in enumerate((heads, groups, groups))
            ]
            yield (
                f"attnc.jax: {name}, {batch} x {length}",
                compile_pass(dot_product_attention, is_causal, name, arrays),
                compile_pass(jax.nn.dot_product_attention, is_causal, name, arrays),
            )


def run() -> None:
    torch.manual_seed(0)
    rows = []
    for cases in list_jax_cases, list_torch_cases:
        for title, ours, theirs in cases():
            actual, expected = ours(), theirs()
            if not abs(actual - expected).max() <= 1e-3 * abs(expected).max():
                raise BenchmarkError(f"the results differ in {title}")
            timings = Timer(torch.device("cpu"))({"ours": ours, "theirs": theirs}, cold=False)
            own, other = (timing.median * 1e3 for timing in timings.values())
            rows.append([title, f"{own:.4g}", f"{other:.4g}", f"{other / own:.2f}x"])
    print(f"Milliseconds in f32, on {torch.get_num_threads()} threads\n")
    print(format_table(["Case", "attnc", "Peer", "Ratio"], rows, left=1))
