//===- Intervals.cpp - A where region on a whole tile ---------------------===//

#include "Intervals.h"

#include "attn/Dialect/Attn/IR/Clauses.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

/// So many elements of a capture are read to bound it. That covers a side of a
/// tile, at a small part of the tile's cost.
constexpr int64_t kMostScanned = 512;

static unsigned getWidth(Value value) {
  return Inliner::convertType(value.getType()).getIntOrFloatBitWidth();
}

static Expr widen(Expr value) {
  Type i64 = value.getBuilder().getI64Type();
  return getWidth(value) == 1 ? value.toUnsigned(i64) : value.to(i64);
}

static Interval choose(Expr condition, Interval ifTrue, Interval ifFalse) {
  return {select(condition, ifTrue.low, ifFalse.low),
          select(condition, ifTrue.high, ifFalse.high)};
}

static Interval join(Interval a, Interval b) {
  return {min(a.low, b.low), max(a.high, b.high)};
}

static Expr isPoint(Interval x) { return equal(x.low, x.high); }

static Expr isWithin(Interval x, int64_t low, int64_t high) {
  return (low <= x.low) & (x.high <= high);
}

static Expr hasBits(Interval x, int bits) {
  return isWithin(x, -(int64_t{1} << bits), int64_t{1} << bits);
}

/// For a function that is monotone in each argument.
static Interval atCorners(Interval a, Interval b, Combiner function) {
  auto at = [&](Expr x) {
    Expr one = function(x, b.low), other = function(x, b.high);
    return Interval{min(one, other), max(one, other)};
  };
  return join(at(a.low), at(a.high));
}

/// Bounds whose signed order is the unsigned one of `x`.
static Interval asUnsigned(Interval x) {
  return choose((x.low ^ x.high) < 0,
                {x.low.like(INT64_MIN), x.low.like(INT64_MAX)},
                {x.low ^ INT64_MIN, x.high ^ INT64_MIN});
}

static Interval compare(CmpIPredicate predicate, Interval a, Interval b) {
  using enum CmpIPredicate;
  if (llvm::is_contained({ne, sge, uge, sle, ule}, predicate)) {
    Interval opposite = compare(invertPredicate(predicate), a, b);
    return {1 - opposite.high, 1 - opposite.low};
  }
  if (predicate == eq)
    return {widen(isPoint(join(a, b))),
            widen((a.low <= b.high) & (b.low <= a.high))};
  if (predicate == ult || predicate == ugt) {
    a = asUnsigned(a);
    b = asUnsigned(b);
  }
  if (predicate == sgt || predicate == ugt)
    std::swap(a, b);
  return {widen(a.high < b.low), widen(a.low < b.high)};
}

namespace {
/// Bounds that hold under a condition.
struct Claim {
  Interval bounds;
  Expr holds;
};

class IntervalEvaluator {
public:
  IntervalEvaluator(const Inliner &inliner, Expr zero)
      : inliner(inliner), zero(zero) {}

  void visit(Operation *op);
  Interval get(Value integer) const;

  /// The values that are the same throughout the tile.
  DenseMap<Value, Expr> exact;
  DenseMap<Value, Interval> varying;

private:
  Interval getAnything(Value integer) const;
  /// `op` itself, on i64s.
  Expr apply(Operation *op, ArrayRef<Expr> operands) const;
  Interval boundLogic(Operation *op, ArrayRef<Interval> in) const;
  std::optional<Claim> boundArithmetic(Operation *op,
                                       ArrayRef<Interval> in) const;
  Claim boundRemainder(Interval a, Interval b) const;
  /// The least and the greatest element in a small box of indices.
  Claim scanCapture(Operation *extract, ArrayRef<Interval> box) const;

  const Inliner &inliner;
  Expr zero;
};
} // namespace

Interval IntervalEvaluator::getAnything(Value integer) const {
  unsigned width = getWidth(integer);
  if (width == 1)
    return {zero, zero.like(1)};
  return {zero.like(llvm::minIntN(width)), zero.like(llvm::maxIntN(width))};
}

