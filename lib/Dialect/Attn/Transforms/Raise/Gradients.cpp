//===- Gradients.cpp - The products of attention's backward pass ----------===//

#include "Gradients.h"

#include "Algebra.h"
#include "HiddenRows.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
class GradientFinder {
public:
  GradientFinder(Tracer &tracer, const Coordinates &coordinates,
                 const SpelledAttention &attention);

  SmallVector<Gradient, 0> run();

private:
  StoredOperand findStored(const Indexed &element) const {
    return {element, {.scales = true, .repeats = repeats}};
  }
  /// The number that `element` is times an operand of attention.
  std::optional<double> compare(const Indexed &element,
                                AttentionTensor tensor) const;
  /// Sets `dout` and `factor`, if `scalar` is a multiple of dS.
  bool matchScoreGradient(Value scalar, Gradient &gradient);
  /// `pairs` has an element for each pair, and `use` is of it.
  std::optional<Gradient> matchUser(const Indexed &pairs, OpOperand &use);

  Tracer &tracer;
  const SpelledAttention &attention;
  bool repeats;
  Algebra algebra;
  Algebra::Terms weight;
};
} // namespace

GradientFinder::GradientFinder(Tracer &tracer, const Coordinates &coordinates,
                               const SpelledAttention &attention)
    : tracer(tracer), attention(attention),
      repeats(coordinates.parts[kPairHead].size() == 1), algebra(tracer) {}

std::optional<double> GradientFinder::compare(const Indexed &element,
                                              AttentionTensor tensor) const {
  StoredOperand own = findStored(element),
                other = findStored(attention.operands[tensor]);
  if (own.element != other.element)
    return std::nullopt;
  return own.factor / other.factor;
}

bool GradientFinder::matchScoreGradient(Value scalar, Gradient &gradient) {
  std::optional<Algebra::Terms> slope =
      algebra.differentiate(attention.softmax.score, attention.product);
  std::optional<PairProduct> dp =
      findProduct(tracer, scalar, attention.product);
  std::optional<double> ofValues =
      dp ? compare(dp->keys, kValue) : std::nullopt;
  if (!slope || !ofValues)
    return false;
  Algebra::Terms weighted = algebra.multiply(weight, algebra.expand(dp->leaf));
  Algebra::Terms expected = algebra.multiply(
      *slope,
      Algebra::add(weighted,
                   algebra.multiply(weight, algebra.sumAlongKeys(weighted)),
                   -1));
  std::optional<double> ratio =
      Algebra::findRatio(algebra.expand(scalar), expected);
  if (!ratio)
    return false;
  gradient.dout = dp->queries;
  gradient.factor *= *ratio * *ofValues;
  return true;
}

std::optional<Gradient> GradientFinder::matchUser(const Indexed &pairs,
                                                  OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!op || !op.isDpsInput(&use) || !Contraction::of(op) ||
      !isZeros(op.getDpsInits().front()))
    return std::nullopt;
  std::optional<SmallVector<int64_t>> loops =
      findUserLoops(pairs, use, /*others=*/kFeature);
  if (!loops || llvm::count(*loops, kFeature) != 1)
    return std::nullopt;
  Indexed other = *getOperandElement(
              op, op.getDpsInputOperand(1 - use.getOperandNumber()), *loops),
          result{op->getResult(0),
                 getOperandElement(op, op.getDpsInitOperand(0), *loops)->loops};
  bool isByQuery = llvm::is_contained(result.loops, kPairQuery);
  if (isByQuery == llvm::is_contained(result.loops, kPairKey) ||
      llvm::is_contained(other.loops, isByQuery ? kPairQuery : kPairKey))
    return std::nullopt;

  Value scalar = tracer.trace(pairs);
  Gradient gradient{kValue, result, other, /*factor=*/1};
  if (auto ratio = Algebra::findRatio(algebra.expand(scalar), weight)) {
    if (isByQuery)
      return std::nullopt;
    gradient.factor = *ratio;
  } else if (auto ratio = compare(other, isByQuery ? kKey : kQuery);
             ratio && matchScoreGradient(scalar, gradient)) {
    gradient.of = isByQuery ? kQuery : kKey;
    gradient.factor *= *ratio;
  } else {
    return std::nullopt;
  }
  StoredOperand dout(gradient.dout, {.scales = true, .repeats = false});
  gradient.dout = dout.element;
  gradient.factor *= dout.factor;
  return gradient;
}

SmallVector<Gradient, 0> GradientFinder::run() {
  weight = algebra.expand(attention.softmax.weight);
  if (as<math::ExpOp>(attention.softmax.weight))
    weight =
        algebra.multiply(weight, algebra.invert(algebra.sumAlongKeys(weight)));

  SmallVector<Gradient, 0> gradients;
  SmallVector<Indexed, 0> reached{*tracer.getLeaf(attention.product)};
  Block *block = reached.front().tensor.getParentBlock();
  DenseSet<Operation *> seen;
  while (!reached.empty()) {
    Indexed pairs = reached.pop_back_val();
    for (OpOperand *use : tracer.getUses(pairs.tensor)) {
      Operation *user = use->getOwner();
      if (user->getBlock() != block)
        continue;
      std::optional<Indexed> next =
          isa<linalg::SoftmaxOp>(user)
              ? Indexed{user->getResult(0), pairs.loops}
              : followUse(pairs, *use);
      if (next && seen.insert(user).second)
        reached.push_back(*next);
      else if (std::optional<Gradient> gradient = matchUser(pairs, *use))
        gradients.push_back(*gradient);
    }
  }
  llvm::sort(gradients, [](const Gradient &lhs, const Gradient &rhs) {
    return lhs.getProduct()->isBeforeInBlock(rhs.getProduct());
  });
  return gradients;
}

