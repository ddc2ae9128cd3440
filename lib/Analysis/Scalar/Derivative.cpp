//===- Derivative.cpp - The slope of a score region -----------------------===//
//
// There is one input, so forward mode takes one pass. A value that does not
// depend on the input has no slope, rather than a slope of 0: an infinite
// factor of it then does no harm.
//
//===----------------------------------------------------------------------===//

#include "attn/Analysis/Scalar/Derivative.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Support/Expr.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::math;

using llvm::numbers::ln2;

static Expr getSign(Expr x) { return x.like(1).apply<CopySignOp>(Value(x)); }

/// Of y = op(x), or null.
static Expr getUnaryDerivative(Operation *op, Expr x, Expr y) {
  constexpr double kErfFactor = 2 * llvm::numbers::inv_sqrtpi;
  auto getBell = [&] { return (0 - x * x).apply<ExpOp>(); };
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](arith::NegFOp) { return x.like(-1); })
      .Case([&](AbsFOp) { return select(equal(x, 0), x.like(0), getSign(x)); })
      .Case([&](ExpOp) { return y; })
      .Case([&](Exp2Op) { return y * ln2; })
      .Case([&](ExpM1Op) { return x.apply<ExpOp>(); })
      .Case([&](LogOp) { return 1 / x; })
      .Case([&](Log2Op) { return llvm::numbers::log2e / x; })
      .Case([&](Log10Op) { return llvm::numbers::log10e / x; })
      .Case([&](Log1pOp) { return 1 / (1 + x); })
      .Case([&](SqrtOp) { return 0.5 / y; })
      .Case([&](RsqrtOp) { return -0.5 * y / x; })
      .Case([&](CbrtOp) { return 1 / (3 * y * y); })
      .Case([&](SinOp) { return x.apply<CosOp>(); })
      .Case([&](CosOp) { return 0 - x.apply<SinOp>(); })
      .Case([&](TanOp) { return 1 + y * y; })
      .Case([&](SinhOp) { return x.apply<CoshOp>(); })
      .Case([&](CoshOp) { return x.apply<SinhOp>(); })
      .Case([&](TanhOp) { return 1 - y * y; })
      .Case([&](AsinOp) { return (1 - x * x).apply<RsqrtOp>(); })
      .Case([&](AcosOp) { return 0 - (1 - x * x).apply<RsqrtOp>(); })
      .Case([&](AtanOp) { return 1 / (1 + x * x); })
      .Case([&](AsinhOp) { return (x * x + 1).apply<RsqrtOp>(); })
      .Case([&](AcoshOp) { return (x * x - 1).apply<RsqrtOp>(); })
      .Case([&](AtanhOp) { return 1 / (1 - x * x); })
      .Case([&](ErfOp) { return kErfFactor * getBell(); })
      .Case([&](ErfcOp) { return -kErfFactor * getBell(); })
      .Default(Expr());
}

static Expr getPowerDerivative(Expr base, Expr exponent) {
  return select(equal(exponent, 0), exponent,
                exponent * base.apply<PowFOp>(Value(exponent - 1)));
}

/// Of `y`, a result of `op` on `in`, by the operand `index`; or null.
static Expr getPartial(Operation *op, ArrayRef<Expr> in, size_t index, Expr y) {
  bool isFirst = index == 0;
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](arith::AddFOp) { return y.like(1); })
      .Case([&](arith::SubFOp) { return y.like(isFirst ? 1 : -1); })
      .Case<arith::MulFOp, FmaOp>(
          [&](auto) { return index == 2 ? y.like(1) : in[1 - index]; })
      .Case(
          [&](arith::DivFOp) { return (isFirst ? y.like(1) : 0 - y) / in[1]; })
      .Case([&](arith::RemFOp) {
        return isFirst ? y.like(1) : (y - in[0]) / in[1];
      })
      .Case([&](CopySignOp) {
        return isFirst ? getSign(in[0]) * getSign(y) : y.like(0);
      })
      .Case([&](Atan2Op) {
        return (isFirst ? in[1] : 0 - in[0]) / (in[0] * in[0] + in[1] * in[1]);
      })
      .Case([&](FPowIOp) {
        return getPowerDerivative(in[0], in[1].to(y.getType()));
      })
      .Case([&](PowFOp) {
        return isFirst ? getPowerDerivative(in[0], in[1])
                       : select(equal(y, 0), y, y * in[0].apply<LogOp>());
      })
      .Case([&](SincosOp both) {
        Expr sine(y.getBuilder(), both.getSin()),
            cosine(y.getBuilder(), both.getCos());
        return Value(y) == Value(sine) ? cosine : 0 - sine;
      })
      .Default([&](Operation *) { return getUnaryDerivative(op, in[0], y); });
}