Interval IntervalEvaluator::get(Value integer) const {
  if (exact.contains(integer))
    return {widen(exact.at(integer)), widen(exact.at(integer))};
  return varying.contains(integer) ? varying.at(integer) : getAnything(integer);
}

Expr IntervalEvaluator::apply(Operation *op, ArrayRef<Expr> operands) const {
  SmallVector<Expr> narrow;
  for (auto [model, operand] :
       llvm::zip_equal(Inliner::getScalarOperands(op), operands))
    narrow.push_back(operand.to(Inliner::convertType(model.getType())));
  return widen(inliner.inlineOp(op, narrow).front());
}

/// For an op whose first operand is an i1.
Interval IntervalEvaluator::boundLogic(Operation *op,
                                       ArrayRef<Interval> in) const {
  if (isa<SelectOp>(op))
    return choose(equal(in[0].low, 1), in[1],
                  choose(equal(in[0].high, 0), in[2], join(in[1], in[2])));
  // The corners are all the values that there are.
  return atCorners(in.front(), in.back(), [&](Expr a, Expr b) {
    return apply(op, ArrayRef({a, b}).take_front(in.size()));
  });
}

Claim IntervalEvaluator::boundRemainder(Interval a, Interval b) const {
  Expr holds = (0 <= a.low) & (0 < b.low), divisor = max(b.low, 1);
  Expr low = max(a.low, 0), high = max(a.high, 0);
  return {choose(isPoint(b) & equal(low / divisor, high / divisor),
                 {low % divisor, high % divisor}, {zero, b.high - 1}),
          holds};
}

Claim IntervalEvaluator::scanCapture(Operation *extract,
                                     ArrayRef<Interval> box) const {
  Expr volume = zero.like(1);
  for (Interval side : box) {
    Expr length = select(hasBits(side, 31), side.high - side.low + 1,
                         zero.like(kMostScanned + 1));
    volume = min(volume * length, kMostScanned + 1);
  }
  Expr isSmall = volume <= kMostScanned;
  SmallVector<Expr> low{zero.like(INT64_MAX)}, high{zero.like(INT64_MIN)},
      indices;
  std::function<void()> scan = [&] {
    if (indices.size() == box.size()) {
      Expr element = apply(extract, indices);
      low = {min(low.front(), element)};
      high = {max(high.front(), element)};
      return;
    }
    Interval side = box[indices.size()];
    loop(side.low, select(isSmall, side.high + 1, side.low), {&low, &high},
         [&](Expr index) {
           indices.push_back(index);
           scan();
           indices.pop_back();
         });
  };
  scan();
  return {{low.front(), high.front()}, isSmall};
}

