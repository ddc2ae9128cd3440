"""Checks that run under torchrun, on two or four processes. The argument is the kind of device."""

import itertools
import os
import sys
from datetime import timedelta
from functools import partial

import pytest
import torch
import torch._inductor.config
import torch.distributed as dist
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.experimental._attention import context_parallel_unshard
from torch.utils.checkpoint import checkpoint

from attnc.torch import (
    DilatedAttention,
    FlashAttention,
    restore_sequence,
    split_batch,
    split_sequence,
)
from attnc.torch import scaled_dot_product_attention as attention
from attnc.torch._peers import find_timeout
from harness.torch_checks import (
    assert_near,
    assert_same_function,
    draw,
    draw_qkv,
    plain_attention,
    weigh,
)

DEVICE = sys.argv[1]
draw, draw_qkv = partial(draw, device=DEVICE), partial(draw_qkv, device=DEVICE)


def distribute(x, mesh, placements):
    """Unlike distribute_tensor, this passes gradients back to `x`."""
    return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim).redistribute(mesh, placements)


def check_dtensors(mesh, inputs, placements, function=attention, strategy="auto", **keywords):
    shards = [distribute(x, mesh, each) for x, each in zip(inputs, placements, strict=True)]
    results = function(*shards, return_lse=True, strategy=strategy, **keywords)
    assert all(list(result.placements) == placements[0] for result in results)
    whole = [result.full_tensor() for result in results]
    assert_same_function(whole, plain_attention(*inputs, **keywords), [*inputs, *keywords.values()])


def split_heads_that_cut_a_group(mesh):
    inputs = draw_qkv(heads=9, kv_heads=3)
    check_dtensors(mesh, inputs, [[Shard(1)]] * 3, is_causal=True, enable_gqa=True)


def split_sequence_with_whole_clauses(mesh):
    bias, sinks = draw((19, 19), (4,))
    documents = torch.arange(38, device=DEVICE).view(2, 19) // 8
    keywords = {"attn_mask": bias, "sinks": sinks, "documents": documents}
    check_dtensors(mesh, draw_qkv(), [[Shard(2)]] * 3, strategy="all_to_all", **keywords)


def other_placements_are_resharded(mesh):
    q, k, v = draw_qkv(batch=1)
    pending = DTensor.from_local(k / mesh.size(), mesh, [Partial()])
    out = attention(distribute(q, mesh, [Shard(0)]), pending, distribute(v, mesh, [Shard(3)]))
    assert_near(out.full_tensor(), plain_attention(q, k, v)[0])


def dtensors_of_any_rank(mesh):
    # Some splits are uneven, and some leave a rank nothing.
    for shape in (9, 16), (3, 9, 16), (3, 2, 3, 9, 16), (2, 1, 3, 2, 9, 16):
        for dim in range(len(shape)):
            inputs, (bias,) = draw(shape, shape, shape), draw((*shape[:-1], 9))
            shards = [distribute(x, mesh, [Shard(dim)]) for x in (*inputs, bias)]
            out = attention(*shards)
            assert dim == len(shape) - 1 or out.placements == (Shard(dim),)
            exact = torch.nn.functional.scaled_dot_product_attention(*inputs, bias)
            assert_same_function([out.full_tensor()], [exact], [*inputs, bias])


def inside_context_parallel(mesh):
    inputs = draw_qkv(queries=16)
    parts = [x.detach().clone() for x in inputs]
    with context_parallel(mesh, buffers=parts, buffer_seq_dims=[2] * 3):
        (out,) = context_parallel_unshard(mesh, [attention(*parts, is_causal=True)], [2])
    exact = plain_attention(*inputs, is_causal=True)[0]
    assert_near(out, exact)
    assert_near(attention(*inputs, is_causal=True), exact)


def compiled_dtensors(mesh):
    compiled = torch.compile(attention, fullgraph=True, backend="aot_eager")
    check_dtensors(mesh, draw_qkv(queries=20), [[Shard(2)]] * 3, compiled, is_causal=True)


def attend_to_shards(function, inputs, mesh, layout, **keywords):
    """Returns the whole result. Each rank's gradients cover only its own part."""
    length = inputs[0].size(2)
    out = function(*(split_sequence(x, mesh, layout, dim=2) for x in inputs), **keywords)
    return restore_sequence(out, mesh, layout, seq_len=length, dim=2)


def assert_gradients_add_up(out, exact, leaves):
    assert_near(out, exact)
    for own, whole in zip(
        *(torch.autograd.grad(weigh([x]), leaves) for x in (out, exact)), strict=True
    ):
        dist.all_reduce(own := own.contiguous())
        assert_near(own, whole)


