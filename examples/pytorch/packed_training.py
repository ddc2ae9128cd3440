"""A training step on balanced packed documents, with FSDP2 and activation checkpointing.

    torchrun --nproc-per-node=2 examples/pytorch/packed_training.py

The exit status is 1 unless one process with PyTorch's attention has the same loss and gradients.
"""

import argparse
import os
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorWithFlattening
from transformers.modeling_layers import GradientCheckpointingLayer

import attnc.transformers  # noqa: F401
from attnc.torch import split_batch

DOCUMENTS = [
    "Each rank holds two chunks of the sequence, an early one and a late one, so all work alike.",
    "Short one.",
    "A document may begin on one rank and end on another, and its tokens see only each other.",
]
# Relative to the loss, and to the largest element of each gradient.
TOLERANCE = 1e-3


def load(name: str, attention: str, device: str) -> Any:
    model: Any = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation=attention, use_cache=False
    )
    return model.to(device).train()


def step_on_mesh(model: Any, batch: Any, mesh: DeviceMesh) -> dict[str, Tensor]:
    model.gradient_checkpointing_enable()
    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            fully_shard(module, mesh=mesh)
    fully_shard(model, mesh=mesh)

    loss = model(**split_batch(batch, mesh, "balanced")).loss
    loss.backward()

    mean = loss.detach() / mesh.size()
    dist.all_reduce(mean)
    return {"loss": mean} | {name: p.grad.full_tensor() for name, p in model.named_parameters()}


def step_alone(model: Any, batch: Any) -> dict[str, Tensor]:
    loss = model(**batch).loss
    loss.backward()
    return {"loss": loss.detach()} | {name: p.grad for name, p in model.named_parameters()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    dist.init_process_group(dist.get_default_backend_for_device(options.device))
    mesh = init_device_mesh(options.device, (int(os.environ["WORLD_SIZE"]),))
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    collate: Any = DataCollatorWithFlattening
    packed = collate()([tokenizer(text) for text in DOCUMENTS])
    batch = {name: tensor.to(options.device) for name, tensor in packed.items()}

    ours = step_on_mesh(load(options.model, "attnc", options.device), batch, mesh)
    is_first = dist.get_rank() == 0
    dist.destroy_process_group()
    if not is_first:
        return 0
    theirs = step_alone(load(options.model, "sdpa", options.device), batch)
    errors = torch.stack(
        [(ours[name] - x).abs().max() / x.abs().max() for name, x in theirs.items()]
    )
    print(
        f"{batch['input_ids'].numel()} tokens: loss {ours['loss']:.6f}, alone {theirs['loss']:.6f}"
    )
    print(
        f"{len(errors) - 1} gradients are within {errors[1:].max():.1e} of their largest elements"
    )
    return int(not errors.max() <= TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
