"""Upstream ops where extents disagree at run time, and at the ends of their numbers' ranges."""

import numpy as np
import pytest

from harness.tools import (
    CPU,
    SM_86,
    compile_library,
    execute,
    fail_to_execute,
)
from harness.upstream import Snippet

pytestmark = [pytest.mark.devices(CPU, SM_86), pytest.mark.quick]

LENGTH = """
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %zero = arith.constant 0.0 : f32
    %n = tensor.dim %x, %c0 : !x
    %rest = arith.subi %c8, %n : index
"""


def pad(high, low=0):
    body = "^bb0(%i: index): tensor.yield %zero : f32"
    return LENGTH + f"%y = tensor.pad %x low[{low}] high[{high}] {{{body}}} : !x to !y"


def reshape(sizes):
    shape = f"tensor<{sizes.count('%')}xindex>"
    return f"""{LENGTH}%shape = tensor.from_elements {sizes} : {shape}
        %y = tensor.reshape %x(%shape) : (!x, {shape}) -> !y"""


def prefix(op):
    return LENGTH + f"%p = {op} : !x\n%y = tensor.concat dim(0) %p, %x : (!x, !x) -> !y"


def gather(index):
    return f"""%y = linalg.generic {{iterator_types = ["parallel"],
        indexing_maps = [affine_map<(i) -> ({index})>, affine_map<(i) -> (i)>]}}
        ins(%x : !x) outs(%z : !z) {{^bb0(%a: f32, %b: f32): linalg.yield %a : f32}} -> !y"""


CONCAT = "%y = tensor.concat dim(0) %x, %x : (!x, !x) -> !y"
CONVOLUTION = "%y = linalg.conv_1d ins(%x, %w : !x, !w) outs(%z : !z) -> !y"
INDEX, SIZE = "an index of an operand is", "a size is"

# Types, body, the lengths of the arguments, and the cause.
MISFITS = {
    "slice": (
        *("x=? y=3", "%y = tensor.extract_slice %x[2] [3] [1] : !x to !y", {"x": 4}),
        "an index of a slice is 4, but must be at most 3",
    ),
    "insertion": (
        "x=? w=? z=8 y=8",
        LENGTH + "%y = tensor.insert_slice %w into %z[0] [%n] [1] : !w into !z",
        *({"x": 3, "w": 5, "z": 8}, "an extent of what is inserted is 5"),
    ),
    "concatenation": ("x=? y=8", CONCAT, {"x": 900}, "an extent of the result is 1800"),
    "padding": ("x=? y=8", pad(2), {"x": 900}, "an extent of the result is 902"),
    "cropping": ("x=? y=8", pad(-5, 2), {"x": 3}, "the size of a slice is -2"),
    "reshaping": ("x=? y=?x?", reshape("%n, %c8"), {"x": 3}, "the extent that is expanded is 3"),
    "splat": ("x=? y=?", prefix("tensor.splat %zero[%rest]"), {"x": 9}, f"{SIZE} -1"),
    "generation": (
        "x=? y=?",
        prefix("tensor.generate %rest {^bb0(%i: index): tensor.yield %zero : f32}"),
        *({"x": 9}, f"{SIZE} -1"),
    ),
    "convolution": ("x=? w=? z=? y=?", CONVOLUTION, {"x": 4, "w": 3, "z": 3}, f"{INDEX} 4"),
    "reversal": ("x=? z=? y=?", gather("3 - i"), {"x": 4, "z": 5}, f"{INDEX} -1"),
    "remainder": ("x=? z=? y=?", gather("(i + 2) mod 5"), {"x": 4, "z": 4}, f"{INDEX} 4"),
    "first of none": ("x=? z=? y=?", gather("0"), {"x": 0, "z": 4}, f"{INDEX} 0"),
}


@pytest.mark.parametrize("name", MISFITS)
def test_extents_that_do_not_fit_fail_the_call(name):
    types, body, lengths, cause = MISFITS[name]
    snippet = Snippet(types, body, lambda: None)
    snippet.arguments = list(lengths)
    arguments = [np.zeros(length) for length in lengths.values()]
    error = fail_to_execute(CPU, compile_library(snippet.ir, "cpu"), arguments, 1)
    assert "model.mlir:" in error
    assert cause in error


