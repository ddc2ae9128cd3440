//===- Softmax.cpp - The ways to normalise weights ------------------------===//

#include "Softmax.h"

#include "Dialect/Attn/Transforms/Shardings/Extents.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

std::optional<double> attn::getNumber(Value scalar) {
  FloatAttr number;
  if (!matchPattern(skipFloatCasts(scalar), m_Constant(&number)))
    return std::nullopt;
  return number.getValueAsDouble();
}

Value attn::skipFactors(Value scalar, double &factor) {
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

/// Both are null unless it is a quotient.
static std::pair<Value, Value> splitQuotient(Value scalar) {
  if (auto quotient = as<DivFOp>(scalar))
    return {quotient.getLhs(), quotient.getRhs()};
  if (auto product = as<MulFOp>(scalar))
    for (unsigned side : {0, 1})
      if (auto inverse = as<DivFOp>(product.getOperand(side));
          inverse && getNumber(inverse.getLhs()) == 1.0)
        return {product.getOperand(1 - side), inverse.getRhs()};
  return {};
}

/// What is the same for all keys cancels, be it their maximum or not.
static Value skipShift(Tracer &tracer, Value score) {
  auto shifted = as<SubFOp>(score);
  return shifted && !tracer.variesAlong(shifted.getRhs(), kPairKey)
             ? shifted.getLhs()
             : score;
}

static Value matchQuotient(Tracer &tracer, Value numerator, Value denominator) {
  TypedAttr initial;
  auto power = as<math::ExpOp>(numerator);
  Value term = tracer.traceTerm<AddFOp>(skipFloatCasts(denominator), initial);
  if (!power || !term || as<math::ExpOp>(term) != power ||
      !matchPattern(initial, m_AnyZeroFloat()))
    return nullptr;
  return skipShift(tracer, power.getOperand());
}

/// The score whose softmax along the keys is `weight`, or null.
static Value matchSoftmax(Tracer &tracer, Value weight) {
  if (auto choice = as<SelectOp>(weight)) {
    Value score = getNumber(choice.getTrueValue()) == 0.0
                      ? matchSoftmax(tracer, choice.getFalseValue())
                      : nullptr;
    return score && isEmptyRowTest(tracer, choice.getCondition(), score)
               ? score
               : nullptr;
  }
  if (auto [numerator, denominator] = splitQuotient(weight); numerator)
    return matchQuotient(tracer, numerator, denominator);

  const Indexed *leaf = tracer.getLeaf(skipFloatCasts(weight));
  auto softmax =
      leaf ? leaf->tensor.getDefiningOp<linalg::SoftmaxOp>() : nullptr;
  if (!softmax || leaf->loops[softmax.getDimension()] != kPairKey)
    return nullptr;
  return tracer.trace({softmax.getInput(), leaf->loops});
}

/// The weights are all but the last column of the softmax of a concatenation.
static std::optional<Softmax> matchWithSink(Tracer &tracer, Value weight,
                                            const Indexed &sums) {
  const Indexed *leaf = tracer.getLeaf(skipFloatCasts(weight));
  auto slice =
      leaf ? leaf->tensor.getDefiningOp<tensor::ExtractSliceOp>() : nullptr;
  if (!slice || slice.getDroppedDims().any() || !slice.hasUnitStride() ||
      !llvm::all_of(slice.getMixedOffsets(), isZeroInteger))
    return std::nullopt;
  Value score =
      matchSoftmax(tracer, tracer.trace({slice.getSource(), leaf->loops}));
  leaf = score ? tracer.getLeaf(skipFloatCasts(skipShift(tracer, score)))
               : nullptr;
  auto concat = leaf ? leaf->tensor.getDefiningOp<tensor::ConcatOp>() : nullptr;
  if (!concat || concat.getInputs().size() != 2 ||
      leaf->loops[concat.getDim()] != kPairKey)
    return std::nullopt;
  Indexed scores{concat.getInputs()[0], leaf->loops},
      sinks{concat.getInputs()[1], leaf->loops};
  Extents extents;
  if (extents.getShape(scores.tensor) != extents.getShape(slice) ||
      cast<ShapedType>(sinks.tensor.getType()).getDimSize(concat.getDim()) != 1)
    return std::nullopt;
  return Softmax{weight, tracer.trace(scores), tracer.trace(sinks), sums};
}

/// The product's only use is to be divided by the sum of its weights.
static std::optional<Softmax> matchLateQuotient(Tracer &tracer, Value weight,
                                                const Indexed &sums) {
  if (!as<math::ExpOp>(weight))
    return std::nullopt;
  Value sum = tracer.trace(sums);
  for (std::optional<Indexed> out = sums; out;) {
    SmallVector<OpOperand *> uses = tracer.getUses(out->tensor);
    if (uses.size() != 1)
      break;
    out = followUse(*out, *uses.front());
    Value element = out ? skipFloatCasts(tracer.trace(*out)) : nullptr;
    if (!element || element == sum)
      continue;
    auto [numerator, denominator] = splitQuotient(element);
    if (!numerator || skipFloatCasts(numerator) != sum)
      break;
    if (Value score = matchQuotient(tracer, weight, denominator))
      return Softmax{weight, score, /*sink=*/nullptr, *out};
    break;
  }
  return std::nullopt;
}

std::optional<Softmax> Softmax::of(Tracer &tracer, Value weight,
                                   const Indexed &sums) {
  if (Value score = matchSoftmax(tracer, weight))
    return Softmax{weight, score, /*sink=*/nullptr, sums};
  if (std::optional<Softmax> softmax = matchWithSink(tracer, weight, sums))
    return softmax;
  return matchLateQuotient(tracer, weight, sums);
}

std::optional<Softmax> Softmax::findIn(Tracer &tracer, Value scalar) {
  SetVector<Operation *> slice = tracer.getSlice(scalar);
  for (Operation *op : llvm::reverse(slice)) {
    Value weight = op->getResult(0);
    Value score = isa<math::ExpOp>(op) ? skipShift(tracer, op->getOperand(0))
                                       : matchSoftmax(tracer, weight);
    if (score)
      return Softmax{weight, score, /*sink=*/nullptr, /*out=*/{}};
  }
  return std::nullopt;
}
