"""Every op that a region may hold, with its derivative. Each head of a program tries another."""

import re
from dataclasses import replace
from functools import reduce

import ml_dtypes
import numpy as np
import pytest

from harness import reference
from harness.checks import check_forward, check_lengths
from harness.expectations import expect, expect_both_passes
from harness.programs import ALL_DYNAMIC, Attention
from harness.random_regions import DIVISIONS, PREDICATES, SHIFTS, TOTAL_OPS, as_divisor
from harness.regions import Value, apply, choose, compare, lift, select, width
from harness.tools import CPU, SM_86, attempt, execute, tool

pytestmark = pytest.mark.devices(CPU, SM_86)

SMALL = Attention("f32", heads=1, queries=20, keys=40, head_size=2, value_size=3, scale=1.0)
FLOAT_PREDICATES = [kind + order for kind in "ou" for order in ("eq", "ne", "lt", "le", "gt", "ge")]


def math(name, *operands, **options):
    return apply(f"math.{name}", *operands, **options)


def arith(name, *operands, **options):
    return apply(f"arith.{name}", *operands, **options)


def total(terms):
    return reduce(Value.__add__, terms)


def weigh(flags, s):
    """Gives each i1 its own effect on the score."""
    return s + total(flag.to(s.type) * (0.9**number / 2) for number, flag in enumerate(flags))


def each_comparison(s, _):
    x = select(s < -0.5, np.nan, math("floor", s * 4))
    return weigh([compare(p, x, 1) for p in [*FLOAT_PREDICATES, "ord", "uno", "true", "false"]], s)


def each_class(s, j):
    subnormal = 1e-40 if s.type == "f32" else 1e-310
    x = choose(j & 7, [*(lift(n, s.type) for n in (np.nan, np.inf, -np.inf, 0, subnormal)), s])
    classes = ("isnan", "isinf", "isfinite", "isnormal")
    return weigh([math(name, x, to=["i1"]) for name in classes], s)


def sincos(s, _):
    sin, cos = (math("sincos", s, to=[s.type] * 2, result=result) for result in (0, 1))
    return sin + cos * 2


def square_in(type_, s):
    return (s.to(type_) * s.to(type_)).to(s.type)


def on_each(names, function):
    return {name: lambda s, _, name=name: function(name, s) for name in names.split()}


def renamed(suffix, functions):
    return {f"{name} {suffix}": function for name, function in functions.items()}


# Functions of the score and the key. The score is an odd multiple of 1/128 between -0.8 and 0.8,
# so that it is exact, meets no kink, and falls on the same side of each step in any precision.
GROUPS = {
    "arithmetic": {
        **on_each("addf subf mulf divf", lambda op, s: arith(op, s * s, s + 2)),
        **on_each("maximumf minimumf", lambda op, s: arith(op, s, s * -0.5 + 0.125)),
        **on_each("maxnumf minnumf", lambda op, s: arith(op, math("sqrt", s), s * 2)),
        **renamed(
            "of NaN",
            on_each(
                "maximumf minimumf",
                lambda op, s: weigh([compare("uno", arith(op, math("sqrt", s), s), 0)], s),
            ),
        ),
        "negf": lambda s, _: arith("negf", s),
        "absf": lambda s, _: math("absf", s),
        "remf": lambda s, _: arith("remf", s * 8, s + 2),
        "fma": lambda s, _: math("fma", s, s + 1, s * s),
        "copysign": lambda s, _: math("copysign", s, s - 0.25),
        "clampf": lambda s, _: math("clampf", s, s * 0.25 - 0.25, s * 0.125 + 0.25),
        "select": lambda s, _: select(s > 0, math("sqrt", s), s * s),
        "cmpf": each_comparison,
        "classes": each_class,
        "constant": lambda s, _: lift(0.5, s.type),
    },
    "rounding": {
        **on_each("floor ceil trunc round roundeven", lambda op, s: math(op, s * 4) * s),
        **renamed("of ties", on_each("round roundeven", lambda op, s: math(op, s * 64) / 32 + s)),
        **on_each("f16 bf16", lambda type_, s: (s * (s + 2)).to(type_).to(s.type)),
        **renamed("arithmetic", on_each("f16 bf16 f32 f64", square_in)),
        "fptosi": lambda s, _: (s * 8).to("i32").to(s.type) * s,
        "fptoui": lambda s, _: (s * 128 + 128).to("i8", False).to(s.type, False) * s / 128,
        "bitcast": lambda s, j: (
            s * arith("bitcast", (j.to("i32") + 4000) * 2**18, to=["f32"]).to(s.type)
        ),
    },
    "powers": {
        **on_each("cbrt exp exp2 expm1 log1p erf erfc", math),
        **on_each("sqrt rsqrt log log2 log10", lambda op, s: math(op, s + 1)),
        "sqrt of a maximum": lambda s, _: math("sqrt", arith("maximumf", s, 0)),
        "powf": lambda s, _: math("powf", s + 2, s),
        "powf of a negative base": lambda s, _: math("powf", s, 3),
        "fpowi": lambda s, j: Value("math.fpowi", (s + 2, (j & 3).to("i32") - 2), (s.type,)),
    },
    "trigonometry": {
        **on_each("sin cos tan asin acos atan sinh cosh tanh asinh atanh", math),
        **renamed("far out", on_each("sin cos tanh", lambda op, s: math(op, s * 256) / 4)),
        "acosh": lambda s, _: math("acosh", s + 2),
        "atan2": lambda s, _: math("atan2", s, s * s - 0.25),
        "sincos": sincos,
    },
}