def zigzag_shards(mesh):
    compiled = torch.compile(attention, fullgraph=True, backend="aot_eager")
    # With one position, a rank has none.
    for function, length in (attention, 37), (attention, 1), (compiled, 37):
        inputs, (sinks,) = draw_qkv(queries=length), draw((4,))
        documents = torch.arange(2 * length, device=DEVICE).view(2, -1) // 16
        shared = {"is_causal": True, "window": (9, 0), "sinks": sinks}
        own = split_sequence(documents, mesh, "zigzag")
        function = partial(function, mesh=mesh, layout="zigzag", seq_len=length, documents=own)
        out = attend_to_shards(function, inputs, mesh, "zigzag", strategy="ring", **shared)
        exact, _ = plain_attention(*inputs, documents=documents, **shared)
        assert_gradients_add_up(out, exact, [*inputs, sinks])


def dropout_with_unequal_generators(mesh):
    q, k, _ = draw_qkv(queries=16)
    identity = torch.eye(16, device=DEVICE).expand_as(q)
    torch.manual_seed(dist.get_rank())
    module = FlashAttention(dropout=0.25, mesh=mesh, layout="striped", strategy="split_kv")
    out = attend_to_shards(module, [q, k, identity], mesh, "striped", seq_len=16)
    torch.manual_seed(0)
    assert_gradients_add_up(out, attention(q, k, identity, dropout_p=0.25), [q, k])


def batches(mesh):
    tokens = torch.arange(10, 24, device=DEVICE).view(2, 7)
    positions = torch.tensor([[0, 1, 2, 0, 1, 0, 1], [0, 0, 0, 1, 2, 0, 1]], device=DEVICE)
    batch = {"input_ids": tokens, "labels": tokens, "position_ids": positions}
    batch["attention_mask"] = (tokens < 17) | (tokens > 18)
    owners = {"zigzag": "0011110", "striped 2": "0011001", "weights [1, 6]": "0111111"}
    for layout, owner in owners.items():
        own = split_batch(batch, mesh, layout)
        mine = [int(each) == dist.get_rank() for each in owner]
        assert torch.equal(own["input_ids"], tokens[:, mine])
        restore = partial(restore_sequence, mesh=mesh, layout=layout, seq_len=own["seq_len"])
        assert restore(own["documents"]).tolist() == [
            [0, 0, 0, 1, 1, 2, 2],
            [-1, -1, 1, 1, 1, 2, 2],
        ]
        assert restore(own["shift_labels"])[0].tolist() == [11, 12, 13, 14, 15, 16, -100]
        assert torch.equal(restore(own["attention_mask"]), batch["attention_mask"])
        assert own["num_items_in_batch"] == 6


def split_documents(mesh, rows, layout="balanced"):
    """Returns the ids, this rank's part of the batch, and its keywords for the attention."""
    ids = torch.tensor(rows, device=DEVICE)
    own = split_batch({"input_ids": torch.zeros_like(ids), "documents": ids}, mesh, layout)
    return ids, {name: own[name] for name in ("mesh", "layout", "seq_len", "documents")}


def the_layout_of_a_batch(mesh):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(attention, fullgraph=True, backend=counter)
    batches = [
        [[0] * 3 + [1] * 14 + [2] * 2, [0] * 19],
        [[0] * 9 + [1] * 10, [5] * 2 + [6] * 6 + [7] * 5 + [8] * 6],
        # The offsets cannot say that a document goes on later, or what is padding.
        [[0] * 3 + [1] * 4 + [0] * 5 + [2] * 7, [-1] * 4 + [3] * 15],
    ]
    for function, name in itertools.product((attention, compiled), ("balanced", "zigzag")):
        for rows in batches:
            ids, keywords = split_documents(mesh, rows, name)
            inputs, layout = draw_qkv(), keywords["layout"]
            assert layout == name
            attend = partial(function, **keywords, is_causal=True, strategy="ring")
            exact, _ = plain_attention(*inputs, is_causal=True, documents=ids)
            assert_gradients_add_up(attend_to_shards(attend, inputs, mesh, layout), exact, inputs)
    # New offsets compile nothing, but needing the ids as well does.
    assert counter.frame_count == 4

    # With other ids or none, the offsets only decide the layout.
    ids, keywords = split_documents(mesh, batches[0])
    layout, attend = keywords["layout"], partial(attention, **keywords)
    out = attend_to_shards(attend, inputs, mesh, layout, documents=None)
    assert_near(out, plain_attention(*inputs)[0])
    for is_inference in (False, True):
        with torch.inference_mode(is_inference):
            ids, keywords = split_documents(mesh, batches[0])
            keywords["documents"].clamp_(max=1)
            out = attend_to_shards(partial(attention, **keywords), inputs, mesh, keywords["layout"])
            assert_near(out, plain_attention(*inputs, documents=ids.clamp(max=1))[0])
    # On a GPU, the failed assertion would end the context that the later checks need.
    if DEVICE == "cpu":
        _, keywords = split_documents(mesh, batches[0])
        keywords["documents"].data[0, 0] += 1
        with pytest.raises(RuntimeError, match=r"changed through `\.data` or NumPy"):
            attend_to_shards(partial(attention, **keywords), inputs, mesh, keywords["layout"])
        _, keywords = split_documents(mesh, batches[0])
        keywords["documents"].add_(1)
        with pytest.raises(RuntimeError, match=r"in place under torch\.compile"):
            attend_to_shards(partial(compiled, **keywords), inputs, mesh, keywords["layout"])


