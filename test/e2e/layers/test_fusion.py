"""Ops that share a kernel give the bits that they would alone, at any size and in any layout."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.caller import call
from harness.checks import count_by_kernel
from harness.ir import DTYPES
from harness.tools import CPU, SM_86, SM_90A, VECTOR_WIDTHS, execute
from harness.upstream import Snippet, einsum

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)


def draw(snippet):
    """Eighths, so that sums in f32 are exact in any order, and products in 16 bits are not."""
    random = np.random.default_rng(0)
    return [
        (random.integers(-63, 64, shape_of(snippet, name)) / 8).astype(DTYPES[element])
        for name in snippet.arguments
        for element in [snippet.elements[name]]
    ]


def shape_of(snippet, name):
    return [int(extent.strip("?")) for extent in snippet.extents[name]]


def assert_same_bits(snippet, arguments, results):
    for actual, expected in zip(results, snippet.reference(*arguments), strict=True):
        np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


def check(device, snippet):
    arguments = draw(snippet)
    assert_same_bits(snippet, arguments, execute(device, snippet, arguments).results)


def count_launches(snippet):
    return sum(each["launches"] for each in count_by_kernel(check, SM_86, snippet).values())


def norm(rows, columns, element="bf16", **fields):
    """Like a residual and a norm: two reductions in turn, and elements before and after."""
    matrix, column = f"{rows}x{columns}x{element}", f"{rows}x{element}"
    types = f"x={matrix} d={matrix} w={columns}x{element} h={matrix} y={matrix}"
    types += f" s={column} t={column} m={column}"
    sizes = [f"%size{dim}" * ("?" in str(extent)) for dim, extent in enumerate([rows, columns])]
    body = f"""%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %size0 = tensor.dim %x, %c0 : !x
        %size1 = tensor.dim %x, %c1 : !x
        %zero = arith.constant 0.0 : !x_e
        %matrix = tensor.empty({", ".join(filter(None, sizes))}) : !x
        %column = tensor.empty({sizes[0]}) : !s
        %zeros = linalg.fill ins(%zero : !x_e) outs(%column : !s) -> !s
        %h = arith.mulf %x, %d : !x
    """
    body += einsum("s", "ij->i", "h", "%r = arith.addf %acc, %a : !x_e", "zeros")
    body += einsum("t", "i->i", "s", "%r = math.absf %a : !x_e", "column")
    largest = "%e = arith.addf %a, %b : !x_e; %r = arith.maximumf %acc, %e : !x_e"
    body += einsum("m", "ij,i->i", "h t", largest, "zeros")
    scale = """%e = arith.subf %a, %b : !x_e; %f = arith.mulf %e, %c : !x_e
        %r = arith.addf %f, %e : !x_e"""
    body += einsum("y", "ij,i,j->ij", "h m w", scale, "matrix")

    def reference(x, d, w):
        h = x * d
        t = np.abs(h.astype(np.float64).sum(1, keepdims=True).astype(h.dtype))
        m = (h + t).max(1, keepdims=True, initial=0)
        return (h - m) * w + (h - m), h, m[:, 0]

    snippet = Snippet(types, body, reference, **fields)
    snippet.results = ["y", "h", "m"]
    return snippet


# Teams within a warp, of several warps and of a large block; rows that are kept and that are
# read again; chunks and teams that are cut short; and nothing to reduce.
SHAPES = [(5, 8), (7, 37), (9, 100), (3, 768), (3, 2056), (3, 5120), (2, 4099), (65, 16400)]
SHAPES += [("?5", 64), ("?3", "?1032"), ("?3", "?37"), ("?3", "?0"), ("?0", 16), (1, 4096)]
SHAPES += [(2, "?5000")]


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_shapes(device, rows, columns):
    check(device, norm(rows, columns))


@pytest.mark.quick
@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("columns", ["?1032", "?37"])
def test_each_call_chooses_its_width(device, columns):
    check(device, norm("?3", columns))


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
@pytest.mark.parametrize("columns", [37, 2056])
def test_elements(device, element, columns):
    check(device, norm(3, columns, element))


@pytest.mark.devices(*VECTOR_WIDTHS)
def test_vector_widths(device):
    check(device, norm(9, 100))


def test_split_rows(device):
    check(device, norm(7, 64, mesh="cp = 3", shardings={"x": "[{cp}, {}]"}))


def test_result_in_place_of_an_argument(device):
    check(device, norm(3, "?2056", aliases={"x": "h", "d": "y"}))


@pytest.mark.parametrize(("rows", "columns"), [(3, 2056), ("?3", "?37")])
def test_norm_is_one_launch(rows, columns):
    assert count_launches(norm(rows, columns)) == 1


def inside(array, before=0, after=0, step=1):
    """A view of equal numbers, whose rows lie among others that must not be touched."""
    width = before + step * array.shape[-1] + after
    view = np.full((*array.shape[:-1], width), 99, array.dtype)[..., before : width - after : step]
    view[...] = array
    return view


VIEWS = {
    "aligned": lambda array: inside(array, before=8, after=16),
    "address": lambda array: inside(array, before=1, after=7),
    "row_stride": lambda array: inside(array, after=4),
    "every_other": lambda array: inside(array, step=2),
    "transposed": lambda array: np.ascontiguousarray(array.T).T,
    "reversed": lambda array: np.ascontiguousarray(array[::-1])[::-1],
}


@pytest.mark.parametrize("layout", VIEWS)
@pytest.mark.parametrize("name", ["x", "w", "y"])
def test_views(device, layout, name):
    snippet = norm(5, 64)
    arguments = draw(snippet)
    tensors = dict(zip(snippet.arguments, arguments, strict=True))
    tensors[name] = VIEWS[layout](tensors.get(name, np.zeros_like(arguments[0])))
    case = SimpleNamespace(
        shape_of=lambda name: shape_of(snippet, name),
        element_of=snippet.elements.get,
        extents_of=lambda name: [],
    )
    results, _ = call(device, case, snippet, tensors)
    assert_same_bits(snippet, arguments, results.values())


def rotary(length, size, element="bf16"):
    """Rotates the halves of Q and of K, which has fewer heads."""
    types = f"cos={length}x{size}x{element} sin={length}x{size}x{element}"
    body = "%c1 = arith.constant 1 : index\n%n = tensor.dim %q, %c1 : !q\n"
    rows = "%n" if "?" in str(length) else length
    for x, y, heads in [("q", "y", 4), ("k", "z", 2)]:
        whole, half = (f"{heads}x{length}x{each}x{element}" for each in (size, size // 2))
        types += f" {x}={whole} {y}={whole} {x}_turned={whole} {x}_half={half}"
        for name, first in [("low", 0), ("high", size // 2)]:
            body += f"""%{x}_{name} = tensor.extract_slice %{x}[0, 0, {first}]
                [{heads}, {rows}, {size // 2}] [1, 1, 1] : !{x} to !{x}_half\n"""
        body += f"""%{x}_minus = arith.negf %{x}_high : !{x}_half
            %{x}_turned = tensor.concat dim(2) %{x}_minus, %{x}_low
                : (!{x}_half, !{x}_half) -> !{x}\n"""
        rotate = """%e = arith.mulf %a, %b : !q_e; %f = arith.mulf %c, %d : !q_e
            %r = arith.addf %e, %f : !q_e"""
        body += einsum(y, "hij,ij,hij,ij->hij", f"{x} cos {x}_turned sin", rotate, x)

    def reference(q, k, cos, sin):
        halves = (np.split(x, 2, -1) for x in (q, k))
        turned = (np.concatenate([-high, low], -1) for low, high in halves)
        return [x * cos + other * sin for x, other in zip((q, k), turned, strict=True)]

    snippet = Snippet(types, body, reference)
    snippet.results = ["y", "z"]
    return snippet


@pytest.mark.parametrize(("length", "size"), [(33, 128), ("?33", 64), (5, 16), (5, 80), (5, 6)])
def test_rotary_embedding(device, length, size):
    check(device, rotary(length, size))


def test_rotary_embedding_is_one_launch():
    assert count_launches(rotary("?33", 64)) == 1


def linear(widens, adds):
    """A product of 16-bit numbers in f32, which is rounded at once or after a bias."""
    types = "x=5x24xbf16 w=7x24xbf16 bias=5x7 y=5x7xbf16 p=5x7 wide_x=5x24 wide_w=7x24 t=24x7"
    body = "%zeros = arith.constant dense<0.0> : !p\n"
    if widens:
        body += """%wide_x = arith.extf %x : !x to !wide_x
            %wide_w = arith.extf %w : !w to !wide_w
            %empty = tensor.empty() : !t
            %t = linalg.transpose ins(%wide_w : !wide_w) outs(%empty : !t) permutation = [1, 0]
            %p = linalg.matmul ins(%wide_x, %t : !wide_x, !t) outs(%zeros : !p) -> !p\n"""
    else:
        terms = """%e = arith.extf %a : bf16 to f32; %f = arith.extf %b : bf16 to f32
            %g = arith.mulf %e, %f : f32; %r = arith.addf %acc, %g : f32"""
        body += einsum("p", "ik,jk->ij", "x w", terms, "zeros")
    body += "%s = arith.addf %p, %bias : !p\n" * adds
    body += f"%y = arith.truncf {'%s' if adds else '%p'} : !p to !y"

    def reference(x, w, bias):
        return [(x.astype(np.float32) @ w.astype(np.float32).T + adds * bias).astype(x.dtype)]

    return Snippet(types, body, reference)


@pytest.mark.parametrize("widens", [False, True])
@pytest.mark.parametrize("adds", [False, True])
def test_product_is_rounded_once(device, widens, adds):
    check(device, linear(widens, adds))


@pytest.mark.parametrize("adds", [False, True])
def test_blas_converts(adds):
    assert count_launches(linear(widens=True, adds=adds)) == adds
