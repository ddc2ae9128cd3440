"""A conversion to a 16-bit float rounds once, in regions and in the bodies of linalg ops."""

import math
from fractions import Fraction

import numpy as np
import pytest

from harness.programs import Attention
from harness.tools import CPU, SM_86, execute
from harness.upstream import Snippet, einsum

pytestmark = [pytest.mark.quick, pytest.mark.devices(CPU, SM_86)]

# Significant bits, and the exponents of the least normal and of the largest number.
FORMATS = {"f16": (11, -14, 15), "bf16": (8, -126, 127)}


def round_exactly(number, element):
    bits, least, largest = FORMATS[element]
    size = abs(Fraction(number))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, least) - bits + 1)
    rounded = round(size / step) * step
    return math.copysign(math.inf if rounded >= 2 ** (largest + 1) else rounded, number)


def list_ties(element, exponents):
    """Those above an even, an odd and the last number of each exponent."""
    bits, least, _ = FORMATS[element]
    return [
        Fraction(2) ** exponent + Fraction(2) ** (max(exponent, least) - bits) * odd
        for exponent in exponents
        for odd in (1, 3, 2**bits - 1)
    ]


def list_reals(element):
    _, least, largest = FORMATS[element]
    ties = np.array(list_ties(element, [least - 3, least, -1, 0, 9, largest]), np.float64)
    near = [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [0, 1e-300, 1e300]]
    return np.concatenate([*near, *map(np.negative, near)])


def list_integers(element, width, signed):
    ties = list_ties(element, range(12, width - signed))
    near = [int(tie) + step for tie in ties for step in (-1, 0, 1)] + [0, 2 ** (width - signed) - 1]
    return near + [-number for number in near] + [-(2 ** (width - 1))] if signed else near


SOURCES = {
    "truncf": ("f64", list_reals),
    **{
        f"{sign}itofp-{width}": (
            f"i{width}",
            lambda element, width=width, sign=sign: list_integers(element, width, sign == "s"),
        )
        for sign in "su"
        for width in (32, 64)
    },
}


def draw(source, element):
    """Returns the source's type, numbers of that type, and what they round to."""
    type_, list_numbers = SOURCES[source]
    numbers = list_numbers(element)
    expected = np.float32([round_exactly(number, element) for number in numbers])
    if type_ != "f64":
        width = int(type_[1:])
        numbers = np.array([n % 2**width for n in numbers], f"uint{width}").view(f"int{width}")
    return type_, numbers, expected


@pytest.mark.parametrize("element", FORMATS)
@pytest.mark.parametrize("source", SOURCES)
def test_in_linalg(device, source, element):
    type_, numbers, expected = draw(source, element)
    body = f"%r = arith.{source.partition('-')[0]} %a : {type_} to {element}"
    types = f"x={len(numbers)}x{type_} y={len(numbers)}x{element}"
    snippet = Snippet(types, einsum("y", "i->i", "x", body), lambda x: None)
    np.testing.assert_array_equal(execute(device, snippet, [numbers]).results[0], expected)


@pytest.mark.parametrize("source", ["truncf", "sitofp-64"])
def test_in_a_region(device, source):
    """With one key, `lse` is the score."""
    _, numbers, expected = draw(source, "bf16")
    numbers, expected = (x[np.isfinite(expected)] for x in (numbers, expected))
    case = Attention(
        "f32",
        heads=1,
        queries=len(numbers),
        keys=1,
        head_size=1,
        score=lambda i, numbers: numbers[i].to("bf16").to("f32"),
        captures={"numbers": numbers},
    )
    _, lse = execute(device, case.forward(), list(case.draw().values())).results
    np.testing.assert_array_equal(lse.ravel(), expected)