FITS = {
    "concatenation": Snippet("x=?4 y=8", CONCAT, lambda x: np.tile(x, 2)),
    "padding": Snippet("x=?5 y=8", pad("%rest"), lambda x: np.pad(x, (0, 3))),
    "padding of a known length": Snippet("x=5 y=?13", pad("%c8"), lambda x: np.pad(x, (0, 8))),
    "cropping": Snippet("x=?11 y=8", pad("%rest"), lambda x: x[:8]),
    "shifting": Snippet(
        "x=6 t=6 y=6",
        pad(-1, 1).replace("%y", "%t")
        + "\n%y = linalg.add ins(%t, %x : !t, !x) outs(%x : !x) -> !y",
        lambda x: x + np.pad(x[:-1], (1, 0)),
    ),
    "reshaping": Snippet(
        "x=?3x?8 y=?8x?3",
        reshape("%c8, %n"),
        lambda x: x.reshape(8, 3),
        "a = 2",
        {"x": "[{a}, {}]"},
    ),
    "reshaping keeps a split": Snippet(
        "x=?3x?2x32 y=?6x4x8",
        "%c4 = arith.constant 4 : index\n%c6 = arith.constant 6 : index" + reshape("%c6, %c4, %c8"),
        lambda x: x.reshape(6, 4, 8),
        *("a = 2", {"x": "[{}, {}, {a}]"}, {}),
    ),
    "swapping neighbours": Snippet(
        "x=?6 z=?6 y=?6", gather("i + 1 - (i mod 2) * 2"), lambda x, z: x[np.arange(6) ^ 1]
    ),
    "softmax into a static result": Snippet(
        "x=?4x9 z=4x9 y=4x9",
        "%y = linalg.softmax dimension(1) ins(%x : !x) outs(%z : !z) -> !y",
        lambda x, z: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
    ),
    "a loop yields one value twice": Snippet(
        "x=4 z=4 y=4",
        LENGTH
        + """%c1 = arith.constant 1 : index
        %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %z) -> (!x, !x) {
          %sum = arith.addf %a, %b : !x
          scf.yield %sum, %sum : !x, !x
        }
        %y = arith.addf %r#0, %r#1 : !y""",
        lambda x, z: 16 * (x + z),
    ),
    "padding on a stage": Snippet(
        "x=?5 y=?7", pad(2), lambda x: np.pad(x, (0, 2)), "pp = 2", {"x": "[{}] on {pp = 1}"}
    ),
    "convolution": Snippet(
        "x=?5 w=?3 z=?3 y=?3", CONVOLUTION, lambda x, w, z: np.correlate(x, w) + z
    ),
    "empty convolution": Snippet("x=?1 w=?3 z=?0 y=?0", CONVOLUTION, lambda x, w, z: z),
    "remainder": Snippet("x=?4 z=?3 y=?3", gather("(i + 1) mod 5"), lambda x, z: x[1:]),
    "slice of a known length": Snippet(
        "x=4x4 y=?4x2",
        LENGTH + "%y = tensor.extract_slice %x[0, 0] [%n, 2] [1, 1] : !x to !y",
        lambda x: x[:, :2],
    ),
    "softmax of any length": Snippet(
        "x=4x?9 y=4x?9",
        "%y = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !x) -> !y",
        lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
        *("a = 2", {"x": "[{a}, {}]"}),
    ),
    "inner loop keeps the outer value": Snippet(
        "x=4x4 y=4x4",
        """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %last, %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x, %b = %x) -> (!x, !x) {
          %next = scf.for %j = %c0 to %c2 step %c1 iter_args(%c = %a) -> !x {
            %twice = arith.addf %c, %c : !x
            scf.yield %twice : !x
          }
          %step = arith.subf %next, %a : !x
          %sum = arith.addf %b, %step : !x
          scf.yield %next, %sum : !x, !x
        }""",
        lambda x: 16 * x,
    ),
}
FITS |= {
    f"product without depth in {element}": Snippet(
        f"x=3x?0x{element} w=?0x5x{element} y=3x5x{element}",
        """%zeros = arith.constant dense<0.0> : !y
        %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !y) -> !y""",
        lambda x, w: x @ w,
    )
    for element in ("bf16", "f64")
}


