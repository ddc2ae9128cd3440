"""PyTorch's pointwise functions by name. Each takes a `Value`, and then PyTorch's arguments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ._values import Number, Operand, Value

_LIKE_MATH = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "erfc"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2"),
    *("asinh", "acosh", "atanh", "copysign"),
)
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "roundeven"}
_RELATIONS = "eq", "ne", "lt", "le", "gt", "ge"
_CASTS = "bool", "short", "int", "long", "half", "bfloat16", "float", "double"
# Up to this exponent, a power is made of products.
_MOST_MULTIPLIED = 16


def _math(name: str, x: Value, *others: Operand) -> Value:
    first, *rest = x.body.promote(x, *others, is_real=True)
    return first.apply(f"math.{name}", *rest)


def _round(name: str, x: Value) -> Value:
    return x.apply(f"math.{name}") if x.is_real else x


def _abs(x: Value) -> Value:
    if x.is_natural or x.dtype == torch.bool:
        return x
    return x.apply("math.absf" if x.is_real else "math.absi", is_natural=True)


def _negate(x: Value) -> Value:
    return x.apply("arith.negf") if x.is_real else x.body.lift(0) - x


def _maximum(x: Value, other: Operand) -> Value:
    return x.combine(other, "maximumf", "maxsi", "ori", any)


def _minimum(x: Value, other: Operand) -> Value:
    return x.combine(other, "minimumf", "minsi", "andi", all)


def _clamp(x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x if min is None else _maximum(x, min)
    return x if max is None else _minimum(x, max)


def _or(x: Value, other: Operand) -> Value:
    return x.combine(other, "", "ori", "ori", all)


def _xor(x: Value, other: Operand) -> Value:
    return x.combine(other, "", "xori", "xori", all)


def _invert(x: Value) -> Value:
    return _xor(x, True if x.dtype == torch.bool else -1)


def _logical(combine: Callable[[Value, Value], Value], x: Value, other: Operand) -> Value:
    return combine(x.convert(torch.bool), x.body.lift(other).convert(torch.bool))


def _fmod(x: Value, other: Operand) -> Value:
    return x.combine(other, "remf", "remsi", natural=all)


def _remainder(x: Value, other: Operand) -> Value:
    """Has the sign of the divisor, as in Python."""
    a, b = x.body.promote(x, other)
    rest = _fmod(a, b)
    if rest.is_natural:
        return rest
    is_opposite = rest.compare("lt", 0)
    if not b.is_natural:
        is_opposite = _xor(is_opposite, b.compare("lt", 0)) & rest.compare("ne", 0)
    return is_opposite.choose(rest + b, rest)


def _divide(x: Value, other: Operand, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode not in (None, "trunc", "floor"):
        raise ValueError(f"rounding_mode is {rounding_mode!r}")
    a, b = x.body.promote(x, other)
    if rounding_mode is None:
        return a / b
    if a.is_real and rounding_mode == "floor":
        # The quotient alone may round up to the next integer.
        return _round("roundeven", (a - _remainder(a, b)) / b)
    if a.is_real:
        return _round("trunc", a / b)
    truncates = rounding_mode == "trunc" or (a.is_natural and b.is_natural)
    return a.combine(b, "", "divsi" if truncates else "floordivsi", natural=all)


def _power(x: Value, exponent: Operand) -> Value:
    a, b = x.body.promote(x, exponent)
    if b.number is not None and b.number in range(_MOST_MULTIPLIED + 1):
        product = a if b.number else a.body.constant(1, a.dtype)
        for _ in range(int(b.number) - 1):
            product = product * a
        return product
    if a.is_real:
        return _math("exp2", b) if a.number == 2 else a.apply("math.powf", b)
    if a.number != 2:
        raise TypeError("a power of integers needs the base 2 or a small constant exponent")
    return b.compare("lt", 0).choose(0, a.body.constant(1, a.dtype).apply("arith.shli", b))


def _sigmoid(x: Value) -> Value:
    # Only the exponential of a negative number is safe, and has a finite slope.
    x = x.body.promote(x, is_real=True)[0]
    is_negative = x.compare("lt", 0)
    small = _math("exp", is_negative.choose(x, _negate(x)))
    return is_negative.choose(small, 1) / (small + 1)


def _softplus(x: Value, beta: Number = 1, threshold: Number = 20) -> Value:
    scaled = x * beta
    return scaled.compare("gt", threshold).choose(x, _math("log1p", _math("exp", scaled)) / beta)


def _relu(x: Value, inplace: bool = False) -> Value:
    return x.compare("le", 0).choose(0, x)


def _to(x: Value, *targets: Any, dtype: Any = None, device: Any = None) -> Value:
    """A device changes nothing."""
    for target in (*targets, dtype):
        if isinstance(target, Value | torch.dtype):
            x = x.cast(target.dtype if isinstance(target, Value) else target)
    return x


def _fill(x: Value, fill_value: Operand, *, dtype: Any = None, device: Any = None) -> Value:
    return x.body.lift(fill_value).cast(dtype or x.dtype)


def _new(x: Value, size: tuple[int, ...], fill_value: Operand, **keywords: Any) -> Value:
    if math.prod(size) != 1:
        raise ValueError(f"it must make a scalar, but the size is {size}")
    return _fill(x, fill_value, **keywords)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(_math, name) for name in _LIKE_MATH},
    **{name: partial(_round, op) for name, op in _ROUNDINGS.items()},
    **{name: lambda x, other, name=name: x.compare(name, other) for name in _RELATIONS},
    **{name: partial(_to, dtype=getattr(torch, name)) for name in _CASTS},
    **dict.fromkeys(("to", "type", "type_as"), _to),
    **dict.fromkeys(("clone", "contiguous", "squeeze", "positive"), lambda x: x),
    "add": lambda x, other, *, alpha=1: x + (other if alpha == 1 else x.body.lift(other) * alpha),
    "sub": lambda x, other, *, alpha=1: x - (other if alpha == 1 else x.body.lift(other) * alpha),
    **dict.fromkeys(("mul", "multiply"), Value.__mul__),
    **dict.fromkeys(("div", "divide", "true_divide"), _divide),
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "remainder": _remainder,
    "fmod": _fmod,
    "pow": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: x.body.lift(1) / x,
    **dict.fromkeys(("neg", "negative"), _negate),
    **dict.fromkeys(("abs", "absolute"), _abs),
    "sign": lambda x: x.compare("gt", 0).convert(x.dtype) - x.compare("lt", 0).convert(x.dtype),
    **dict.fromkeys(("maximum", "max", "clamp_min"), _maximum),
    **dict.fromkeys(("minimum", "min", "clamp_max"), _minimum),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    "bitwise_and": Value.__and__,
    "bitwise_or": _or,
    "bitwise_xor": _xor,
    "bitwise_not": _invert,
    "bitwise_left_shift": lambda x, other: x.combine(other, "", "shli"),
    "bitwise_right_shift": lambda x, other: x.combine(other, "", "shrsi", natural=all),
    "logical_and": partial(_logical, Value.__and__),
    "logical_or": partial(_logical, _or),
    "logical_xor": partial(_logical, _xor),
    "logical_not": lambda x: x.compare("eq", False),
    "isnan": lambda x: x.compare("ne", x),
    "isinf": lambda x: _abs(x).compare("eq", math.inf),
    "isfinite": lambda x: _abs(x).compare("lt", math.inf),
    "where": lambda condition, input, other: condition.choose(input, other),
    "masked_fill": lambda x, mask, value: x.body.lift(mask).choose(_fill(x, value), x),
    "sigmoid": _sigmoid,
    "silu": lambda x, inplace=False: x * _sigmoid(x),
    "softplus": _softplus,
    "log_sigmoid": lambda x: _softplus(x, -1),
    "relu": _relu,
    "zeros_like": partial(_fill, fill_value=0),
    "ones_like": partial(_fill, fill_value=1),
    **dict.fromkeys(("full_like", "new_tensor"), _fill),
    "new_zeros": partial(_new, fill_value=0),
    "new_ones": partial(_new, fill_value=1),
    "new_full": _new,
}
