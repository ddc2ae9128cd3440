"""Draws `where` regions of integer arithmetic, with no op whose result is undefined."""

from random import Random

import numpy as np

from harness.regions import Region, apply, compare, select, width
from harness.scalar_ops import evaluate

TYPES = ["i8", "i16", "i32", "i64", "index"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
TOTAL_OPS = ["addi", "subi", "muli", "minsi", "maxsi", "minui", "maxui", "andi", "ori", "xori"]
DIVISIONS = ["divsi", "divui", "ceildivsi", "ceildivui", "floordivsi", "remsi", "remui"]
SHIFTS = ["shli", "shrsi", "shrui"]


def as_divisor(value):
    """Neither 0 nor -1, by which the lowest integer cannot be divided."""
    return select(compare("ule", value + 1, 1), 3, value)


class Writer:
    """Prefers terms that change slowly, because only those let a whole tile be decided."""

    def __init__(self, random, indices, shape):
        self.random, self.indices, self.shape = random, indices, shape

    def constant(self, type_):
        limit, near = 2 ** (width(type_) - 1), self.random.randint(1, 127)
        # The last ones make a sum or a product overflow somewhere among the pairs.
        magnitudes = [self.random.randint(1, 9), near, 64, limit - near, limit // (near + 1)]
        return self.random.choice([1, -1]) * self.random.choice(magnitudes)

    def operand(self, type_, depth):
        return self.term(type_, depth) if self.random.random() < 0.4 else self.constant(type_)

    def leaf(self, type_):
        b, h, i, j = self.indices
        terms = [i, j, i - j, j - i, i + j, i - 150, j - 200, j - b * 90, i - h * 30]
        return self.random.choice(terms).to(type_)

    def total(self, type_, depth):
        op = self.random.choice([*TOTAL_OPS, "addi", "subi", "muli"])
        operands = [self.term(type_, depth), self.operand(type_, depth)]
        return apply(f"arith.{op}", *self.random.sample(operands, 2))

    def division(self, type_, depth):
        dividend, divisor = self.term(type_, depth), self.operand(type_, depth)
        if isinstance(divisor, int):
            # A remainder by more than a tile's length wraps in some tiles only.
            divisor = self.random.choice([divisor, divisor, 300, -200])
            divisor = 2 if divisor == -1 else divisor
        else:
            dividend = self.random.choice([dividend, self.constant(type_)])
            divisor = as_divisor(divisor)
        return apply(f"arith.{self.random.choice(DIVISIONS)}", dividend, divisor)

    def shift(self, type_, depth):
        top = width(type_) - 1
        counts = [self.random.randint(0, 7), top - self.random.randint(0, 7)]
        counts.append(self.leaf(type_) // 100 & top)
        op = self.random.choice(SHIFTS)
        return apply(f"arith.{op}", self.term(type_, depth), self.random.choice(counts))

    def magnitude(self, type_, depth):
        return apply("math.absi", self.term(type_, depth))

    def cast(self, type_, depth):
        source = self.random.choice([each for each in TYPES if each != type_])
        return self.term(source, depth).to(type_, signed=self.random.random() < 0.5)

    def choice(self, type_, depth):
        condition = self.comparison(depth)
        if type_ != "index" and self.random.random() < 0.3:
            return apply(f"arith.{self.random.choice(['extsi', 'extui'])}", condition, to=[type_])
        return select(condition, self.term(type_, depth), self.operand(type_, depth))

    def term(self, type_, depth):
        if depth == 0:
            return self.leaf(type_)
        kinds = [self.total, self.division, self.shift, self.magnitude, self.cast, self.choice]
        [kind] = self.random.choices(kinds, [5, 4, 2, 1, 2, 1])
        return kind(type_, depth - 1)

    def sample(self, term):
        """Its value at some pair, so that a comparison with that is seldom constant."""
        pair = [np.array([self.random.randrange(max(extent, 1))]) for extent in self.shape]
        return evaluate(Region(self.indices, term), pair)[0].item()

    def comparison(self, depth):
        term = self.term(self.random.choice(TYPES), depth)
        other = self.term(term.type, 0) if self.random.random() < 0.2 else self.sample(term)
        return compare(self.random.choice(PREDICATES), *self.random.sample([term, other], 2))

    def condition(self):
        if self.random.random() < 0.5:
            return self.comparison(self.random.randint(1, 3))
        first, second, third = (self.comparison(self.random.randint(0, 2)) for _ in range(3))
        joined = [first & second, first | second, first ^ second, select(first, second, third)]
        return self.random.choice([*joined, first ^ True])


def draw_where(random, shape):
    seed = random.random()
    return lambda b, h, i, j: Writer(Random(seed), [b, h, i, j], shape).condition()