SmallVector<Gradient, 0>
attn::findGradients(Tracer &tracer, const Coordinates &coordinates,
                    const SpelledAttention &attention) {
  return GradientFinder(tracer, coordinates, attention).run();
}

/// The same element after the heads are expanded into groups and copies.
static std::optional<Indexed> groupHeads(const Indexed &element,
                                         tensor::ExpandShapeOp expand) {
  std::optional<SmallVector<int64_t, 5>> loops = splitHeads(
      element.loops, expand.getReassociationIndices(), expand.getResultType());
  return loops ? std::optional(Indexed{expand, *loops}) : std::nullopt;
}

/// The element of a sum of `element` along some of its coordinates.
static std::optional<Indexed> followSum(const Indexed &element,
                                        OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!op || op.getNumDpsInputs() != 1 || !op.isDpsInput(&use) || !isSum(op) ||
      !isZeros(op.getDpsInits().front()) ||
      skipFloatCasts(Fold::of(op)->term->get()) !=
          op.getMatchingBlockArgument(&use))
    return std::nullopt;
  return getUserElement(element, use);
}

/// A program scales and rounds a gradient, and adds it up over the heads of a
/// group. Returns the last tensor on that way which the op's result can stand
/// for, and multiplies `factor` by what lies before it.
static std::optional<Indexed> followGradient(Tracer &tracer, Indexed at,
                                             const Arrangement &arrangement,
                                             double &factor) {
  std::optional<Indexed> last;
  for (double product = factor;;) {
    if (arrangement.hasCoordinatesOf(at)) {
      last = at;
      factor = product;
    }
    SmallVector<OpOperand *> uses = tracer.getUses(at.tensor);
    if (uses.size() != 1)
      return last;
    std::optional<Indexed> next = followUse(at, *uses.front());
    if (next) {
      double before = 1, after = 1;
      if (skipFactors(tracer.trace(at), before) !=
          skipFactors(tracer.trace(*next), after))
        return last;
      product *= after / before;
    } else if (auto expand =
                   dyn_cast<tensor::ExpandShapeOp>(uses.front()->getOwner())) {
      next = groupHeads(at, expand);
    } else {
      next = followSum(at, *uses.front());
    }
    if (!next)
      return last;
    at = *next;
  }
}

static SdpaBackwardOp createBackward(ImplicitLocOpBuilder &builder,
                                     SdpaOp forward, Value dout) {
  SmallVector<Value> operands = forward->getOperands();
  operands.insert(
      operands.begin() + kOut,
      {forward.getOut(), forward.getLse(),
       builder.createOrFold<tensor::CastOp>(forward.getOut().getType(), dout)});
  SmallVector<Type> types(ValueRange(operands).take_front(kOut).getTypes());
  Clauses clauses = forward.getClauses();
  for (auto [kind, value] :
       llvm::zip_equal(clauses.getKinds(), clauses.getValues()))
    if (getInfo(kind).has(ClauseInfo::HasGradient))
      types.push_back(value.getType());
  OperationState state(builder.getLoc(), SdpaBackwardOp::getOperationName(),
                       operands, types,
                       forward->getAttrDictionary().getValue());
  for (Region &body : forward.getBodies()) {
    IRMapping mapping;
    body.cloneInto(state.addRegion(), mapping);
  }
  return cast<SdpaBackwardOp>(builder.OpBuilder::create(state));
}

void attn::raiseGradients(Tracer &tracer, SdpaOp forward,
                          ArrayRef<RaisedTensor> tensors,
                          ArrayRef<Gradient> gradients, bool fillsHiddenRows) {
  const Arrangement &ofOut = tensors[kOut].arrangement;
  ImplicitLocOpBuilder &builder = ofOut.builder;
  SmallVector<std::pair<Indexed, SdpaBackwardOp>, 1> ops;
  for (const Gradient &gradient : gradients) {
    const auto &[arrangement, ownFactor] = tensors[gradient.of];
    double factor = gradient.factor / ownFactor;
    std::optional<Indexed> replaced =
        followGradient(tracer, gradient.result, arrangement, factor);
    if (!replaced || gradient.getProduct()->getBlock() != forward->getBlock() ||
        gradient.getProduct()->isBeforeInBlock(forward))
      continue;
    builder.setLoc(gradient.getProduct()->getLoc());
    builder.setInsertionPoint(gradient.getProduct());
    auto *op = llvm::find_if(
        ops, [&](const auto &known) { return known.first == gradient.dout; });
    if (op == ops.end())
      op = &ops.emplace_back(
          gradient.dout,
          createBackward(builder, forward,
                         ofOut.gather(gradient.dout,
                                      getElementTypeOrSelf(forward.getOut()))));
    Value value = gradient.of == kValue && fillsHiddenRows
                      ? addGradientOfMeans(builder, op->second)
                      : op->second->getResult(gradient.of);
    if (Type wide = getElementTypeOrSelf(forward.getLse());
        std::abs(factor - 1) > 0x1p-40)
      value = createGeneric(
          builder, inOrder(value),
          inOrder(createEmptyLike(builder, value, wide)),
          [&](ArrayRef<Expr> x) { return x[0].to(wide) * factor; });
    replaced->tensor.replaceAllUsesWith(arrangement.scatter(value, *replaced));
  }
}
