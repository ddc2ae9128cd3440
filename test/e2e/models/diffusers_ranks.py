"""Runs under torchrun."""

import copy
from types import SimpleNamespace

import torch
import torch.distributed as dist
from diffusers import ContextParallelConfig, FluxTransformer2DModel, WanTransformer3DModel
from diffusers.models.attention_dispatch import dispatch_attention_fn
from torch.distributed.device_mesh import init_device_mesh

import attnc.diffusers  # noqa: F401

SIZES = {"num_layers": 1, "attention_head_dim": 16, "num_attention_heads": 2, "in_channels": 4}


def make_flux(images, texts):
    widths = {"joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": (4, 4, 8)}
    return FluxTransformer2DModel(num_single_layers=1, **SIZES, **widths), {
        "hidden_states": torch.randn(2, images, 4),
        "encoder_hidden_states": torch.randn(2, texts, 8),
        "pooled_projections": torch.randn(2, 8),
        "img_ids": torch.randn(images, 3),
        "txt_ids": torch.randn(texts, 3),
    }


def make_wan():
    return WanTransformer3DModel(out_channels=4, text_dim=8, ffn_dim=16, **SIZES), {
        "hidden_states": torch.randn(2, 4, 3, 8, 8),
        "encoder_hidden_states": torch.randn(2, 6, 8),
    }


def check_model(model, inputs, **parallel):
    inputs |= {"timestep": torch.tensor([0.3, 0.8]), "return_dict": False}
    ours = copy.deepcopy(model)
    model.set_attention_backend("native")
    ours.set_attention_backend("attnc")
    expected = model(**inputs)
    torch.testing.assert_close(ours(**inputs), expected)
    ours.enable_parallelism(config=ContextParallelConfig(**parallel))
    torch.testing.assert_close(ours(**inputs), expected)


def check_masks_and_gradients():
    config = ContextParallelConfig(ring_degree=2, ring_anything=True)
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("ring", "ulysses"))
    config.setup(dist.get_rank(), 2, torch.device("cpu"), mesh)
    own = slice(0, 7) if dist.get_rank() == 0 else slice(7, 12)
    inputs = [torch.randn(2, 12, 2, 16, requires_grad=True) for _ in range(3)]
    is_token, bias = torch.arange(12) < torch.tensor([[12], [9]]), torch.randn(1, 2, 12, 12)
    for whole, given in (is_token, is_token[:, own]), (is_token, is_token), (bias, bias):
        expected = dispatch_attention_fn(*inputs, whole, backend="native")
        actual = dispatch_attention_fn(
            *(x[:, own] for x in inputs),
            given,
            backend="attnc",
            parallel_config=SimpleNamespace(context_parallel_config=config),
        )
        torch.testing.assert_close(actual, expected[:, own])
        gradients = (torch.autograd.grad(out.square().sum(), inputs) for out in (actual, expected))
        torch.testing.assert_close(*([x[:, own] for x in each] for each in gradients))


# Diffusers splits a model only over accelerators.
torch.accelerator.device_count = lambda: 1
torch._C._get_accelerator = lambda: torch.device("cpu")
dist.init_process_group("cpu:gloo")
torch.manual_seed(0)
check_model(*make_flux(24, 6), ring_degree=2)
check_model(*make_flux(24, 5), ulysses_degree=2, ulysses_anything=True)
check_model(*make_wan(), ulysses_degree=2)
check_masks_and_gradients()
print(f"rank {dist.get_rank()} passed")
dist.destroy_process_group()
