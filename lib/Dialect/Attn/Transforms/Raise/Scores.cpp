//===- Scores.cpp - What a softmax is taken of ----------------------------===//

#include "Scores.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

template <typename Op>
static Op as(Value scalar) {
  return skipFloatCasts(scalar).getDefiningOp<Op>();
}

std::optional<double> attn::getNumber(Value scalar) {
  FloatAttr number;
  if (!matchPattern(skipFloatCasts(scalar), m_Constant(&number)))
    return std::nullopt;
  return number.getValueAsDouble();
}

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
/// A constant of this size is there to mask.
constexpr double kLeastMask = 0x1p12;

/// PyTorch's test for a row without a key.
static bool isEmptyRowTest(Tracer &tracer, Value condition, Value score) {
  TypedAttr initial;
  Value term = tracer.traceTerm<AndIOp>(condition, initial);
  auto test = term ? term.getDefiningOp<CmpFOp>() : nullptr;
  return test && matchPattern(initial, m_One()) &&
         test.getPredicate() == CmpFPredicate::OEQ &&
         getNumber(test.getRhs()) == kMinusInfinity &&
         skipFloatCasts(test.getLhs()) == skipFloatCasts(score);
}

static Value matchQuotient(Tracer &tracer, Value numerator, Value denominator) {
  TypedAttr initial;
  auto power = as<math::ExpOp>(numerator);
  Value term = tracer.traceTerm<AddFOp>(skipFloatCasts(denominator), initial);
  if (!power || !term || as<math::ExpOp>(term) != power ||
      !matchPattern(initial, m_AnyZeroFloat()))
    return nullptr;
  // What is the same for all keys cancels, be it their maximum or not.
  auto shifted = as<SubFOp>(power.getOperand());
  return shifted &&
                 !tracer.dependsOn(shifted.getRhs(), tracer.getIndex(kPairKey))
             ? shifted.getLhs()
             : power.getOperand();
}

Value attn::matchSoftmax(Tracer &tracer, Value weight) {
  if (auto choice = as<SelectOp>(weight)) {
    Value score = getNumber(choice.getTrueValue()) == 0.0
                      ? matchSoftmax(tracer, choice.getFalseValue())
                      : nullptr;
    return score && isEmptyRowTest(tracer, choice.getCondition(), score)
               ? score
               : nullptr;
  }
  if (auto quotient = as<DivFOp>(weight))
    return matchQuotient(tracer, quotient.getLhs(), quotient.getRhs());
  if (auto product = as<MulFOp>(weight))
    for (unsigned side : {0, 1})
      if (auto inverse = as<DivFOp>(product.getOperand(side));
          inverse && getNumber(inverse.getLhs()) == 1.0)
        return matchQuotient(tracer, product.getOperand(1 - side),
                             inverse.getRhs());

  const Indexed *leaf = tracer.getLeaf(skipFloatCasts(weight));
  auto softmax =
      leaf ? leaf->tensor.getDefiningOp<linalg::SoftmaxOp>() : nullptr;
  if (!softmax || leaf->loops[softmax.getDimension()] != kPairKey)
    return nullptr;
  return tracer.trace({softmax.getInput(), leaf->loops});
}

/// Strips positive constant factors and divisors.
static Value skipFactors(Value scalar, double &factor) {
  while (true) {
    Operation *op = (scalar = skipFloatCasts(scalar)).getDefiningOp();
    if (!isa_and_present<MulFOp, DivFOp>(op))
      return scalar;
    unsigned side = isa<MulFOp>(op) && !getNumber(op->getOperand(1)) ? 0 : 1;
    double number = getNumber(op->getOperand(side)).value_or(0);
    if (!(number > 0) || std::isinf(number))
      return scalar;
    factor = isa<MulFOp>(op) ? factor * number : factor / number;
    scalar = op->getOperand(1 - side);
  }
}

namespace {
/// query i + key j + constant
struct Linear {
  int64_t query, key, constant;
};
} // namespace

static std::optional<Linear> matchLinear(Tracer &tracer, Value value,
                                         int depth = 16) {
  constexpr int64_t kLargest = INT32_MAX;
  if (value == tracer.getIndex(kPairQuery) ||
      value == tracer.getIndex(kPairKey))
    return value == tracer.getIndex(kPairQuery) ? Linear{1, 0, 0}
                                                : Linear{0, 1, 0};
  // A narrower type would wrap.
  if (depth == 0 || getByteWidth(value.getType()) < 4)
    return std::nullopt;
  if (auto number = getConstantIntValue(value))
    return -kLargest < *number && *number < kLargest
               ? std::optional(Linear{0, 0, *number})
               : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (isa_and_present<IndexCastOp, ExtSIOp, TruncIOp>(op))
    return matchLinear(tracer, op->getOperand(0), depth - 1);
  if (!isa_and_present<AddIOp, SubIOp>(op))
    return std::nullopt;
  auto a = matchLinear(tracer, op->getOperand(0), depth - 1),
       b = matchLinear(tracer, op->getOperand(1), depth - 1);
  int64_t sign = isa<AddIOp>(op) ? 1 : -1;
  if (!a || !b)
    return std::nullopt;
  return Linear{a->query + sign * b->query, a->key + sign * b->key,
                a->constant + sign * b->constant};
}

