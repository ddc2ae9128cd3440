"""What the ops of a region compute, in NumPy, and their derivatives.

An integer is held as a signed one of its width, and an i1 as a bool.
"""

import math
import operator

import numpy as np

from harness.regions import SCALAR_DTYPES, is_float


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def signed(x):
    return -x.astype(np.int8) if x.dtype == bool else x


def on_unsigned(function):
    return lambda *operands: function(*map(unsigned, operands))


def on_python_numbers(function, dtype):
    return lambda *operands: np.vectorize(function, [dtype])(*(x.astype(object) for x in operands))


def divide_up(x, y):
    return x // y + (x % y != 0)


def multiply_extended(x, y):
    bits = 8 * x.itemsize
    return x * y, on_python_numbers(lambda x, y: x * y >> bits, x.dtype)(x, y)


def count_leading_zeros(x):
    return 8 * x.itemsize - on_python_numbers(int.bit_length, int)(x)


def extract(tensor, *indices):
    if tensor.size == 0:
        return 0
    return tensor[tuple(i.clip(0, n - 1) for i, n in zip(indices, tensor.shape, strict=True))]


def compare_integers(predicate, x, y):
    view = unsigned if predicate[0] == "u" else signed
    return getattr(operator, predicate[-2:])(view(x), view(y))


def compare_floats(predicate, x, y):
    unordered = np.isnan(x) | np.isnan(y)
    fixed = {"false": False, "true": True, "ord": ~unordered, "uno": unordered}
    if predicate in fixed:
        return fixed[predicate]
    return np.where(unordered, predicate[0] == "u", getattr(operator, predicate[1:])(x, y))


# The ops without a slope. Their results are then cast to their types.
STEPS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "divui": on_unsigned(np.floor_divide),
    "ceildivsi": divide_up,
    "ceildivui": on_unsigned(divide_up),
    "floordivsi": np.floor_divide,
    "remsi": np.fmod,
    "remui": on_unsigned(np.remainder),
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": on_unsigned(np.right_shift),
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": on_unsigned(np.minimum),
    "maxui": on_unsigned(np.maximum),
    "absi": np.abs,
    "ctlz": on_unsigned(count_leading_zeros),
    "cttz": on_unsigned(lambda x: np.bitwise_count(~x & (x - 1))),
    "ctpop": on_unsigned(np.bitwise_count),
    "addui_extended": on_unsigned(lambda x, y: (x + y, x + y < x)),
    "mulsi_extended": multiply_extended,
    "mului_extended": on_unsigned(multiply_extended),
    **dict.fromkeys(["extsi", "trunci", "index_cast", "sitofp"], signed),
    **dict.fromkeys(["extui", "index_castui", "uitofp"], unsigned),
    "fptosi": lambda x: x.astype(np.int64),
    "fptoui": lambda x: x.astype(np.uint64),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "roundeven": np.rint,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "extract": extract,
}


def picking(function):
    return function, lambda x, y: (function(x, y) == x, function(x, y) != x)


def through_math(function):
    return lambda x: np.vectorize(function, [float])(x.astype(float))


def erf_slope(x):
    return 2 / math.sqrt(math.pi) * np.exp(-x * x)


