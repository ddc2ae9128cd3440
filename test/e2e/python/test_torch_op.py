"""The op works with the rest of PyTorch."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

from attnc.torch import FlashAttention
from attnc.torch import scaled_dot_product_attention as attention
from harness.torch_checks import (
    assert_near,
    assert_same_function,
    check_against_plain,
    draw,
    draw_qkv,
)


def draw_all_inputs(device):
    q, k, v = draw_qkv(kv_heads=2, device=device)
    bias, sinks = draw((1, 4, 19, 19), (4,), device=device)
    ids = (torch.arange(38, device=device).view(2, 19) // 7).int()
    seed = torch.tensor(5, device=device)
    return q, k, v, True, 0.3, bias, sinks, ids, ids, seed, False, [5, -1], [], 9.0, 0.1


def test_opcheck(torch_device):
    (fused,) = draw((2, 19, 3, 4, 16), device=torch_device)
    views = [x.detach().requires_grad_() for x in fused.permute(2, 0, 3, 1, 4)]
    for inputs in views, draw_all_inputs(torch_device):
        torch.library.opcheck(torch.ops.attnc.attention.default, tuple(inputs))


def test_opcheck_of_the_backward_op(torch_device):
    inputs = [x.detach() if torch.is_tensor(x) else x for x in draw_all_inputs(torch_device)]
    out, lse = torch.ops.attnc.attention(*inputs)
    arguments = [True] * 5, out.cos(), lse.cos(), out, lse, *inputs
    torch.library.opcheck(torch.ops.attnc.attention_backward.default, arguments)


def test_autocast(torch_device):
    q, k, v = draw_qkv(device=torch_device)
    with torch.autocast(torch_device, torch.bfloat16):
        out = attention(q, k.half(), v)
        assert attention(q.double(), k.double(), v.double()).dtype == torch.float64
    assert out.dtype == torch.bfloat16
    assert_same_function([out], [attention(q, k, v)], [q, k, v])


@pytest.mark.parametrize("style", ["reentrant", "plain", "selective"])
def test_checkpointing_repeats_the_dropout(torch_device, style):
    def gradients(wrapper):
        inputs = draw_qkv(device=torch_device)
        torch.manual_seed(0)
        wrapper(partial(attention, dropout_p=0.25), *inputs).square().sum().backward()
        return [x.grad for x in inputs]

    options = {"use_reentrant": style == "reentrant"}
    if style == "selective":
        saved = [torch.ops.attnc.attention.default]
        options["context_fn"] = partial(checkpoint.create_selective_checkpoint_contexts, saved)
    expected = gradients(lambda function, *inputs: function(*inputs))
    assert all(map(torch.equal, gradients(partial(checkpoint.checkpoint, **options)), expected))


@pytest.mark.parametrize(
    ("backend", "budget", "is_checkpointed"),
    [
        ("aot_eager_decomp_partition", 0.0, False),
        ("aot_eager_decomp_partition", 0.5, False),
        ("aot_eager_decomp_partition", 1.0, True),
        ("inductor", 0.0, False),
        ("inductor", 0.5, True),
    ],
)
def test_recomputed_dropout_keeps_its_mask(torch_device, backend, budget, is_checkpointed):
    def attend(q, k, v):
        return torch.stack([attention(q * 2, k, v, dropout_p=0.4) * 2 for _ in range(2)])

    q, k, _ = draw_qkv(queries=16, device=torch_device)
    # With these values the output is the weights, and V's gradient their sums.
    v = torch.eye(16, device=torch_device).expand_as(q).clone().requires_grad_()
    wrapped = partial(checkpoint.checkpoint, attend, use_reentrant=False)
    torch.compiler.reset()
    compiled = torch.compile(
        wrapped if is_checkpointed else attend, fullgraph=True, backend=backend
    )
    with torch._functorch.config.patch(activation_memory_budget=budget):
        first, second = compiled(q, k, v), compiled(q, k, v)
        assert not torch.equal(first == 0, second == 0)
        for weights in first, second:
            assert not torch.equal(weights[0] == 0, weights[1] == 0)
            (gradient,) = torch.autograd.grad(weights.sum(), v)
            assert_near(gradient[..., 0], weights.detach().sum((0, -2)))


def test_calls_run_on_the_threads_of_pytorch():
    def list_threads():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    def count_new_threads():
        # A number of threads that no other test has, so that there is a new context.
        torch.set_num_threads(7)
        torch.ones(2**20).sum()
        before = list_threads()
        check_against_plain(*draw_qkv(heads=16, queries=300), attention)
        return len(list_threads() - before)

    threads = torch.get_num_threads()
    with ThreadPoolExecutor(1) as fresh:
        count = fresh.submit(count_new_threads).result()
    torch.set_num_threads(threads)
    assert count == 0


def test_inductor_compiles_one_graph_for_all_sizes(torch_device):
    compiled = torch.compile(attention, fullgraph=True, dynamic=True)

    def check(batch, length):
        check_against_plain(
            *draw_qkv(batch, kv_heads=2, queries=length, device=torch_device),
            compiled,
            is_causal=True,
            enable_gqa=True,
            window=(5, 0),
            softcap=9.0,
        )

    check(3, 19)
    with torch.compiler.set_stance("fail_on_recompile"):
        check(5, 23)


def test_compiled_broadcasting_clauses_and_dropout(torch_device):
    def model(q, k, v, bias, sinks, documents):
        with torch.autocast(torch_device, torch.bfloat16):
            out = attention(q, k, v, bias, 0.25, sinks=sinks, documents=documents)
        return [module(out, out, out)]

    module = FlashAttention()
    inputs = draw((4, 19, 16), (2, 4, 19, 16), (19, 16), (19, 19), (4,), device=torch_device)
    inputs.append(torch.arange(19, device=torch_device) // 7)
    results = []
    for function in torch.compile(model, fullgraph=True, backend="aot_eager"), model:
        torch.manual_seed(0)
        results.append(function(*inputs))
    assert_same_function(*results, inputs)


def test_export_and_meta_tensors():
    inputs = tuple(draw_qkv())
    exported = torch.export.export(FlashAttention(), inputs)
    assert torch.equal(exported.module()(*inputs), attention(*inputs))
    assert attention(*(x.to("meta") for x in inputs)).shape == inputs[0].shape


def test_threads_and_inference_mode(torch_device):
    def run(length):
        with torch.inference_mode():
            return attention(*draw_qkv(queries=length, device=torch_device))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(100, 140)))
    assert all(torch.equal(out, run(out.size(2))) for out in results)


@pytest.fixture
def gpu(torch_device):
    if torch_device != "cuda":
        pytest.skip("needs a real GPU")
    return torch_device


def test_work_is_queued_on_the_current_stream(gpu):
    q, k, v = (x.detach() for x in draw_qkv(device=gpu))
    expected, late = attention(q, k, v), torch.zeros_like(v)
    attention(q, k, late.copy_(q))
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(2_000_000_000)
        out = attention(q, k, late.copy_(v))
        assert not stream.query(), "the call waited for the GPU"
    stream.synchronize()
    assert torch.equal(out, expected)


def test_workspace_comes_from_the_caching_allocator(gpu):
    q, k, v = (x.detach() for x in draw_qkv(queries=4096, device=gpu))
    # Rows that are not contiguous must be repacked.
    k = k.mT.contiguous().mT
    torch.cuda.reset_peak_memory_stats()
    results = attention(q, k, v, return_lse=True)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() >= k.nbytes
    assert_near(results[0], attention(q, k.contiguous(), v))


def test_both_passes_in_a_cuda_graph(gpu):
    def step(q, k, v):
        out = attention(q, k, v, is_causal=True)
        return out, *torch.autograd.grad(out.square().sum(), (q, k, v))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        inputs = draw_qkv(queries=300, device=gpu)
        step(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        results = step(*inputs)
    others = draw_qkv(queries=300, device=gpu, seed=1)
    for x, other in zip(inputs, others, strict=True):
        x.data.copy_(other.detach())
    graph.replay()
    assert all(map(torch.equal, results, step(*others)))


def test_offsets_past_32_bits(gpu):
    if torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB on the GPU")
    shape = 2, 2, 300, 64
    q, k, v = draw(shape, shape, shape, dtype=torch.bfloat16, device=gpu)
    storage = q.new_empty(2, 2**32 + 2**20)
    far = storage[:, : 3 * q[0].numel()].view(2, 3, *shape[1:])
    far.copy_(torch.stack([q, k, v], 1).detach())
    check_against_plain(*far.requires_grad_().unbind(1), is_causal=True)
    del storage, far

    # The result of as many batches is that large too.
    many = [x.detach()[:1].expand(2**32 // q[0].numel() + 2, -1, -1, -1) for x in (q, k, v)]
    assert torch.equal(attention(*many)[-1], attention(q, k, v)[0])


def test_modes_and_profilers_see_a_repeated_call(torch_device):
    x, seen = torch.randn(1, 2, 5, 16, device=torch_device), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
            seen.append(op)
            return op(*arguments, **(keywords or {}))

    direct = attention(x, x, x)
    with Watch():
        assert torch.equal(attention(x, x, x), direct)
    assert torch.ops.attnc.attention.default in seen
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        attention(x, x, x)
    assert "attnc::attention" in [event.name for event in profile.events()]
