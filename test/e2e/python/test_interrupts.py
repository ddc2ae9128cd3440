"""A signal's handler runs during a long call on the CPU, and its exception ends the call."""

import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import attnc
from attnc.torch import scaled_dot_product_attention

IR = """!t = tensor<1x1x?x16xf32>
func.func @main(%q: !t) -> !t {
  %out, %lse = attn.sdpa %q, %q, %q : (!t, !t, !t) -> (!t, tensor<1x1x?xf32>)
  return %out : !t
}"""
# Minutes of work.
LONG = 1_000_000


@contextmanager
def signalled(handler):
    """The signal comes after some processor time, so a loaded machine changes nothing."""
    before = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def through_pytorch(x):
    return scaled_dot_product_attention(*[torch.from_numpy(x)] * 3).numpy()


def compile_for(ranks):
    shardings = {"arg0": "[{}, {}, {cp}, {}]"}
    return attnc.compile(IR, target="cpu", mesh={"cp": ranks}, shardings=shardings)


@pytest.mark.parametrize("ranks", [1, 3, None])
def test_ctrl_c_ends_a_call_and_the_next_works(ranks):
    function = compile_for(ranks) if ranks else through_pytorch
    x = np.ones((1, 1, LONG, 16), np.float32)
    for _ in range(2):
        np.testing.assert_allclose(function(x[:, :, :300]), 1, rtol=1e-6)
        start = time.process_time()
        with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler):
            function(x)
        assert time.process_time() - start < 10


def test_a_handler_that_returns_leaves_the_call_running():
    x = np.random.default_rng(0).standard_normal((1, 1, 50_000, 16), np.float32)
    expected, nested = through_pytorch(x), []
    with signalled(lambda *_: nested.append(through_pytorch(x[:, :, :1]))):
        actual = through_pytorch(x)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(nested, [x[:, :, :1]], rtol=1e-6)
