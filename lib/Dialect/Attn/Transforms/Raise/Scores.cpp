//===- Scores.cpp - What a softmax is taken of ----------------------------===//

#include "Scores.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

/// A constant of this size is there to mask.
constexpr double kLeastMask = 0x1p12;
/// The lowest number in f16. Real models have scores near -1e4.
constexpr double kHighestFill = -65504;

bool Scores::narrowWindow(Value condition, bool expected) {
  auto count = [&](PairDim dim) {
    return getConstantIntValue(extents[dim]).value_or(ShapedType::kDynamic);
  };
  std::optional<Window> found =
      findWindow({tracer.getIndex(kPairQuery), tracer.getIndex(kPairKey),
                  count(kPairQuery), count(kPairKey)},
                 condition, expected);
  if (found)
    window.narrowTo(*found);
  return found.has_value();
}

Value Scores::requireInputs(Value condition, bool expected) {
  std::optional<TruthTable> table = TruthTable::of(tracer, condition);
  if (!table)
    return condition;
  // The inputs that are true, and those that are false, wherever it is met.
  unsigned always = -1, never = -1, rows = 0;
  for (auto [row, value] : llvm::enumerate(table->values)) {
    if (matchPattern(value, m_Zero()) == expected)
      continue;
    always &= row;
    never &= ~row;
    ++rows;
  }
  if (rows == 0)
    return condition;
  for (auto [bit, input] : llvm::enumerate(table->inputs)) {
    if (!((always | never) >> bit & 1))
      continue;
    bool value = always >> bit & 1;
    require(input, value);
    condition = tracer.substitute(
        condition, input, Expr(tracer.getBuilder(), input).like(int{value}));
    rows *= 2;
  }
  return rows == table->values.size() ? nullptr : condition;
}

void Scores::require(Value condition, bool expected) {
  Operation *op = condition.getDefiningOp();
  if (narrowWindow(condition, expected))
    return;
  if ((expected ? isa_and_present<AndIOp>(op) : isa_and_present<OrIOp>(op)) &&
      mayTakeApart()) {
    for (Value part : op->getOperands())
      require(part, expected);
    return;
  }
  if (isa_and_present<XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return require(op->getOperand(0), !expected);
  Value rest = requireInputs(condition, expected);
  if (rest && (rest == condition || !narrowWindow(rest, expected)))
    conditions.push_back(expected ? rest : Expr(tracer.getBuilder(), rest) ^ 1);
}

std::optional<double> Scores::getFill(double number, Type type,
                                      double factor) const {
  if (!(number <= kHighestFill) || factor <= 0)
    return std::nullopt;
  double fill = FloatAttr::get(type, number * factor).getValueAsDouble();
  // Nothing in f16 is lower, whatever it is scaled by.
  double highest = number == kHighestFill ? -kLeastMask : kHighestFill;
  if (fill != kMinusInfinity &&
      (finiteMasks == FiniteMasks::Keep || fill > highest))
    return std::nullopt;
  return fill;
}

bool Scores::takeFill(Value scalar, double factor) {
  std::optional<double> fill =
      getFill(getNumber(scalar).value_or(0), scalar.getType(), factor);
  if (fill)
    fills.push_back(*fill);
  return fill.has_value();
}

Value Scores::takeFillsOfTable(Value term, double factor) {
  std::optional<TruthTable> table = TruthTable::of(tracer, term);
  if (!table)
    return term;
  SmallVector<double> found, others;
  for (Attribute value : table->values) {
    double number = cast<FloatAttr>(value).getValueAsDouble();
    std::optional<double> fill = getFill(number, term.getType(), factor);
    (fill ? found : others).push_back(fill.value_or(number));
  }
  if (found.empty() || others.empty() || !llvm::all_equal(others))
    return term;
  fills.append(found);
  Expr added(tracer.getBuilder(), term);
  require(equal(added, others.front()), /*expected=*/true);
  return added.like(others.front());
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
  auto sum = as<AddFOp>(term);
  if (!sum)
    term = takeFillsOfTable(term, factor);
  addedMasks += fills.size() > known;
  if (getNumber(term) == 0.0)
    return;
  if (sum && mayTakeApart()) {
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
               ArrayRef<OpFoldResult> extents, FiniteMasks finiteMasks)
    : product(product), tracer(tracer), extents(extents),
      finiteMasks(finiteMasks) {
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