def draw_exact_scores(case):
    arguments = case.draw_for_backward()
    for name, last in {"q": 1, "k": 1 / 128}.items():
        arguments[name][..., 0] = np.clip(np.round(arguments[name][..., 0] * 4), -7, 7) / 8
        arguments[name][..., 1] = last
    return arguments


def list_wrong_heads(names, results, expectations_of):
    """Each head has its own tolerance, so that a steep function does not hide a flat one."""
    faults = []
    for head, name in enumerate(names):
        expectations = expectations_of(name)
        for tensor, actual in results.items():
            try:
                expectations[tensor].check(tensor, actual[:, head : head + 1])
            except AssertionError as error:
                faults.append(f"{name}: {str(error).splitlines()[0]}")
    return faults


def run_on_heads(device, program_of, one_head, count, score, arguments):
    """Gives every head the arguments of `one_head`."""
    case = replace(one_head, heads=count, kv_heads=count, score=score)
    program = program_of(case)
    repeated = case.draw(program.arguments, **arguments)
    results = execute(device, program, list(repeated.values())).results
    return dict(zip(program.results, results, strict=True))


@pytest.mark.parametrize("element", ["f32", "f64"])
@pytest.mark.parametrize("group", GROUPS)
def test_float_ops_and_their_slopes(device, group, element):
    functions, case = GROUPS[group], replace(SMALL, element=element, gradients=("dq",))
    arguments = draw_exact_scores(case)

    def score(s, h, j):
        return choose(h, [function(s, j) for function in functions.values()])

    def expectations_of(name):
        return expect_both_passes(
            replace(case, score=lambda s, j: functions[name](s, j)), arguments
        )

    results = run_on_heads(device, Attention.both_passes, case, len(functions), score, arguments)
    assert list_wrong_heads(functions, results, expectations_of) == []


def apply_integer_ops(type_, i, j):
    """Returns each op's result by name, on operands of every sign and magnitude."""
    count = (i + j).to(type_) & (width(type_) - 1)
    x = arith("shrsi", ((i * 40 + j) * 0x1E3779B97F4A7C15).to(type_), j.to(type_) & 15)
    y = arith("shrsi", ((j * 20 + i) * 0x5851F42D4C957F2D).to(type_), count)
    y = select(compare("eq", i, j), x, y)
    results = {op: arith(op, x, y) for op in TOTAL_OPS}
    results |= {op: arith(op, x, as_divisor(y)) for op in DIVISIONS}
    results |= {op: arith(op, x, count) for op in SHIFTS}
    results |= {op: math(op, y) for op in ("absi", "ctlz", "cttz", "ctpop")}
    results |= {predicate: compare(predicate, x, y) for predicate in PREDICATES}
    for op, high in {"addui": "i1", "mulsi": type_, "mului": type_}.items():
        for n in (0, 1):
            results[f"{op} {n}"] = arith(f"{op}_extended", x, y, to=[type_, high], result=n)
    for signed in (True, False):
        results[f"through i8, {signed=}"] = x.to("i8").to(type_, signed)
        results[f"through index, {signed=}"] = x.to("i16").to("index", signed).to(type_)
        bits = arith("bitcast", x.to("f32", signed), to=["i32"])
        results[f"through f32, {signed=}"] = bits.to(type_)
    return results


