"""Upstream ops where extents disagree at run time, and at the ends of their numbers' ranges."""

import numpy as np
import pytest
from e2e_tools import CPU, SM_86, attempt, compile_library, execute, save_inputs, tool
from e2e_upstream import Snippet

pytestmark = pytest.mark.devices(CPU, SM_86)

LENGTH = """
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %zero = arith.constant 0.0 : f32
    %n = tensor.dim %x, %c0 : !x
    %rest = arith.subi %c8, %n : index
"""


def pad(high):
    body = "^bb0(%i: index): tensor.yield %zero : f32"
    return LENGTH + f"%y = tensor.pad %x low[0] high[{high}] {{{body}}} : !x to !y"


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
    "negative padding": ("x=? y=8", pad("%rest"), {"x": 900}, f"{SIZE} -892"),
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
def test_extents_that_do_not_fit_fail_the_call(name, tmp_path):
    types, body, lengths, cause = MISFITS[name]
    snippet = Snippet(types, body, lambda: None)
    snippet.arguments = list(lengths)
    inputs = save_inputs([np.zeros(length) for length in lengths.values()], tmp_path)
    library = compile_library(snippet.ir, "cpu")
    done = attempt(tool("attn-run"), library, *inputs, f"--output={tmp_path / 'y.npy'}")
    assert done.returncode == 1
    assert "model.mlir:" in done.stderr
    assert cause in done.stderr


FITS = {
    "concatenation": Snippet("x=?4 y=8", CONCAT, lambda x: np.tile(x, 2)),
    "padding": Snippet("x=?5 y=8", pad("%rest"), lambda x: np.pad(x, (0, 3))),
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
