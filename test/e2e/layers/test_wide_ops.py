"""On a GPU, every scalar op gives the same in a wide kernel as one element at a time."""

import re

import numpy as np
import pytest

from harness.ir import DTYPES, Program
from harness.tools import SM_80, SM_86, SM_90A, execute

pytestmark = pytest.mark.devices(SM_80, SM_86, SM_90A)

FLOATS, INTEGERS = ["f16", "bf16", "f32", "f64"], ["i8", "i16", "i32", "i64"]
# For each dialect and number of operands.
OF_FLOATS = {
    ("arith", 1): "negf",
    ("arith", 2): "addf subf mulf divf remf maximumf minimumf maxnumf minnumf",
    ("math", 1): "absf ceil floor trunc round roundeven sqrt rsqrt exp exp2 tanh erf log sin",
    ("math", 2): "copysign powf",
    ("math", 3): "fma",
}
OF_INTEGERS = {
    ("arith", 2): "addi subi muli andi ori xori minsi maxsi minui maxui shli shrsi shrui",
    ("math", 1): "absi ctlz cttz ctpop",
}


def list_ops(element):
    """Yields the text of each op, and the element of its result."""
    is_float, t = element in FLOATS, f"!{element}"
    for (dialect, count), names in (OF_FLOATS if is_float else OF_INTEGERS).items():
        for name in names.split():
            yield f"{dialect}.{name} {', '.join(['%x', '%y', '%x'][:count])} : {t}", element
    yield f"arith.{'cmpf ult' if is_float else 'cmpi ult'}, %x, %y : {t}", "i1"
    yield f"arith.select %flags, %x, %y : !i1, {t}", element
    if not is_float:
        yield from ((f"arith.{name} %x, %y : {t}", element) for name in ("divsi", "remui"))
    for other in FLOATS + INTEGERS:
        bytes_gained = np.dtype(DTYPES[other]).itemsize - np.dtype(DTYPES[element]).itemsize
        if is_float != (other in FLOATS):
            name = "fptosi" if is_float else "sitofp"
        elif bytes_gained:
            name = [["trunci", "extsi"], ["truncf", "extf"]][is_float][bytes_gained > 0]
        else:
            continue
        yield f"arith.{name} %x : {t} to !{other}", other


@pytest.mark.parametrize("element", FLOATS + INTEGERS)
def test_same_results(device, element):
    ops = {f"r{index}": op for index, op in enumerate(list_ops(element))}
    types = {"x": element, "y": element, "flags": "i1"} | {name: ops[name][1] for name in ops}
    body = [re.sub(r"!(\w+)", r"tensor<?x\1>", f"%{name} = {ops[name][0]}") for name in ops]
    types = {name: f"tensor<?x{each}>" for name, each in types.items()}
    program = Program(types, ["x", "y", "flags"], body, list(ops))

    random = np.random.default_rng(0)
    x, y = random.uniform(-100, 100, 64), random.uniform(1, 8, 64)
    arguments = [x.astype(DTYPES[element]), y.astype(DTYPES[element]), random.random(64) < 0.5]
    # An odd length cannot be cut into wide accesses.
    wide, narrow = (
        execute(device, program, [each[:length] for each in arguments]).results
        for length in (64, 63)
    )
    for line, actual, expected in zip(body, wide, narrow, strict=True):
        np.testing.assert_array_equal(actual[:63], expected, line)
