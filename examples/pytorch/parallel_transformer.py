"""Trains a two-layer transformer under `parallelize_module`, beside the unsharded model.

    torchrun --nproc-per-node=2 examples/pytorch/parallel_transformer.py

The model knows nothing of the ranks, and keeps its head count. The unsharded one uses PyTorch's
attention. The exit status is 1 if the two drift apart.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

from attnc.torch import scaled_dot_product_attention

VOCABULARY, WIDTH, HEADS, KV_HEADS, HEAD_SIZE = 50, 64, 4, 2, 16
STEPS = 5
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}


class Layer(nn.Module):
    def __init__(self, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.attend = attend
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.q = nn.Linear(WIDTH, HEADS * HEAD_SIZE, bias=False)
        self.k = nn.Linear(WIDTH, KV_HEADS * HEAD_SIZE, bias=False)
        self.v = nn.Linear(WIDTH, KV_HEADS * HEAD_SIZE, bias=False)
        self.o = nn.Linear(HEADS * HEAD_SIZE, WIDTH, bias=False)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        q = self.q(y).unflatten(2, (HEADS, HEAD_SIZE)).transpose(1, 2)
        k = self.k(y).unflatten(2, (KV_HEADS, HEAD_SIZE)).transpose(1, 2)
        v = self.v(y).unflatten(2, (KV_HEADS, HEAD_SIZE)).transpose(1, 2)
        y = self.attend(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.o(y.transpose(1, 2).flatten(2))
        out: Tensor = x + self.down(nn.functional.gelu(self.up(self.norm2(x))))
        return out


def make_model(attend: Callable[..., Tensor]) -> nn.Sequential:
    torch.manual_seed(0)
    embedding, head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
    return nn.Sequential(embedding, Layer(attend), Layer(attend), head)


def make_plan(kind: str) -> dict[str, ParallelStyle]:
    """`tensor` splits the heads, `sequence` also the norms' rows, and `context` attention's."""
    between = Replicate() if kind == "tensor" else Shard(1)
    attended = Shard(1) if kind == "context" else Shard(2)
    widen: dict[str, Any] = {"input_layouts": between, "use_local_output": False}
    stream: dict[str, Any] = {"output_layouts": between, "use_local_output": kind == "tensor"}
    plan: dict[str, ParallelStyle] = {
        "0": RowwiseParallel(input_layouts=Replicate(), **stream),
        "3": ColwiseParallel(input_layouts=between, output_layouts=Replicate()),
    }
    for layer in "12":
        plan[f"{layer}.up"] = ColwiseParallel(**widen)
        for name in "qkv":
            plan[f"{layer}.{name}"] = ColwiseParallel(output_layouts=attended, **widen)
        plan[f"{layer}.o"] = RowwiseParallel(input_layouts=attended, **stream)
        plan[f"{layer}.down"] = RowwiseParallel(**stream)
        if kind != "tensor":
            plan[f"{layer}.norm1"] = plan[f"{layer}.norm2"] = SequenceParallel()
    return plan


def train(model: nn.Module, tokens: Tensor) -> list[Tensor]:
    """Returns the losses, and then the parameters."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.5, foreach=False), []
    for _ in range(STEPS):
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:])
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        losses.append(loss.detach())
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    return [torch.stack(losses), *(p.detach() for p in whole)]


def compare(mesh: DeviceMesh, kind: str, dtype: str) -> bool:
    place = mesh.device_type, getattr(torch, dtype)
    unsharded = make_model(nn.functional.scaled_dot_product_attention).to(*place)
    sharded = make_model(scaled_dot_product_attention).to(*place)
    parallelize_module(sharded, mesh, make_plan(kind))
    tokens = torch.randint(VOCABULARY, (3, 33)).to(mesh.device_type)
    ours, theirs = train(sharded, tokens), train(unsharded, tokens)
    error = torch.stack([(a - b).abs().max() for a, b in zip(ours, theirs, strict=True)]).max()
    if dist.get_rank() == 0:
        losses = " ".join(f"{loss:.4f}" for loss in ours[0])
        print(f"{kind:8} {dtype}: losses {losses}; losses and weights are within {error:.1e}")
    return bool(error <= TOLERANCES[dtype])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    dist.init_process_group(dist.get_default_backend_for_device(device))
    mesh = init_device_mesh(device, (int(os.environ["WORLD_SIZE"]),))
    kinds = "tensor", "sequence", "context"
    agreements = [compare(mesh, kind, dtype) for kind in kinds for dtype in TOLERANCES]
    dist.destroy_process_group()
    return int(not all(agreements))


if __name__ == "__main__":
    raise SystemExit(main())