bool Scores::narrowWindow(CmpIOp compare, bool expected) {
  using enum CmpIPredicate;
  CmpIPredicate predicate = expected ? compare.getPredicate()
                                     : invertPredicate(compare.getPredicate());
  auto low = matchLinear(tracer, compare.getLhs()),
       high = matchLinear(tracer, compare.getRhs());
  if (!low || !high || predicate == eq || predicate == ne)
    return false;
  auto mayBeNegative = [](Linear x) {
    return std::min({x.query, x.key, x.constant}) < 0;
  };
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
      (mayBeNegative(*low) || mayBeNegative(*high)))
    return false;
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(low, high);
  // key (j - i) <= reach
  int64_t key = low->key - high->key;
  int64_t reach = high->constant - low->constant -
                  llvm::is_contained({slt, ult, sgt, ugt}, predicate);
  if (std::abs(key) != 1 || low->query - high->query != -key || reach < 0)
    return false;
  int64_t &side = key == 1 ? right : left;
  side = side == MaskAttr::kOpen ? reach : std::min(side, reach);
  return true;
}

void Scores::require(Value condition, bool expected) {
  Operation *op = condition.getDefiningOp();
  if (getConstantIntValue(condition) &&
      matchPattern(condition, m_Zero()) != expected)
    return;
  if ((expected ? isa_and_present<AndIOp>(op) : isa_and_present<OrIOp>(op)) &&
      mayTakeApart()) {
    for (Value part : op->getOperands())
      require(part, expected);
    return;
  }
  if (isa_and_present<XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return require(op->getOperand(0), !expected);
  if (auto compare = dyn_cast_if_present<CmpIOp>(op);
      compare && narrowWindow(compare, expected))
    return;
  conditions.push_back(expected ? condition
                                : Expr(tracer.getBuilder(), condition) ^ 1);
}

bool Scores::takeFill(Value scalar, double factor) {
  double number = getNumber(scalar).value_or(0);
  bool isLowest =
      number <= -0x1.fep127 ||
      (skipFloatCasts(scalar).getType().isF16() && number == -65504);
  if (!isLowest || factor <= 0)
    return false;
  double fill =
      FloatAttr::get(scalar.getType(), number * factor).getValueAsDouble();
  if (fill != kMinusInfinity &&
      (finiteMasks == FiniteMasks::Keep || fill > -kLeastMask))
    return false;
  fills.push_back(fill);
  return true;
}

bool Scores::roundsScoresAway(Operation *sum, Value term) {
  return finiteMasks == FiniteMasks::Keep &&
         isNarrowReal(sum->getResult(0).getType()) &&
         llvm::any_of(tracer.getSlice(term), [](Operation *op) {
           double size = std::abs(getNumber(op->getResult(0)).value_or(0));
           return size >= kLeastMask && !absorbsScores(-size);
         });
}

void Scores::add(Value term, double factor) {
  size_t known = fills.size();
  while (auto choice = as<SelectOp>(term)) {
    bool expected = takeFill(choice.getFalseValue(), factor);
    if (!expected && !takeFill(choice.getTrueValue(), factor))
      break;
    require(choice.getCondition(), expected);
    term = expected ? choice.getTrueValue() : choice.getFalseValue();
  }
  addedMasks += fills.size() > known;
  if (getNumber(term) == 0.0)
    return;
  if (auto sum = as<AddFOp>(term); sum && mayTakeApart()) {
    for (Value part : sum.getOperands())
      add(part, factor);
    return;
  }
  while (auto widening = term.getDefiningOp<ExtFOp>())
    term = widening.getIn();
  Expr scaled(tracer.getBuilder(), term);
  if (factor != 1 || addend)
    scaled = scaled.to(getScoreType(product.getType())) * factor;
  addend = addend
               ? Expr(tracer.getBuilder(), addend).to(scaled.getType()) + scaled
               : scaled;
}

Value Scores::peel(Value score, double &factor) {
  while (true) {
    Operation *op = (score = skipFactors(score, factor)).getDefiningOp();
    if (!isa_and_present<AddFOp, SubFOp, SelectOp>(op))
      return score;
    auto varying = llvm::filter_to_vector(
        llvm::seq(op->getNumOperands()), [&](unsigned at) {
          return tracer.dependsOn(op->getOperand(at), product);
        });
    if (varying.size() != 1)
      return score;
    unsigned at = varying.front();
    if (isa<SelectOp>(op) && at != 0 &&
        takeFill(op->getOperand(3 - at), factor)) {
      require(op->getOperand(0), /*expected=*/at == 1);
      selectsFills = true;
    } else if ((isa<AddFOp>(op) || (isa<SubFOp>(op) && at == 0)) &&
               !roundsScoresAway(op, op->getOperand(1 - at))) {
      add(op->getOperand(1 - at), isa<AddFOp>(op) ? factor : -factor);
    } else {
      return score;
    }
    score = op->getOperand(at);
  }
}

Scores::Scores(Tracer &tracer, Value score, Value product,
               FiniteMasks finiteMasks)
    : product(product), tracer(tracer), finiteMasks(finiteMasks) {
  double factor = 1, inner = 1;
  Value core = peel(score, factor);
  auto tanh = core.getDefiningOp<math::TanhOp>();
  if (core == product) {
    scale = factor;
  } else if (tanh && skipFactors(tanh.getOperand(), inner) == product) {
    softcap = factor;
    scale = inner * factor;
  } else {
    function =
        Expr(tracer.getBuilder(), core).to(getScoreType(product.getType())) *
        factor;
  }
}

MaskAttr Scores::getMask(MLIRContext *context) const {
  if (left == MaskAttr::kOpen && right == MaskAttr::kOpen)
    return nullptr;
  if (left == MaskAttr::kOpen && right == 0)
    return MaskAttr::get(context, /*causal=*/true, /*bottomRight=*/false);
  return MaskAttr::get(context, /*causal=*/right == 0, /*bottomRight=*/false,
                       left, right, ArrayRef<Branch>(),
                       /*torchscaleOffsets=*/false);
}
