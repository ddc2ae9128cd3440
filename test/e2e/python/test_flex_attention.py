"""attnc.torch.flex_attention, against its functions on real tensors and against PyTorch's."""

import inspect
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.attention import flex_attention as theirs

from attnc.torch import _prepared, flex_attention
from harness.flex import (
    BATCH,
    CASES,
    HEADS,
    assert_same_with_gradients,
    attend,
    causal,
    compute_scores,
    draw,
    learn,
)
from harness.torch_checks import assert_succeeded, torchrun

LENGTH = 144


@pytest.fixture(autouse=True)
def _on_the_device(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device):
        yield


def call(q, k, v, score_mod=None, mask_mod=None, **keywords):
    return flex_attention(q, k, v, score_mod, mask_mod=mask_mod, enable_gqa=True, **keywords)


def check(score_mod=None, mask_mod=None, length=24, run=call, dtype=torch.float32):
    inputs = draw(length, dtype)
    outs = (function(*inputs, score_mod, mask_mod) for function in (run, attend))
    assert_same_with_gradients(*outs, inputs)


def count_programs():
    return _prepared.compile_main.cache_info().misses


@pytest.mark.parametrize("case", CASES)
def test_function(case):
    check(*CASES[case](LENGTH), LENGTH)


@pytest.mark.parametrize("case", CASES)
def test_compiled(case):
    torch.compiler.reset()
    run = torch.compile(call, fullgraph=True, backend="aot_eager")
    check(*CASES[case](LENGTH), LENGTH, run)


