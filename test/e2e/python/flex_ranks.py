"""Runs under torchrun, on four CPU processes. The arguments name cases of `harness.flex`."""

import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard

from attnc import Statistics
from attnc.torch import flex_attention, restore_sequence, split_sequence
from attnc.torch import scaled_dot_product_attention as attention
from attnc.torch._peers import find_peers, register_mesh
from harness.flex import CASES, assert_same_with_gradients, attend, draw

LENGTH = 144


def distribute(x, mesh, placements):
    return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim).redistribute(mesh, placements)


def check_dtensors(mesh, score_mod, mask_mod):
    inputs = draw(LENGTH)
    parts = (distribute(x, mesh, [Shard(1), Shard(2)]) for x in inputs)
    out = flex_attention(*parts, score_mod, enable_gqa=True, mask_mod=mask_mod).full_tensor()
    assert_same_with_gradients(out, attend(*inputs, score_mod, mask_mod), inputs)


def attend_to_shards(function, inputs, mesh, layout, **keywords):
    parts = (split_sequence(x, mesh, layout, dim=2) for x in inputs)
    keywords |= {"mesh": mesh, "layout": layout, "seq_len": LENGTH, "strategy": "ring"}
    out = function(*parts, enable_gqa=True, **keywords)
    return restore_sequence(out, mesh, layout, seq_len=LENGTH, dim=2)


def check_shards(mesh, score_mod, mask_mod):
    inputs = draw(LENGTH)
    for x in inputs:
        x.register_hook(lambda own: dist.all_reduce(own := own.contiguous().clone()) or own)
    functions = {"score_mod": score_mod, "mask_mod": mask_mod}
    out = attend_to_shards(flex_attention, inputs, mesh, "zigzag", **functions)
    copies = [x.detach().requires_grad_() for x in inputs]
    expected = attend(*copies, **functions)
    for result in out, expected:
        result.square().sum().backward()
    torch.testing.assert_close(out, expected, atol=2e-5, rtol=1e-5)
    gradients = ([x.grad for x in each] for each in (inputs, copies))
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=1e-5)


def check_traffic(mesh):
    def count_bytes(function, **keywords):
        attend_to_shards(function, draw(LENGTH), mesh, "contiguous", **keywords)
        (link,) = find_peers(register_mesh(mesh))._links.values()
        total = torch.tensor(Statistics.read(link.context.handle).bytes_received)
        dist.all_reduce(total)
        return int(total)

    window = count_bytes(flex_attention, mask_mod=CASES["window"](LENGTH)[1])
    assert 0 < window == count_bytes(attention, is_causal=True, window=(20, 0))
    # Each rank has 36 tokens. The second and the fourth need 2 and 6 keys of the one before.
    ids = torch.repeat_interleave(torch.tensor([34, 38, 30, 42]))
    documents = count_bytes(
        flex_attention, mask_mod=lambda b, h, i, j: (ids[i] == ids[j]) & (j <= i)
    )
    assert documents * 3 * 20 == window * (2 + 6)


dist.init_process_group("gloo")
torch.manual_seed(0)
line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
check_traffic(line)
for name in sys.argv[1:]:
    check_shards(line, *CASES[name](LENGTH))
    check_dtensors(square, *CASES[name](LENGTH))
print(f"rank {dist.get_rank()} passed")
dist.destroy_process_group()
