"""torch.func, the FLOP counter, and routing PyTorch's own attention through attnc."""

import pytest
import torch
from torch import nn
from torch.func import functionalize, grad, jacrev, vmap
from torch.nn.functional import scaled_dot_product_attention as theirs
from torch.utils.flop_counter import FlopCounterMode

from attnc import Error
from attnc.torch import route_attention
from attnc.torch import scaled_dot_product_attention as attention


@pytest.fixture(autouse=True)
def _on_the_device(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device):
        yield


def plain(q, k, v, bias):
    return (q @ k.mT / 4 + bias).softmax(-1) @ v


def loss_of(function):
    return lambda *inputs: function(*inputs).square().sum()


TRANSFORMS = {
    "grad": lambda f, *x: grad(loss_of(f), (0, 1, 2, 3))(*x),
    "vmap": lambda f, q, k, v, bias: vmap(f, (1, 1, None, None))(q, k, v[:, 0], bias[0, 0]),
    "vmap(grad)": lambda f, *x: vmap(grad(loss_of(f), (0, 1, 2)))(*x),
    "per-sample gradients of what is shared": lambda f, q, k, v, bias: vmap(
        grad(loss_of(f), (1, 3)), (0, None, None, None)
    )(q, k[0], v[0], bias[0, 0]),
    "grad(vmap)": lambda f, *x: grad(loss_of(vmap(f)), (0, 1, 2, 3))(*x),
    "jacrev": lambda f, q, *x: jacrev(lambda q: f(q, *x).sum((0, 1, 2)))(q),
    "jacobian": lambda f, q, k, *x: torch.autograd.functional.jacobian(
        lambda q, k: f(q, k, *x).sum((0, 1, 2)), (q, k), vectorize=True
    ),
    "functionalize": lambda f, *x: functionalize(f)(*x),
}


@pytest.mark.quick
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    inputs = *torch.randn(3, 3, 2, 9, 16), torch.randn(3, 2, 9, 9)
    results = (TRANSFORMS[name](function, *inputs) for function in (attention, plain))
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-5)


def test_a_second_derivative_is_refused():
    q = torch.randn(1, 2, 9, 16)
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad(lambda x: grad(lambda y: attention(y, y, y).square().sum())(x).sum())(q)


def count_flops(function):
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_flop_counts().get("Global", {})


def test_flops():
    q, k = torch.randn(2, 4, 5, 16, requires_grad=True), torch.randn(2, 2, 7, 16)
    counts = count_flops(lambda: attention(q, k, k, enable_gqa=True).sum().backward())
    product = 2 * 2 * 4 * 5 * 7 * 16
    ops = torch.ops.attnc
    assert counts == {ops.attention: 2 * product, ops.attention_backward: 5 * product}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"window": (-5, 2)}, "a side of a window is -1 or not negative, but one is -5"),
        ({"softcap": -1.0}, r"expects a softcap within the limits of \S+ and \S+ but got \S+"),
    ],
)
def test_errors_show_no_ir(keywords, message):
    q = torch.randn(1, 2, 9, 16)
    with pytest.raises(Error, match=f"^attention: {message}$"):
        attention(q, q, q, **keywords)


def list_ops(function):
    with torch.profiler.profile() as profile:
        result = function()
    return result, {event.name for event in profile.events()}


@pytest.mark.quick
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_routing(mode):
    layer = nn.TransformerEncoderLayer(32, 2, 16, dropout=0, batch_first=True).eval()
    x, is_padding = torch.randn(2, 9, 32), torch.arange(9) >= torch.tensor([[9], [6]])

    def run():
        with mode():
            y = layer(x, src_key_padding_mask=is_padding)[:, :6]
            out = theirs(y, y, y, is_causal=True, scale=0.1)
            return out, torch.autograd.grad(out.sum(), layer.norm1.weight) if out.grad_fn else ()

    with route_attention(), route_attention():
        actual, inside = list_ops(run)
    expected, outside = list_ops(run)
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-4)
    assert "attnc::attention" in inside - outside
    assert not [name for name in inside if "_scaled_dot" in name or "_transformer" in name]
