"""Runs under torchrun, on four CPU processes. The arguments name cases of `harness.flex`."""

import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.nn.attention.flex_attention import AuxRequest

from attnc import Statistics
from attnc.torch import flex_attention, restore_sequence, split_sequence
from attnc.torch import scaled_dot_product_attention as attention
from attnc.torch._peers import find_peers, register_mesh
from harness.flex import CASES, assert_same_with_gradients, attend, compute_scores, draw, learn
from harness.torch_checks import draw_lists, mark_listed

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


def check_learning(line, square):
    inputs, (score_mod, tables) = draw(LENGTH), learn(LENGTH)
    parts = (distribute(x, square, [Shard(1), Shard(2)]) for x in inputs)
    request = AuxRequest(max_scores=True)
    out, aux = flex_attention(*parts, score_mod, enable_gqa=True, return_aux=request)
    torch.testing.assert_close(
        aux.max_scores.full_tensor(), compute_scores(*inputs[:2], score_mod).amax(-1)
    )
    dout = torch.randn_like(inputs[0])
    expected = torch.autograd.grad(attend(*inputs, score_mod), tables, dout)
    actual = torch.autograd.grad(out.full_tensor(), tables, dout)
    torch.testing.assert_close(actual, expected, atol=3e-4, rtol=1e-4)

    # Each rank gets a share, as it would of any other parameter's gradient.
    out = attend_to_shards(flex_attention, inputs, line, "zigzag", score_mod=score_mod)
    shares = torch.autograd.grad(out, tables, dout)
    for share in shares:
        dist.all_reduce(share)
    torch.testing.assert_close(shares, expected, atol=3e-4, rtol=1e-4)


def check_lists(line, square):
    inputs = draw(LENGTH)
    for block_size, is_own in ((16, 16), False), ((1, 1), True), ((6, 8), True):
        lists = draw_lists((1, 2), block_size, LENGTH, LENGTH)
        mask = mark_listed(lists, block_size, 4, LENGTH, LENGTH)
        expected = attention(*inputs, mask, enable_gqa=True)
        given = split_sequence(lists, line, "zigzag", dim=2) if is_own else lists
        out = attend_to_shards(
            attention, inputs, line, "zigzag", key_blocks=given, block_size=block_size
        )
        torch.testing.assert_close(out, expected, atol=2e-5, rtol=1e-5)
    *parts, lists = (distribute(x, square, [Shard(1), Shard(2)]) for x in (*inputs, lists))
    out = attention(*parts, enable_gqa=True, key_blocks=lists, block_size=block_size)
    assert_same_with_gradients(out.full_tensor(), expected, inputs)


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
check_learning(line, square)
check_lists(line, square)
for name in sys.argv[1:]:
    check_shards(line, *CASES[name](LENGTH))
    check_dtensors(square, *CASES[name](LENGTH))
print(f"rank {dist.get_rank()} passed")
dist.destroy_process_group()