# Each op's function, and its partial derivatives.
CURVES = {
    "addf": (np.add, lambda x, y: (1, 1)),
    "subf": (np.subtract, lambda x, y: (1, -1)),
    "mulf": (np.multiply, lambda x, y: (y, x)),
    "divf": (np.divide, lambda x, y: (1 / y, -x / (y * y))),
    "remf": (np.fmod, lambda x, y: (1, -np.trunc(x / y))),
    "negf": (np.negative, lambda x: (-1,)),
    "absf": (np.abs, lambda x: (np.sign(x),)),
    "copysign": (np.copysign, lambda x, y: (np.sign(x) * np.copysign(1, y), 0)),
    "fma": (lambda x, y, z: x * y + z, lambda x, y, z: (y, x, 1)),
    "maximumf": picking(np.maximum),
    "minimumf": picking(np.minimum),
    "maxnumf": picking(np.fmax),
    "minnumf": picking(np.fmin),
    "clampf": (np.clip, lambda x, low, high: ((low <= x) & (x <= high), x < low, high < x)),
    "select": (np.where, lambda condition, x, y: (0, condition, ~condition)),
    "extf": (np.asarray, lambda x: (1,)),
    "truncf": (np.asarray, lambda x: (1,)),
    "sqrt": (np.sqrt, lambda x: (0.5 / np.sqrt(x),)),
    "rsqrt": (lambda x: x**-0.5, lambda x: (-0.5 * x**-1.5,)),
    "cbrt": (np.cbrt, lambda x: (np.cbrt(x) / (3 * x),)),
    "powf": (np.power, lambda x, y: (y * x ** (y - 1), x**y * np.log(x))),
    "fpowi": (np.power, lambda x, n: (np.where(n == 0, 0, n * x ** (n - 1)), 0)),
    "exp": (np.exp, lambda x: (np.exp(x),)),
    "exp2": (np.exp2, lambda x: (np.exp2(x) * math.log(2),)),
    "expm1": (np.expm1, lambda x: (np.exp(x),)),
    "log": (np.log, lambda x: (1 / x,)),
    "log2": (np.log2, lambda x: (1 / (x * math.log(2)),)),
    "log10": (np.log10, lambda x: (1 / (x * math.log(10)),)),
    "log1p": (np.log1p, lambda x: (1 / (1 + x),)),
    "sin": (np.sin, lambda x: (np.cos(x),)),
    "cos": (np.cos, lambda x: (-np.sin(x),)),
    "tan": (np.tan, lambda x: (np.cos(x) ** -2,)),
    "asin": (np.arcsin, lambda x: ((1 - x * x) ** -0.5,)),
    "acos": (np.arccos, lambda x: (-((1 - x * x) ** -0.5),)),
    "atan": (np.arctan, lambda x: (1 / (1 + x * x),)),
    "atan2": (np.arctan2, lambda y, x: (x / (x * x + y * y), -y / (x * x + y * y))),
    "sinh": (np.sinh, lambda x: (np.cosh(x),)),
    "cosh": (np.cosh, lambda x: (np.sinh(x),)),
    "tanh": (np.tanh, lambda x: (np.cosh(x) ** -2,)),
    "asinh": (np.arcsinh, lambda x: ((x * x + 1) ** -0.5,)),
    "acosh": (np.arccosh, lambda x: ((x * x - 1) ** -0.5,)),
    "atanh": (np.arctanh, lambda x: (1 / (1 - x * x),)),
    "erf": (through_math(math.erf), lambda x: (erf_slope(x),)),
    "erfc": (through_math(math.erfc), lambda x: (-erf_slope(x),)),
}


def name_of(value):
    name = value.op.partition(".")[2]
    return ("sin", "cos")[value.result] if name == "sincos" else name


def compute(value, operands):
    name = name_of(value)
    if name == "constant":
        return value.attribute
    if name in ("cmpi", "cmpf"):
        return (compare_integers if name == "cmpi" else compare_floats)(value.attribute, *operands)
    if name in ("bitcast", "isnormal"):
        x = operands[0].astype(SCALAR_DTYPES[value.operands[0].type])
        if name == "bitcast":
            return x.view(SCALAR_DTYPES[value.type])
        return np.isfinite(x) & (np.abs(x) >= np.finfo(x.dtype).smallest_normal)
    results = (CURVES[name][0] if name in CURVES else STEPS[name])(*operands)
    return results[value.result] if isinstance(results, tuple) else results


@np.errstate(all="ignore")
def evaluate(region, arguments, along=None, result=None):
    """Returns the region's result, and its slope along a first argument that is a float.

    `result` and `along` may name other values of the region for the two.

    That argument's array may be wider than its type, and then all values of that type are.
    """
    first = region.arguments[0]
    dtypes = SCALAR_DTYPES | {first.type: arguments[0].dtype}
    values = dict(zip(region.arguments, arguments, strict=True))
    slopes = {first: np.ones_like(arguments[0])} if is_float(first.type) and along is None else {}
    for value in region.list_ops():
        operands = [values[operand] for operand in value.operands]
        values[value] = np.asarray(compute(value, operands)).astype(dtypes[value.type])
        if value is along:
            slopes[value] = np.ones_like(values[value])
        if name_of(value) in CURVES and any(operand in slopes for operand in value.operands):
            partials = CURVES[name_of(value)][1](*operands)
            # A factor of 0 wins over NaN: that of an operand that is not picked, or stands still.
            slopes[value] = sum(
                np.where((partial == 0) | (slopes[operand] == 0), 0, partial * slopes[operand])
                for operand, partial in zip(value.operands, partials, strict=True)
                if operand in slopes
            ).astype(dtypes[value.type])
    result = region.result if result is None else result
    return values[result], slopes.get(result, 0)