@pytest.mark.parametrize(("element", "type_"), [("f32", "i32"), ("f64", "i64")])
def test_integer_ops(device, element, type_):
    case = replace(SMALL, element=element)
    arguments = case.draw()
    names = list(apply_integer_ops(type_, lift(0, "index"), lift(0, "index")))

    def add_digest(s, value):
        return s + arith("remui", value, 13).to(s.type) / 4

    def score(s, h, i, j):
        values = apply_integer_ops(type_, i, j).values()
        return add_digest(s, choose(h, [value.to(type_) for value in values]))

    def expectations_of(name):
        def alone(s, i, j):
            return add_digest(s, apply_integer_ops(type_, i, j)[name].to(type_))

        return expect(reference.forward, replace(case, score=alone), arguments)

    results = run_on_heads(device, Attention.forward, case, len(names), score, arguments)
    assert list_wrong_heads(names, results, expectations_of) == []


def test_division_by_zero_does_not_crash(device):
    """Nor does the lowest integer's by -1. The mask hides the pairs where either happens."""

    def quotients(i, j):
        dividend = j.to("i32") - 2**31 - 1 - i.to("i32")
        return total(arith(op, dividend, (i - j).to("i32")) for op in DIVISIONS) & 3

    def score(s, i, j):
        return s + quotients(i + 1, j).to(s.type)

    def where(i, j):
        return quotients(i + 1, j) > 0

    check_forward(device, replace(SMALL, mask="causal", score=score, where=where))


def test_captures_of_each_type_and_rank(device):
    """Indices leave each table on both sides, by far too."""
    random = np.random.default_rng(0)
    captures = {
        "scalar": np.array(0.75),
        "halves": random.standard_normal((3, 5, 7)).astype(np.float16),
        "brains": random.standard_normal(9).astype(ml_dtypes.bfloat16),
        "empty": np.zeros((4, 0), np.float32),
        "flags": random.random((2, 3, 11, 150)) < 0.7,
        "tiny": random.integers(-128, 128, 30, np.int8),
        "short": random.integers(-(2**15), 2**15, 30, np.int16),
        "far": np.array([1, -(2**63), 2**32 + 1, 3, 2**63 - 1, -(2**32) + 2, 2**31]),
    }

    def score(s, h, i, j, scalar, halves, brains, empty, tiny, short, far):
        terms = [halves[h, i - 3, j - i], brains[far[j - 5].to("index")], empty[h, j]]
        terms += [tiny[j - 2].to(s.type) / 128, short[i + j].to(s.type) / 2**15]
        return s * scalar[()].to(s.type) + total(term.to(s.type) for term in terms)

    def where(b, h, i, j, flags, tiny):
        return flags[b, h, i - 2, j] | (tiny[i].to("index") > j)

    case = replace(SMALL, batch=3, heads=4, score=score, where=where, captures=captures)
    case = replace(case, dynamic=(*ALL_DYNAMIC, "halves", "empty", "flags"), gradients=("dk",))
    check_lengths(device, case, [(20, 140), (3, 140)])
    static = replace(case, dynamic=())
    check_forward(device, static)


def clear_last_bits(s):
    return arith("bitcast", arith("bitcast", s, to=["i32"]) & -(2**20), to=["f32"])


def test_bits_of_the_score_forward(device):
    case = replace(SMALL, score=clear_last_bits)
    check_forward(device, case, draw_exact_scores(case))


@pytest.mark.parametrize(
    ("op", "score"),
    [
        ("math.ipowi", lambda s, i, j: s + math("ipowi", i.to("i32"), j.to("i32")).to(s.type)),
        ("arith.bitcast", clear_last_bits),
    ],
)
def test_refusal_points_at_the_op(tmp_path, op, score):
    ir = replace(SMALL, score=score).backward().ir
    (tmp_path / "model.mlir").write_text(ir)
    done = attempt(tool("attn-compile"), "model.mlir", "--target=cpu", "-o", "a.so", cwd=tmp_path)
    assert done.returncode == 1
    line = re.search(r"model\.mlir:(\d+):\d+: error", done.stderr)[1]
    assert op in ir.splitlines()[int(line) - 1]


def test_a_linear_term_under_a_root_is_exactly_zero_on_the_diagonal(device):
    def score(s, i, j):
        return s - apply("math.sqrt", (i - j).to(s.type) * 0.3)

    check_forward(device, Attention("f16", head_size=16, mask="causal", score=score))