namespace {
class Differentiator {
public:
  /// Adds its ops before the terminator of the block that has `input`.
  explicit Differentiator(Value input)
      : builder(input.getLoc(), input.getParentBlock()->getTerminator()),
        inputName(isa<BlockArgument>(input)
                      ? "the score"
                      : "a capture whose gradient is used") {
    builder.setLoc(builder.getInsertionPoint()->getLoc());
    slopes[input] = Expr(builder, input).like(1);
  }

  LogicalResult visit(Operation *op);
  Expr getSlope(Value value) {
    return slopes.contains(value) ? slopes.at(value)
                                  : Expr(builder, value).like(0);
  }

private:
  FailureOr<Expr> applyChainRule(Operation *op, ArrayRef<Expr> in, Expr y);

  ImplicitLocOpBuilder builder;
  StringRef inputName;
  DenseMap<Value, Expr> slopes;
};
} // namespace

FailureOr<Expr> Differentiator::applyChainRule(Operation *op, ArrayRef<Expr> in,
                                               Expr y) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return getSlope(in[0]).to(y.getType());
  // These choose the slope too, so that one which is not taken may be NaN.
  if (isa<arith::SelectOp>(op))
    return select(in[0], getSlope(in[1]), getSlope(in[2]));
  if (isa<arith::MaximumFOp, arith::MaxNumFOp, arith::MinimumFOp,
          arith::MinNumFOp, ClampFOp>(op)) {
    Expr slope = getSlope(in.back());
    for (Expr operand : llvm::reverse(in.drop_back()))
      slope = select(equal(y, operand), getSlope(operand), slope);
    return slope;
  }

  std::optional<Expr> sum;
  for (auto [index, operand] : llvm::enumerate(in)) {
    if (!slopes.contains(operand))
      continue;
    Expr partial = getPartial(op, in, index, y);
    if (!Value(partial))
      return op->emitOpError("cannot be differentiated, but depends on ")
             << inputName;
    // An operand that stands still adds nothing, as in sqrt(max(s, 0)) below 0.
    Expr slope = slopes.at(operand);
    Expr term = select(equal(slope, 0), slope, partial * slope);
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

LogicalResult Differentiator::visit(Operation *op) {
  bool isStepwise = isa<arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp,
                        FloorOp, CeilOp, RoundOp, RoundEvenOp, TruncOp,
                        IsFiniteOp, IsInfOp, IsNaNOp, IsNormalOp>(op);
  if (isStepwise || llvm::none_of(op->getOperands(), [&](Value value) {
        return slopes.contains(value);
      }))
    return success();
  auto in = llvm::map_to_vector(
      op->getOperands(), [&](Value value) { return Expr(builder, value); });
  for (Value result : op->getResults()) {
    FailureOr<Expr> slope = applyChainRule(op, in, {builder, result});
    if (failed(slope))
      return failure();
    slopes[result] = *slope;
  }
  return success();
}

FailureOr<std::unique_ptr<Region>> attn::differentiate(Block &score) {
  auto region = std::make_unique<Region>();
  IRMapping mapping;
  score.getParent()->cloneInto(region.get(), mapping);
  Block &body = region->front();
  Differentiator differentiator(body.getArgument(0));
  for (Operation &original : score.without_terminator())
    if (failed(differentiator.visit(mapping.lookup(&original))))
      return failure();

  Operation *yield = body.getTerminator();
  Value slope = differentiator.getSlope(yield->getOperand(0));
  if (matchPattern(slope, m_OneFloat()))
    return std::unique_ptr<Region>();
  yield->insertOperands(1, slope);
  return region;
}

FailureOr<std::unique_ptr<Region>>
attn::differentiateByReads(Block &score, BlockArgument argument) {
  auto region = std::make_unique<Region>();
  IRMapping mapping;
  score.getParent()->cloneInto(region.get(), mapping);
  Operation *yield = region->front().getTerminator();
  SmallVector<Value> results;
  for (auto original : score.getOps<tensor::ExtractOp>()) {
    if (original.getTensor() != argument)
      continue;
    auto read =
        cast<tensor::ExtractOp>(mapping.lookup(original.getOperation()));
    Differentiator differentiator(read);
    for (Operation &each : score.without_terminator())
      if (failed(differentiator.visit(mapping.lookup(&each))))
        return failure();
    results.push_back(differentiator.getSlope(yield->getOperand(0)));
    llvm::append_range(results, read.getIndices());
  }
  yield->setOperands(results);
  return region;
}