@pytest.mark.parametrize("name", FITS)
def test_extents_that_fit(device, name):
    FITS[name].check(device)


def attend(q, k, v):
    weights = np.exp(q @ k.swapaxes(2, 3) / 4)
    return weights / weights.sum(axis=3, keepdims=True) @ v


# The shape of a temporary, how K is taken from it, and the same in NumPy.
VIEWS = {
    "every other column": (
        *("8x40", "tensor.extract_slice %t[0, 0, 0, 0] [1, 1, 8, 16] [1, 1, 1, 2] : !t to !q"),
        lambda t: t[..., :32:2],
    ),
    "misaligned columns": (
        *("8x40", "tensor.extract_slice %t[0, 0, 0, 2] [1, 1, 8, 16] [1, 1, 1, 1] : !t to !q"),
        lambda t: t[..., 2:18],
    ),
    "transposed": (
        *("16x8", "linalg.transpose ins(%t : !t) outs(%q : !q) permutation = [0, 1, 3, 2]"),
        lambda t: t.swapaxes(2, 3),
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_attention_on_a_view_of_a_temporary(device, name):
    shape, view, take = VIEWS[name]
    Snippet(
        f"q=1x1x8x16 x=1x1x{shape} t=1x1x{shape} lse=1x1x8 y=1x1x8x16",
        f"""%t = arith.addf %x, %x : !t
        %k = {view}
        %y, %lse = attn.sdpa %q, %k, %q : (!q, !q, !q) -> (!y, !lse)""",
        lambda q, x: attend(q, take(2 * x), q),
    ).check(device)


def compute(device, snippet, *arguments):
    return execute(device, snippet, list(arguments)).results[0]


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_exp_is_finite_up_to_the_largest_number(device, element, dtype):
    x = np.log(np.finfo(dtype).max) + dtype([-1, -0.3, -0.01, 0.01, 5])
    snippet = Snippet(f"x=5x{element} y=5x{element}", "%y = math.exp %x : !x", lambda x: None)
    with np.errstate(over="ignore"):
        # The exponent is rounded once more, in the base 2.
        np.testing.assert_allclose(compute(device, snippet, x), np.exp(x), rtol=np.spacing(x[-1]))


def test_a_large_power_keeps_its_sign(device):
    snippet = Snippet("x=4 n=4xi32 y=4", "%y = math.fpowi %x, %n : !x, !n", lambda x, n: None)
    x, n = np.float32([-1, -1, -2, -2]), np.int32([2**24 + 1, 2**24 + 2, -3, 0])
    np.testing.assert_array_equal(compute(device, snippet, x, n), [-1, 1, -0.125, 1])


def test_a_product_is_rounded_before_it_is_subtracted(device):
    body = "%p = arith.mulf %x, %x : !x\n%y = arith.subf %p, %z : !x"
    x = np.float32([1.1e5, 2.3e5, 3.7e5])
    assert not compute(device, Snippet("x=3 z=3 y=3", body, lambda x, z: None), x, x * x).any()


@pytest.mark.parametrize(
    ("conversion", "expected"),
    [
        ("sitofp %count : i64", [256, 260, 1024]),
        ("truncf %above : f64", [258, 260, 1024]),
        ("truncf %below : f64", [256, 258, 1024]),
    ],
)
def test_the_host_rounds_to_bf16(device, conversion, expected):
    """The lengths are a tie that goes down, one that goes up, and no tie."""
    body = f"""{LENGTH}%count = arith.index_cast %n : index to i64
        %real = arith.sitofp %count : i64 to f64
        %tiny = arith.constant 1.0e-9 : f64
        %above = arith.addf %real, %tiny : f64
        %below = arith.subf %real, %tiny : f64
        %rounded = arith.{conversion} to bf16
        %empty = tensor.empty() : !y
        %y = linalg.fill ins(%rounded : bf16) outs(%empty : !y) -> !y"""
    snippet = Snippet("x=? y=1xbf16", body, lambda x: None)
    lengths = 257, 259, 1027
    assert [compute(device, snippet, np.zeros(n, "f4")).item() for n in lengths] == expected