def test_compiled_with_changing_lengths():
    def run(q, k, v, *_):
        shift = q.size(2) // 3
        return call(q, k, v, None, lambda b, h, i, j: j <= i + shift)

    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    for length in 12, 30, 45:
        check(None, lambda b, h, i, j, n=length: j <= i + n // 3, length, compiled)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("case", ["alibi", "documents", "neighbourhood", "top_blocks"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_block_mask(case, is_compiled, torch_device):
    score_mod, mask_mod = CASES[case](LENGTH)
    q, k, v = (x.detach() for x in draw(LENGTH))
    sizes = BATCH, HEADS, LENGTH, LENGTH
    block_mask = theirs.create_block_mask(mask_mod, *sizes, torch_device, BLOCK_SIZE=32)
    torch.compiler.reset()
    ours = torch.compile(flex_attention, fullgraph=True, backend="eager", disable=not is_compiled)
    request = theirs.AuxRequest(lse=True)
    (out, aux), (expected, expected_aux) = (
        run(q, k, v, score_mod, block_mask, 0.3, True, return_aux=request)
        for run in (ours, theirs.flex_attention)
    )
    torch.testing.assert_close((out, aux.lse), (expected, expected_aux.lse))


def test_lists_restrict_a_block_mask():
    counts = torch.tensor([[[1, 1, 2]]], dtype=torch.int32)
    indices = torch.tensor([[[[0, 1, 2], [1, 0, 2], [2, 0, 1]]]], dtype=torch.int32)
    block_mask = theirs.BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=16, mask_mod=causal)
    listed = torch.tensor([[1, 0, 0], [0, 1, 0], [1, 0, 1]]).bool()
    check(
        None,
        lambda b, h, i, j: listed[i // 16, j // 16] & (i >= j),
        48,
        lambda q, k, v, *_: call(q, k, v, block_mask=block_mask),
    )
    with pytest.raises(ValueError, match=r"for the lengths \(48, 48\), not for \(40, 40\)"):
        call(*draw(40), block_mask=block_mask)


SMALL = torch.tensor([200, 3, 0, 255], dtype=torch.uint8)
# Each is a sum, so that one program covers many functions. `n` takes both signs.
EXPRESSIONS = {
    "integers": lambda s, h, n: (
        (
            (n // 3 + n // -4 + n % 5 + n % -3 + torch.fmod(n, 4) + n.div(3, rounding_mode="trunc"))
            + (n.sign() + n**2 // 50 + 2 ** (h + 1) + ((n >> 1) ^ (h << 2) | ~n & 5) + 7 % (h + 2))
        )
        / 16
        + s
    ),
    "narrow": lambda s, h, n: s + ((SMALL.to(s.device)[h] + 100 + (n * 9).to(torch.int8)) * n % 7),
    "hash": lambda s, h, n: s + (n.abs() * 1103515245 + h) % 7 + (h + (2**31 - 2)) // 2**29,
    "wide": lambda s, h, n: s + (n.long() * 2**33 + 2**40) % 7 + (n > 0).float() * np.float32(2),
    "reals": lambda s, h, n: (
        (s.sin() + s.cos() + s.erf() + s.atan() + torch.atan2(s, n + 0.5) + (n / 3).floor())
        + ((s.square() + 1).rsqrt() + (s.abs() + 1) ** 0.5 + 2 ** -s.abs() + 1 / (2 + s * s))
        + ((n / 2).round() + (n + 0.25) // 2.5 + (n + 0.25) % -1.5 + torch.add(s, n, alpha=2) / 9)
    ),
    "activations": lambda s, h, n: (
        (torch.sigmoid(s * 50) / 50 + functional.silu(s) + functional.softplus(s, 2))
        + (functional.logsigmoid(s) + functional.relu(s) + s.clip(-1, 0.5))
    ),
    "choices": lambda s, h, n: (
        s.masked_fill(n.logical_not() | (h == 1), -3)
        + s.where(torch.logical_xor(n > 2, h), torch.full_like(s, 0.5))
        + torch.max(s, torch.tensor(0.25)) * (n / 7).bfloat16().to(s.dtype)
        + torch.ones(()).where(n < 0, s) * torch.isfinite(s)
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_pointwise_functions(name, is_compiled):
    torch.compiler.reset()
    run = torch.compile(call, fullgraph=True, backend="eager", disable=not is_compiled)
    check(lambda s, b, h, i, j: EXPRESSIONS[name](s, h, i - j), run=run)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_changes_in_place(is_compiled):
    def score_mod(s, b, h, i, j):
        alias = distance = i - j
        distance += 3
        distance.abs_()
        return s - alias / 8

    torch.compiler.reset()
    check(
        score_mod, run=torch.compile(call, fullgraph=True, backend="eager", disable=not is_compiled)
    )


def test_double_precision():
    inputs = draw(24, torch.float64)
    outs = (run(*inputs, lambda s, b, h, i, j: (s * 0.1).exp() + j) for run in (call, attend))
    torch.testing.assert_close(*outs, atol=1e-13, rtol=0)


def test_a_learned_bias_has_a_gradient():
    inputs, bias = draw(24), torch.randn(HEADS, 32, 32, requires_grad=True)
    outs = (run(*inputs, lambda s, b, h, i, j: s + bias[h, i, j]) for run in (call, attend))
    assert_same_with_gradients(*outs, [*inputs, bias])


def test_new_tensors_compile_nothing():
    check(*CASES["prefix_tree"](30), 30)
    before = count_programs()
    check(*CASES["prefix_tree"](55), 55)
    assert count_programs() == before


def test_a_number_that_keeps_changing_stops_compiling():
    counts = []
    for shift in range(1, 8):
        check(None, lambda b, h, i, j, n=shift: (i + n) % 9 > j % 9)
        counts.append(count_programs())
    assert counts[3] == counts[-1]


def test_a_changed_tensor_fails_the_backward_pass():
    gains = torch.ones(HEADS)
    out = call(*draw(24), lambda s, b, h, i, j: s * gains[h])
    gains.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_computed_index_outside_a_table_gives_nan_only_where_it_counts():
    table = torch.zeros(8)
    out = call(*draw(24), lambda s, b, h, i, j: s + table[i - j], causal)
    assert out[:, :, :8].isfinite().all()
    assert out[:, :, 8:].isnan().all()


SHORT = torch.zeros(3)


@pytest.mark.parametrize(
    ("score_mod", "error", "message"),
    [
        (lambda s, b, h, i, j: s if i > j else -s, NotImplementedError, "torch.where"),
        (lambda s, b, h, i, j: max(s, 0), NotImplementedError, "torch.maximum"),
        (lambda s, b, h, i, j: s * [1, 2, 3, 4][h], NotImplementedError, "no Python number"),
        (lambda s, b, h, i, j: math.exp(s), NotImplementedError, "no Python number"),
        (lambda s, b, h, i, j: torch.lgamma(s), NotImplementedError, "lgamma is not among"),
        (lambda s, b, h, i, j: s.cumsum(0), NotImplementedError, "cumsum is not among"),
        (lambda s, b, h, i, j: s.data, NotImplementedError, "data and T"),
        (lambda s, b, h, i, j: s + SHORT, NotImplementedError, "indexed down to a scalar"),
        (lambda s, b, h, i, j: s + SHORT[h], IndexError, "index 3 is outside a dimension of 3"),
        (lambda s, b, h, i, j: s + SHORT[s], RuntimeError, "an index must be an integer"),
        (lambda s, b, h, i, j: s & 1, RuntimeError, "does not take a torch.float32"),
    ],
)
def test_errors_name_the_line(score_mod, error, message):
    line = inspect.getsourcelines(score_mod)[1]
    with pytest.raises(error, match=f"test_flex_attention.py:{line}: .*{message}"):
        call(*draw(24), score_mod)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_captures_learn(is_compiled):
    inputs, (score_mod, tables) = draw(40), learn(40)
    run = torch.compile(call, fullgraph=True, backend="aot_eager") if is_compiled else call
    outs = (function(*inputs, score_mod, causal) for function in (run, attend))
    assert_same_with_gradients(*outs, [*inputs, *tables])


def test_captures_learn_under_torch_func():
    inputs = [x.detach() for x in draw(24)]

    def differentiate(function):
        return torch.func.grad(
            lambda gains: function(*inputs, lambda s, b, h, i, j: s * gains[h]).square().sum()
        )(torch.ones(HEADS))

    torch.testing.assert_close(differentiate(call), differentiate(attend), atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_max_scores(is_compiled):
    inputs, functions = draw(40), CASES["alibi"](40)
    request = theirs.AuxRequest(lse=True, max_scores=True)
    run = torch.compile(call, fullgraph=True, backend="aot_eager") if is_compiled else call
    out, aux = run(*inputs, *functions, return_aux=request)
    scores = compute_scores(*inputs[:2], *functions)
    torch.testing.assert_close(aux.max_scores, scores.amax(-1))
    assert not aux.max_scores.requires_grad
    expected = attend(*inputs, *functions) + scores.logsumexp(-1, keepdim=True)
    assert_same_with_gradients(out + aux.lse.unsqueeze(-1), expected, inputs)


def test_refusals():
    inputs = draw(24)
    with pytest.raises(RuntimeError, match="mask_mod must return a bool"):
        call(*inputs, None, lambda b, h, i, j: i - j)
    with pytest.raises(RuntimeError, match="enable_gqa"):
        flex_attention(*inputs)


@pytest.mark.slow
def test_four_ranks():
    done = torchrun(4, Path(__file__).with_name("flex_ranks.py"), *CASES)
    assert "rank 3 passed" in assert_succeeded(done)
