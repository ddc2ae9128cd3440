"""Results keep their values, whatever else an op does with the same tensors."""

import itertools

import numpy as np
import pytest

import attnc
from harness.ir import tensor_type
from harness.tools import compile_library

pytestmark = pytest.mark.quick

TYPES = "!t = tensor<1x1x4x4xf32>\n!row = tensor<1x1x1x4xf32>\n"
X = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
ROW = np.full((1, 1, 1, 4), 100, np.float32)


def with_row(old):
    return np.concatenate([old[:, :, :1], ROW, old[:, :, 2:]], 2)


# Each makes %new with %old as its destination.
UPDATES = {
    "insert_slice": (
        "%new = tensor.insert_slice %row into %old[0, 0, 1, 0] [1, 1, 1, 4] [1, 1, 1, 1]"
        ": !row into !t",
        with_row,
    ),
    "update_cache": (
        """%at = arith.constant dense<1> : tensor<1xi32>
        %new = attn.update_cache %old, %row at %at : !t, !row, tensor<1xi32>""",
        with_row,
    ),
    "product": (
        """%new = linalg.contract indexing_maps = [affine_map<(a, b, i, j, k) -> (a, b, k, i)>,
            affine_map<(a, b, i, j, k) -> (a, b, k, j)>,
            affine_map<(a, b, i, j, k) -> (a, b, i, j)>]
            ins(%row, %row : !row, !row) outs(%old : !t) -> !t""",
        lambda old: old + 10_000,
    ),
    "loop": (
        """%c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %new = scf.for %i = %c1 to %c3 step %c1 iter_args(%a = %old) -> !t {
          %b = arith.addf %a, %a : !t
          scf.yield %b : !t
        }""",
        lambda old: 4 * old,
    ),
}


@pytest.mark.parametrize(("update", "compute"), UPDATES.values(), ids=UPDATES)
@pytest.mark.parametrize("old", ["arith.negf %x : !t", "tensor.cast %x : !t to !t"])
def test_the_destination_of_an_op_is_returned_too(update, compute, old):
    returns = [("new", "old"), ("old", "new"), ("new", "old", "new"), ("x", "new"), ("new", "x")]
    cases = list(itertools.product(returns, [None, 0, 1]))
    ir = TYPES
    for index, (names, aliased) in enumerate(cases):
        alias = "" if aliased is None else f"attn.aliases_result = {aliased}"
        types = ", ".join(["!t"] * len(names))
        ir += f"""func.func @f{index}(%x: !t {{{alias}}}, %row: !row) -> ({types}) {{
            %old = {old}
            {update}
            return %{", %".join(names)} : {types}
        }}\n"""
    functions = attnc.load(compile_library(ir, "cpu")).functions
    values = {"x": X, "old": -X if "negf" in old else X}
    values["new"] = compute(values["old"])
    for index, (names, aliased) in enumerate(cases):
        results = functions[f"f{index}"](X.copy(), ROW)
        expected = [values[name] for name in names]
        np.testing.assert_array_equal(results, expected, f"{names}, with {aliased} aliased")


def test_slices_that_drop_dimensions():
    """Each dimension is whole, strided, or one position with or without a stride."""
    x = np.arange(64, dtype=np.float32).reshape(4, 4, 4)
    choices = [slice(0, 4, 1), slice(1, 4, 2), slice(2, 3, 1), slice(1, 2, 4)]
    boxes = [box for box in itertools.product(choices, repeat=3) if 1 in x[box].shape]
    ir, shapes = "!t = tensor<4x4x4xf32>\n", []
    for index, box in enumerate(boxes):
        sizes = list(x[box].shape)
        where = f"{[each.start for each in box]} {sizes} {[each.step for each in box]}"
        shapes.append(sizes[: sizes.index(1)] + sizes[sizes.index(1) + 1 :])
        part = tensor_type(shapes[-1], "f32")
        ir += f"""func.func @f{index}(%x: !t) -> ({part}, !t) {{
            %n = arith.negf %x : !t
            %part = tensor.extract_slice %n{where} : !t to {part}
            %y = tensor.insert_slice %part into %x{where} : {part} into !t
            return %part, %y : {part}, !t
        }}\n"""
    functions = attnc.load(compile_library(ir, "cpu")).functions
    for index, (box, shape) in enumerate(zip(boxes, shapes, strict=True)):
        part, y = functions[f"f{index}"](x)
        expected = x.copy()
        expected[box] *= -1
        np.testing.assert_array_equal(part, expected[box].reshape(shape), strict=True)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("update", "compute"), UPDATES.values(), ids=UPDATES)
@pytest.mark.parametrize("names", [("new", "old"), ("old", "new")])
def test_a_loop_yields_the_destination_of_an_op_too(update, compute, names):
    ir = f"""{TYPES}func.func @main(%x: !t, %row: !row) -> (!t, !t) {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %two = arith.constant 2 : index
        %y:2 = scf.for %step = %zero to %two step %one iter_args(%p = %x, %q = %x) -> (!t, !t) {{
          %old = arith.addf %p, %q : !t
          {update}
          scf.yield %{", %".join(names)} : !t, !t
        }}
        return %y#0, %y#1 : !t, !t
    }}"""
    values = {"old": X, "new": X}
    for _ in range(2):
        old = values["old"] + values["new"]
        values = {"old": old, "new": compute(old)}
    results = attnc.load(compile_library(ir, "cpu"))(X, ROW)
    np.testing.assert_array_equal(results, [values[name] for name in names])
