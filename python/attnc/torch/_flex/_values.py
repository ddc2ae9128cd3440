"""Scalars of a region, with the types and the arithmetic of PyTorch's 0-dimensional tensors."""

import struct
from dataclasses import dataclass, replace
from typing import Any

import torch

# Narrower types are computed in the next one of these.
_HELD_AS = {
    torch.bool: "i1",
    **dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32), "i32"),
    torch.int64: "i64",
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), "f32"),
    torch.float64: "f64",
}
_STORED_AS = _HELD_AS | {
    **dict.fromkeys((torch.uint8, torch.int8), "i8"),
    torch.int16: "i16",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
}
Number = bool | int | float


def spell_stored(dtype: torch.dtype) -> str:
    if dtype not in _STORED_AS:
        raise TypeError(f"{dtype} is not supported")
    return _STORED_AS[dtype]


class Body:
    """The ops of one region. Equal ops are written once."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def emit(self, op: str) -> str:
        return self.names.setdefault(op, f"%{len(self.names)}")

    def spell(self) -> str:
        return "".join(f"  {name} = {op}\n" for op, name in self.names.items())

    def constant(self, number: Number, dtype: torch.dtype) -> "Value":
        spell_stored(dtype)
        if dtype.is_floating_point:
            # Hexadecimal also spells infinities and NaN.
            real = torch.tensor(number, dtype=torch.float64, device="cpu")
            is_wide = dtype == torch.float64
            packed = (
                struct.pack(">d", number) if is_wide else struct.pack(">f", real.float().item())
            )
            text = f"0x{packed.hex()}"
        else:
            text = str(int(bool(number) if dtype == torch.bool else number))
        name = self.emit(f"arith.constant {text} : {_HELD_AS[dtype]}")
        return Value(self, name, dtype, is_natural=number >= 0, number=number)

    def lift(self, operand: "Operand") -> "Value":
        if isinstance(operand, Value):
            return operand
        if not isinstance(operand, Number):
            raise TypeError(f"expected a scalar, but got {operand!r}")
        return replace(self.constant(operand, choose_dtype(operand)), is_weak=True)

    def promote(self, *operands: "Operand", is_real: bool = False) -> list["Value"]:
        """Converts all to their common type, which `is_real` makes a float."""
        values = [self.lift(operand) for operand in operands]
        dtype = torch.bool
        for value in sorted(values, key=lambda each: each.is_weak):
            if not value.is_weak:
                dtype = torch.promote_types(dtype, value.dtype)
            elif value.is_real:
                dtype = dtype if dtype.is_floating_point else torch.float32
            elif not dtype.is_floating_point and value.dtype != torch.bool:
                # Only a number that needs 64 bits widens the others.
                is_wider = dtype == torch.bool or value.dtype == torch.int64
                dtype = torch.int64 if is_wider else dtype
        dtype = torch.float32 if is_real and not dtype.is_floating_point else dtype
        return [value.convert(dtype) for value in values]


def choose_dtype(number: Number) -> torch.dtype:
    """Returns the type that holds a Python number."""
    if isinstance(number, bool):
        return torch.bool
    if isinstance(number, float):
        return torch.float64
    return torch.int32 if -(2**31) <= number < 2**31 else torch.int64


@dataclass(frozen=True)
class Value:
    body: Body
    name: str
    dtype: torch.dtype
    # A Python number takes the type of what it meets.
    is_weak: bool = False
    # Whether it is known not to be negative. A sum or a product may overflow, as in a hash.
    is_natural: bool = False
    # That of a constant.
    number: Number | None = None

    @property
    def type(self) -> str:
        return _HELD_AS[self.dtype]

    @property
    def is_real(self) -> bool:
        return self.dtype.is_floating_point

    def apply(self, op: str, *others: "Value", is_natural: bool = False) -> "Value":
        """`op` takes operands of this type, and gives one."""
        names = ", ".join(value.name for value in (self, *others))
        name = self.body.emit(f"{op} {names} : {self.type}")
        result = Value(self.body, name, self.dtype, is_natural=is_natural)
        return result if self.is_real else result.narrow()

    def narrow(self) -> "Value":
        """Drops what its own type cannot hold."""
        stored = spell_stored(self.dtype)
        if stored == self.type:
            return self
        op = "truncf" if self.is_real else "trunci"
        name = self.body.emit(f"arith.{op} {self.name} : {self.type} to {stored}")
        return widen_stored(self.body, name, self.dtype)

    def convert(self, dtype: torch.dtype) -> "Value":
        spell_stored(dtype)
        if self.number is not None:
            return self.body.constant(self.number, dtype)
        if dtype == torch.bool and self.dtype != torch.bool:
            return self.compare("ne", 0)
        name, to = self.name, _HELD_AS[dtype]
        if to != self.type:
            widens = int(to[1:]) > int(self.type[1:])
            sign = "ui" if self.dtype == torch.bool else "si"
            op = {
                "ff": "extf" if widens else "truncf",
                "ii": f"ext{sign}" if widens else "trunci",
                "if": f"{sign}tofp",
                "fi": "fptosi",
            }[self.type[0] + to[0]]
            name = self.body.emit(f"arith.{op} {name} : {self.type} to {to}")
        is_kept = torch.promote_types(self.dtype, dtype) == dtype
        is_natural = is_kept and (self.is_natural or self.dtype == torch.bool)
        return Value(self.body, name, dtype, is_natural=is_natural)

    def cast(self, dtype: torch.dtype) -> "Value":
        return self.convert(dtype).narrow()

    def compare(self, relation: str, other: "Operand") -> "Value":
        a, b = self.body.promote(self, other)
        if a.is_real:
            test = f"cmpf {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "u" if a.dtype == torch.bool else "s"
            test = f"cmpi {sign}{relation}"
        name = self.body.emit(f"arith.{test}, {a.name}, {b.name} : {a.type}")
        return Value(self.body, name, torch.bool)

    def choose(self, if_true: "Operand", if_false: "Operand") -> "Value":
        if self.dtype != torch.bool:
            raise TypeError(f"a condition must be a bool, but is a {self.dtype}")
        a, b = self.body.promote(if_true, if_false)
        name = self.body.emit(f"arith.select {self.name}, {a.name}, {b.name} : {a.type}")
        return Value(self.body, name, a.dtype, is_natural=a.is_natural and b.is_natural)

    def combine(
        self, other: "Operand", real: str, integer: str, logic: str = "", natural: Any = None
    ) -> "Value":
        """Applies the op for the common type. `natural` is `all` or `any`, if either is enough."""
        a, b = self.body.promote(self, other)
        op = real if a.is_real else logic if a.dtype == torch.bool else integer
        if not op:
            raise TypeError(f"it does not take a {a.dtype}")
        is_natural = natural is not None and natural((a.is_natural, b.is_natural))
        return a.apply(f"arith.{op}", b, is_natural=is_natural)

    def __add__(self, other: "Operand") -> "Value":
        return self.combine(other, "addf", "addi", "ori")

    def __sub__(self, other: "Operand") -> "Value":
        return self.combine(other, "subf", "subi")

    def __mul__(self, other: "Operand") -> "Value":
        return self.combine(other, "mulf", "muli", "andi")

    def __truediv__(self, other: "Operand") -> "Value":
        a, b = self.body.promote(self, other, is_real=True)
        return a.apply("arith.divf", b)

    def __and__(self, other: "Operand") -> "Value":
        return self.combine(other, "", "andi", "andi", any)


Operand = Value | Number


def widen_stored(body: Body, name: str, dtype: torch.dtype) -> Value:
    """Takes a value of the type that a tensor of `dtype` stores."""
    stored, held = spell_stored(dtype), _HELD_AS[dtype]
    if stored != held:
        op = "extf" if dtype.is_floating_point else "extsi" if dtype.is_signed else "extui"
        name = body.emit(f"arith.{op} {name} : {stored} to {held}")
    return Value(body, name, dtype, is_natural=dtype in (torch.bool, torch.uint8))