def ranks_with_different_documents(_):
    if DEVICE == "cuda":
        return  # That stops the GPU.
    mesh = DeviceMesh.from_group(dist.new_group(), DEVICE)
    q = draw_qkv(batch=1, queries=4)[0]
    # Under the first, no row travels.
    choices = [split_documents(mesh, [[0] * n + [1] * (8 - n)], "contiguous")[1] for n in (4, 6)]
    attention(q, q, q, **choices[0], strategy="ring")
    with pytest.raises(RuntimeError, match="have different documents"):
        attention(q, q, q, **choices[dist.get_rank()], strategy="ring")


def refusals(mesh):
    q, k, v = draw_qkv(queries=16)
    with pytest.raises(ValueError, match="need seq_len"):
        attention(q, k, v, mesh=mesh)
    with pytest.raises(RuntimeError, match=r"expected \(2, 4, 8, 16\) for query on rank"):
        attention(q, k, v, is_causal=True, mesh=mesh, seq_len=16)
    with pytest.raises(ValueError, match="layout is"):
        attention(q, k, v, mesh=mesh, seq_len=32, layout="zigzag, {}]>}")
    with pytest.raises(ValueError, match="pass the `layout` that split_batch returned"):
        attention(q, k, v, mesh=mesh, seq_len=32, layout="balanced")
    with pytest.raises(RuntimeError, match="DTensor"):
        attention(q, distribute_tensor(k.detach(), mesh), v)
    with pytest.raises(ValueError, match="need DTensors"):
        DilatedAttention([(4, 2)], mesh=mesh, parallel="head")(q, k, v)
    with pytest.raises(ValueError, match="no dimension 'tp'"):
        FlashAttention(mesh=mesh, parallel={"tp": "head"})


def compiled_calls_keep_their_order(mesh):
    def twice(q, k, v):
        attend = partial(attention, mesh=mesh, seq_len=19)
        first, second = attend(q, k, v), checkpoint(attend, k, v, q, use_reentrant=False)
        return second + 2 * first

    def note_order(nodes):
        calls = [each for each in nodes if "attnc" in str(getattr(each.node, "op_overload", ""))]
        for earlier, later in itertools.pairwise(calls):
            is_ordered.append(earlier.get_name() in later.ancestors)
        return nodes

    is_ordered, inputs = [], draw_qkv()
    q, k, v = inputs
    with (
        torch._inductor.config.patch(_pre_fusion_custom_pass=note_order),
        torch.compiler.config.patch(force_disable_caches=True),
    ):
        out = attend_to_shards(torch.compile(twice, fullgraph=True), inputs, mesh, "contiguous")
        exact = plain_attention(k, v, q)[0] + 2 * plain_attention(q, k, v)[0]
        assert_gradients_add_up(out, exact, inputs)
    # Two calls forward, and three backward, of which one is repeated.
    assert is_ordered == [True] * 3


def a_call_that_raises_on_one_rank(_):
    """The others must not take that rank's next call for this one."""
    inputs = draw_qkv(queries=8)
    faults = (
        {"key": inputs[1][:, :, :7]},
        {"documents": inputs[0]},
        {"attn_mask": inputs[0][..., :5]},
    )
    for fault, is_first in itertools.product(faults, (True, False)):
        mesh = DeviceMesh.from_group(dist.new_group(), DEVICE)
        arguments = dict(zip(["query", "key", "value"], inputs, strict=True))
        attend = partial(attention, **arguments, mesh=mesh, seq_len=16)
        if not is_first:
            attend()
        if dist.get_rank() == 1:
            with pytest.raises(RuntimeError):
                attend(**fault)
        # NCCL's ranks compare on the GPU, and stop it.
        if DEVICE == "cpu" or is_first:
            with pytest.raises(RuntimeError, match=r"rank 0 is in call \d and rank 1 is in call"):
                attend()
            with pytest.raises(RuntimeError, match="aborted"):
                attend()