std::optional<Claim>
IntervalEvaluator::boundArithmetic(Operation *op, ArrayRef<Interval> in) const {
  Interval a = in.front(), b = in.back();
  Expr always = equal(zero, 0), isNatural = 0 <= a.low;
  int64_t lastBit = getWidth(op->getResult(0)) - 1;
  auto monotone = [&](Expr holds) {
    return Claim{
        atCorners(a, b, [&](Expr x, Expr y) { return apply(op, {x, y}); }),
        holds};
  };
  return TypeSwitch<Operation *, std::optional<Claim>>(op)
      .Case([&](AddIOp) {
        return Claim{{a.low + b.low, a.high + b.high},
                     hasBits(a, 61) & hasBits(b, 61)};
      })
      .Case([&](SubIOp) {
        return Claim{{a.low - b.high, a.high - b.low},
                     hasBits(a, 61) & hasBits(b, 61)};
      })
      .Case([&](MulIOp) {
        return Claim{atCorners(a, b, std::multiplies<Expr>()),
                     hasBits(a, 31) & hasBits(b, 31)};
      })
      .Case([&](ShLIOp) {
        return Claim{
            atCorners(a, b, [](Expr x, Expr y) { return x << (y & 31); }),
            hasBits(a, 31) & isWithin(b, 0, min(lastBit, 31))};
      })
      .Case([&](ShRSIOp) { return monotone(isWithin(b, 0, lastBit)); })
      .Case([&](ShRUIOp) {
        return monotone(isNatural & isWithin(b, 0, lastBit));
      })
      .Case<DivSIOp, FloorDivSIOp, CeilDivSIOp>(
          [&](auto) { return monotone(0 < b.low); })
      .Case<DivUIOp, CeilDivUIOp>(
          [&](auto) { return monotone(isNatural & (0 < b.low)); })
      .Case<RemSIOp, RemUIOp>([&](auto) { return boundRemainder(a, b); })
      .Case<MinSIOp, MaxSIOp>([&](auto) { return monotone(always); })
      .Case<MinUIOp, MaxUIOp>(
          [&](auto) { return monotone(isNatural & (0 <= b.low)); })
      .Case([&](AndIOp) {
        return Claim{{zero, min(a.high, b.high)}, isNatural & (0 <= b.low)};
      })
      .Case([&](math::AbsIOp) {
        return Claim{{max(max(a.low, 0 - a.high), 0), max(0 - a.low, a.high)},
                     hasBits(a, 61)};
      })
      .Case<IndexCastOp, ExtSIOp, TruncIOp>(
          [&](auto) { return Claim{a, always}; })
      .Case<IndexCastUIOp, ExtUIOp>([&](auto) { return Claim{a, isNatural}; })
      .Case([&](CmpIOp test) {
        return Claim{compare(test.getPredicate(), a, b), always};
      })
      .Case([&](tensor::ExtractOp) { return scanCapture(op, in); })
      .Default(std::nullopt);
}

void IntervalEvaluator::visit(Operation *op) {
  OperandRange operands = Inliner::getScalarOperands(op);
  if (llvm::all_of(operands,
                   [&](Value value) { return exact.contains(value); })) {
    auto values = llvm::map_to_vector(
        operands, [&](Value value) { return exact.at(value); });
    for (auto [result, value] :
         llvm::zip_equal(op->getResults(), inliner.inlineOp(op, values)))
      exact[result] = value;
    return;
  }
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  Value result = op->getResult(0);
  if (!isInteger(result.getType()) ||
      !llvm::all_of(operands.getTypes(), isInteger))
    return;

  auto in =
      llvm::map_to_vector(operands, [&](Value value) { return get(value); });
  Interval bounds = getAnything(result);
  if (getWidth(operands.front()) == 1) {
    bounds = boundLogic(op, in);
  } else if (std::optional<Claim> claim = boundArithmetic(op, in)) {
    Expr fits =
        (bounds.low <= claim->bounds.low) & (claim->bounds.high <= bounds.high);
    bounds = choose(claim->holds & fits, claim->bounds, bounds);
  }
  // A quotient by the size of a block is often one number, and so is what a
  // capture has there.
  Expr arePoints = equal(zero, 0);
  for (Interval operand : in)
    arePoints = arePoints & isPoint(operand);
  Expr point = apply(op, llvm::map_to_vector(in, std::mem_fn(&Interval::low)));
  varying[result] = choose(arePoints, {point, point}, bounds);
}

Interval attn::evaluateOnIntervals(const Inliner &inliner, Block &where,
                                   Expr batch, Expr head, Interval queries,
                                   Interval keys) {
  IntervalEvaluator evaluator(inliner, batch.like(0));
  evaluator.exact[where.getArgument(kPairBatch)] = batch;
  evaluator.exact[where.getArgument(kPairHead)] = head;
  evaluator.varying[where.getArgument(kPairQuery)] = queries;
  evaluator.varying[where.getArgument(kPairKey)] = keys;
  for (Operation &op : where.without_terminator())
    evaluator.visit(&op);
  return evaluator.get(where.getTerminator()->getOperand(0));
}
