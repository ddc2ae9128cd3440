"""The reference's results, and how far from them a compiled program's may be.

A result may be off by twice as much as plain attention in the same precision. On a small tensor
plain attention can be exact by luck, so the rounding that no implementation avoids is added.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from harness import reference
from harness.dropout import with_kept_pairs
from harness.ir import DTYPES

# The relative error of tanh.approx.f32, by the PTX manual.
FAST_TANH_ERROR = 2.0**-11


def largest(values):
    return float(np.abs(values).max(initial=0))


def distance(actual, exact):
    """The largest difference. Equal infinities are at distance 0, and a NaN makes it NaN."""
    assert actual.shape == exact.shape
    actual = actual.astype(exact.dtype)
    differs = actual != exact
    return largest(actual[differs] - exact[differs])


@dataclass
class Expectation:
    exact: np.ndarray
    tolerance: float

    def check(self, name, actual):
        error = distance(actual, self.exact)
        assert error <= self.tolerance < np.inf, f"{name}: {error:.3g} > {self.tolerance:.3g}"


def epsilon(element):
    return float(ml_dtypes.finfo(DTYPES[element]).eps)


def plain_types(case):
    return {"compute": DTYPES[case.score_element], "store": DTYPES[case.element]}


def find_score_error(case, softmax, device):
    """The absolute error of a score, which is that of lse and the relative one of a probability.

    A score is rounded as it is summed, scaled, shifted and exponentiated.
    """
    products, peaks = largest(softmax.products), largest(softmax.peaks[softmax.peaks > -np.inf])
    error = 4 * epsilon(case.score_element) * (1 + max(products, peaks))
    is_real_gpu = device and device.is_gpu and not device.is_simulated
    if is_real_gpu and case.softcap and case.element == "bf16":
        error += FAST_TANH_ERROR * min(products, case.softcap)
    return error


def measure_sums(case, arguments, softmax):
    """The root of the sum of the squares of the terms of the clauses' gradients.

    Each row's term has `dout . out`, whose rounding stays when the terms cancel.
    """
    terms = arguments["dout"].astype(np.float64) * softmax.attend(np.float64)
    squares = np.square(terms).sum(axis=-1, keepdims=True)
    if case.dlse:
        squares += np.square(arguments["dlse"])[..., None]
    sums = {"dsinks": (softmax.sink_shares**2 * squares).sum(axis=(0, 2, 3))}
    if case.bias:
        shares = softmax.probabilities.sum(axis=3 if case.bias[3] == "1" else (), keepdims=True)
        sums["dbias"] = reference.sum_like_bias(case, shares**2 * squares)
    for gradient, name in case.capture_gradients.items():
        pairs = softmax.probabilities**2 * squares
        sums[gradient] = reference.sum_like_capture(
            case, arguments, name, softmax.products, pairs, 2
        )
    return {name: largest(each) ** 0.5 for name, each in sums.items()}


def expect(function, case, arguments, device=None):
    """Returns an expectation for each result of a function of the reference."""
    arguments = with_kept_pairs(case, arguments)
    wide = np.longdouble if case.element == "f64" else np.float64
    exact = function(case, arguments, compute=wide, store=wide)
    plain = function(case, arguments, **plain_types(case))
    softmax = reference.Softmax(case, arguments, np.float64)
    score_error = find_score_error(case, softmax, device)
    sums = (
        measure_sums(case, arguments, softmax) if exact.keys() & set(case.all_gradients[3:]) else {}
    )

    def rounding(name):
        if name in ("lse", "maxima"):
            return score_error
        stored = max(epsilon(case.element), epsilon(case.element_of(name))) / 2
        of_terms = (score_error + epsilon(case.element)) * sums.get(name, 0)
        return (score_error + stored) * max(1, largest(exact[name])) + of_terms

    return {
        name: Expectation(exact[name], 2 * distance(plain[name], exact[name]) + rounding(name))
        for name in exact
    }


def expect_both_passes(case, arguments, device=None):
    forward = expect(reference.forward, case, arguments, device)
    return forward | expect(reference.backward, case, arguments, device)
