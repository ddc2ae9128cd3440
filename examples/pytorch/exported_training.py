"""Trains SmolLM2 through attnc.from_torch, under tp=2 x cp=2 and under ZeRO-1.

The losses must be PyTorch's own.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import attnc

TEXT = " ".join(f"Rank {n} sends its {2 * n + 3} keys to rank {n + 1}." for n in range(4000))
RATE, BETAS, EPSILON = 1e-4, (0.9, 0.999), 1e-6

# A function that takes one step on a batch, and returns the loss.
Step = Callable[[Tensor], Tensor]


class Loss(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Any:
        return self.model(ids, labels=ids, use_cache=False).loss


class Adam(torch.nn.Module):
    """An optimizer as a module, so that its state can be split too."""

    def __init__(self, weights: list[Any]) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(weights)
        self.count = torch.nn.Buffer(torch.zeros(()))
        for at, weight in enumerate(weights):
            self.register_buffer(f"mean_{at}", torch.zeros_like(weight))
            self.register_buffer(f"square_{at}", torch.zeros_like(weight))

    @torch.no_grad()
    def forward(self, *gradients: Tensor) -> None:
        self.count.add_(1)
        corrections = [1 - beta**self.count for beta in BETAS]
        for at, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            mean = self.get_buffer(f"mean_{at}").lerp_(gradient, 1 - BETAS[0])
            square = self.get_buffer(f"square_{at}").lerp_(gradient**2, 1 - BETAS[1])
            weight -= RATE * mean / corrections[0] / ((square / corrections[1]).sqrt() + EPSILON)


def with_pytorch(loss: Loss, example: Tensor) -> Step:
    optimizer = torch.optim.Adam(loss.parameters(), RATE, BETAS, EPSILON)

    def step(ids: Tensor) -> Any:
        optimizer.zero_grad()
        (value := loss(ids)).backward()
        optimizer.step()
        return value.detach()

    return step


def describe(program: attnc.ExportedProgram) -> str:
    first = program.statistics[0]
    return f"{first.peak_bytes / 2**20:.0f} MiB, {first.collectives}"


def with_tensor_and_context_parallelism(loss: Loss, example: Tensor) -> Step:
    # The model has three K/V heads, so one rank takes two.
    shardings = {
        "arg0": "[{}, {cp} zigzag]",
        "*.q_proj.weight": "[{tp} weights [2, 1], {}]",
        "*.gate_proj.weight": "[{tp}, {}]",
    }
    program = attnc.from_torch(
        loss, (example,), gradients=True, mesh={"tp": 2, "cp": 2}, shardings=shardings
    )
    optimizer = torch.optim.Adam(loss.parameters(), RATE, BETAS, EPSILON)

    def step(ids: Tensor) -> Any:
        value, gradients = program(ids)
        for name, weight in loss.named_parameters():
            weight.grad = gradients[name]
        optimizer.step()
        print(f"  rank 0: {describe(program)}")
        return value

    return step


def with_zero(loss: Loss, example: Tensor) -> Step:
    """Each rank gets half of each gradient, updates that half, and gathers the other."""
    mesh, whole, halves = {"dp": 2}, "[...]", "[{dp}, ...]"
    shardings = {"model.*.weight": whole, "arg0": halves, "*.grad": halves}
    program = attnc.from_torch(loss, (example,), gradients=True, mesh=mesh, shardings=shardings)
    weights = tuple(weight.detach() for weight in loss.parameters())
    update = attnc.from_torch(
        Adam(list(loss.parameters())),
        weights,
        mesh=mesh,
        shardings={"weights.*": whole, "{arg,mean_,square_}*": halves},
    )

    def step(ids: Tensor) -> Any:
        value, gradients = program(ids)
        update(*gradients.values())
        print(f"  rank 0: {describe(program)}; the update: {describe(update)}")
        return value

    return step


SETUPS = {
    "PyTorch": with_pytorch,
    "tp=2 x cp=2": with_tensor_and_context_parallelism,
    "ZeRO-1": with_zero,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layers", type=int, help="keeps only the first ones")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=128, help="in each of two sequences")
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.model.layers = model.model.layers[: options.layers]
    ids = torch.tensor(tokenizer.backend_tokenizer.encode(TEXT).ids)
    batches = ids[: options.steps * 2 * options.tokens].view(options.steps, 2, options.tokens)

    histories = []
    for title, prepare in SETUPS.items():
        print(title)
        step = prepare(Loss(copy.deepcopy(model)), batches[0])
        histories.append(torch.stack([step(batch) for batch in batches]))
        print("  losses:", *(f"{loss:.4f}" for loss in histories[-1]))
        if not torch.allclose(histories[-1], histories[0], rtol=1e-3):
            sys.exit("error: the losses differ from PyTorch's")


if __name__ == "__main__":
    main()
