"""Traces a Python function into a `score` or `where` region, and writes that as MLIR text.

    score=lambda s, h, i, j, slopes: s - slopes[h] * (i - j).to(s.type)

The parameters name the block arguments that it needs: s, b, h, i, j and the captures.
Operators on integers are signed. `apply` gives any other op.
"""

import inspect
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from harness.ir import DTYPES

SCALAR_DTYPES = DTYPES | {"index": np.int64}


def is_float(type_):
    return type_ in ("f16", "bf16", "f32", "f64")


def width(type_):
    return 1 if type_ == "i1" else 8 * np.dtype(SCALAR_DTYPES[type_]).itemsize


@dataclass(frozen=True, eq=False)
class Value:
    op: str
    operands: tuple
    # Of all the op's results.
    types: tuple
    # The value of a constant, the predicate of a comparison, or the name of an argument.
    attribute: object = None
    result: int = 0

    @property
    def type(self):
        return self.types[self.result]

    def _combine(self, on_integers, on_floats, other):
        return apply(on_floats if is_float(self.type) else on_integers, self, other)

    def _order(self, predicate, other):
        return compare(("o" if is_float(self.type) else "s") + predicate, self, other)

    __add__ = partialmethod(_combine, "arith.addi", "arith.addf")
    __sub__ = partialmethod(_combine, "arith.subi", "arith.subf")
    __mul__ = partialmethod(_combine, "arith.muli", "arith.mulf")
    __truediv__ = partialmethod(_combine, None, "arith.divf")
    __floordiv__ = partialmethod(_combine, "arith.floordivsi", None)
    __and__ = partialmethod(_combine, "arith.andi", None)
    __or__ = partialmethod(_combine, "arith.ori", None)
    __xor__ = partialmethod(_combine, "arith.xori", None)
    __lt__ = partialmethod(_order, "lt")
    __le__ = partialmethod(_order, "le")
    __gt__ = partialmethod(_order, "gt")
    __ge__ = partialmethod(_order, "ge")

    def __getitem__(self, indices):
        indices = indices if isinstance(indices, tuple) else (indices,)
        element = self.type.removeprefix("tensor<").removesuffix(">").rpartition("x")[2]
        return Value("tensor.extract", (self, *(lift(i, "index") for i in indices)), (element,))

    def to(self, type_, signed=True):
        if type_ == self.type:
            return self
        sign = "si" if signed and self.type != "i1" else "ui"
        widens = width(type_) > width(self.type)
        floats = (is_float(self.type), is_float(type_))
        if "index" in (self.type, type_):
            if any(floats):
                return self.to("i64", signed).to(type_, signed)
            op = "index_cast" if sign == "si" else "index_castui"
        else:
            op = {
                (False, False): f"ext{sign}" if widens else "trunci",
                (False, True): f"{sign}tofp",
                (True, False): f"fpto{sign}",
                (True, True): "extf" if widens else "truncf",
            }[floats]
        return apply(f"arith.{op}", self, to=[type_])


def lift(number, type_):
    """Makes a constant of anything but a value. Integers wrap."""
    if isinstance(number, Value):
        return number
    return Value("arith.constant", (), (type_,), np.array(number).astype(SCALAR_DTYPES[type_]))


def lift_alike(operands):
    type_ = next(each.type for each in operands if isinstance(each, Value))
    return tuple(lift(each, type_) for each in operands)


def apply(op, *operands, to=None, result=0):
    """`to` has the types of the results, unless there is one, typed as the first operand."""
    operands = lift_alike(operands)
    return Value(op, operands, tuple(to or [operands[0].type]), result=result)


def compare(predicate, left, right):
    operands = lift_alike([left, right])
    op = "arith.cmpf" if is_float(operands[0].type) else "arith.cmpi"
    return Value(op, operands, ("i1",), predicate)


def select(condition, if_true, if_false):
    choices = lift_alike([if_true, if_false])
    return Value("arith.select", (condition, *choices), (choices[0].type,))


def choose(index, choices):
    """Lets one program hold several regions, say one for each head."""
    chosen = choices[-1]
    for number, choice in enumerate(choices[:-1]):
        chosen = select(compare("eq", index, number), choice, chosen)
    return chosen


def write_constant(number, type_):
    if type_ == "i1":
        return str(bool(number)).lower()
    if not is_float(type_):
        return f"{number} : {type_}"
    if np.isfinite(number):
        return f"{float(number):.17e} : {type_}"
    return f"0x{int(number.view(f'u{number.itemsize}')):X} : {type_}"


def write_op(value, names):
    types = [each.type for each in value.operands]
    if value.op == "arith.constant":
        return f"{value.op} {write_constant(value.attribute, value.type)}"
    if value.op == "tensor.extract":
        return f"{value.op} {names[0]}[{', '.join(names[1:])}] : {types[0]}"
    if value.attribute:
        return f"{value.op} {value.attribute}, {', '.join(names)} : {types[0]}"
    return f'"{value.op}"({", ".join(names)}) : ({", ".join(types)}) -> ({", ".join(value.types)})'


def parameters_of(function):
    return list(inspect.signature(function).parameters)


@dataclass
class Region:
    arguments: list
    result: Value

    @classmethod
    def trace(cls, function, types):
        """`types` has the block arguments by name."""
        arguments = {name: Value("argument", (), (type_,), name) for name, type_ in types.items()}
        result = function(*(arguments[name] for name in parameters_of(function)))
        return cls(list(arguments.values()), result)

    def list_ops(self):
        """Each after its operands."""
        ordered = dict.fromkeys(self.arguments)

        def visit(value):
            if value not in ordered:
                for operand in value.operands:
                    visit(operand)
                ordered[value] = None

        visit(self.result)
        return list(ordered)[len(self.arguments) :]

    def write(self, keyword):
        names = {value: f"%.{value.attribute}" for value in self.arguments}
        declared = ", ".join(f"{name}: {value.type}" for value, name in names.items())
        lines = [f"{keyword} {{", f"^bb0({declared}):"]
        for number, value in enumerate(self.list_ops()):
            results = [f"%t{number}" + "_" * each for each in range(len(value.types))]
            names[value] = results[value.result]
            operands = [names[operand] for operand in value.operands]
            lines.append(f"  {', '.join(results)} = {write_op(value, operands)}")
        return [*lines, f"  attn.yield {names[self.result]} : {self.result.type}", "}"]