def the_timeout_is_the_process_groups(_):
    group = dist.new_group(timeout=timedelta(seconds=1234))
    assert find_timeout([group], torch.device(DEVICE)) == 1234


def transformers_model_on_shards(mesh):
    from transformers import AutoModelForCausalLM, MistralConfig

    import attnc.transformers  # noqa: F401

    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 50, "num_hidden_layers": 1}
    config = MistralConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, sliding_window=6)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).to(DEVICE)
    tokens = torch.randint(50, (2, 21)).to(DEVICE)
    is_token = torch.arange(21, device=DEVICE) >= torch.tensor([[0], [5]], device=DEVICE)
    batch = {"input_ids": tokens, "attention_mask": is_token}
    exact = model(**batch).logits
    model.set_attn_implementation("attnc")
    own = split_batch(batch, mesh, "zigzag")
    assert_near(restore_sequence(model(**own).logits, mesh, "zigzag", seq_len=21), exact)


def nested_splits(mesh):
    # DTensor splits 10 as 3, 2, 3, 2, and the compiler as 3, 3, 3, 1.
    for length in 12, 10:
        check_dtensors(mesh, draw_qkv(queries=length), [[Shard(2), Shard(2)]] * 3, is_causal=True)


def modules_split_whole_dtensors(mesh):
    inputs, branches = draw_qkv(batch=3, kv_heads=2, queries=33), [(8, 1), (32, 4)]
    whole = [distribute(x, mesh, [Replicate(), Replicate()]) for x in inputs]
    parallel = {"node": "head", "gpu": "sequence"}
    module = DilatedAttention(branches, causal=True, mesh=mesh, parallel=parallel, layout="zigzag")
    exact, _ = plain_attention(*inputs, is_causal=True, dilation=branches)
    assert_same_function([module(*whole).to_local()], [exact], inputs)
    out = FlashAttention(mesh=mesh, parallel="data")(*whole)
    assert_near(out.to_local(), plain_attention(*inputs)[0])


def modules_on_shards(mesh):
    inputs = draw_qkv(seed=mesh.get_local_rank("node"))
    module = FlashAttention(mesh=mesh, parallel={"node": "data", "gpu": "sequence"})
    out = attend_to_shards(module, inputs, mesh["gpu"], "contiguous", seq_len=19)
    assert_near(out, plain_attention(*inputs)[0])


def ranks_in_another_order(_):
    mesh = DeviceMesh(DEVICE, [[0, 2], [1, 3]])
    check_dtensors(mesh, draw_qkv(queries=12), [[Shard(2), Shard(2)]] * 3, is_causal=True)


CHECKS = {
    (2,): [
        split_heads_that_cut_a_group,
        split_sequence_with_whole_clauses,
        other_placements_are_resharded,
        dtensors_of_any_rank,
        inside_context_parallel,
        compiled_dtensors,
        zigzag_shards,
        dropout_with_unequal_generators,
        batches,
        the_layout_of_a_batch,
        ranks_with_different_documents,
        refusals,
        compiled_calls_keep_their_order,
        a_call_that_raises_on_one_rank,
        the_timeout_is_the_process_groups,
        transformers_model_on_shards,
    ],
    (2, 2): [
        nested_splits,
        modules_split_whole_dtensors,
        modules_on_shards,
        ranks_in_another_order,
    ],
}


def main():
    rank, processes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if DEVICE == "cuda":
        if torch.cuda.device_count() < processes:
            # NCCL refuses two ranks on one GPU unless it takes their hosts to differ.
            os.environ |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo"}
            os.environ["NCCL_IB_DISABLE"] = "1"
        torch.cuda.set_device(rank % torch.cuda.device_count())
        torch.cuda.init()
    dist.init_process_group(dist.get_default_backend_for_device(DEVICE))
    shape = (2,) if processes == 2 else (2, 2)
    mesh = init_device_mesh(DEVICE, shape, mesh_dim_names=("node", "gpu")[: len(shape)])
    for check in CHECKS[shape]:
        check(mesh)
        print(f"rank {rank} passed {check.__name__}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
