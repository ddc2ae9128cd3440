//===- Operands.cpp - Q, K and V among transposes and repeats -------------===//

#include "Operands.h"

#include "Softmax.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

/// The constant by which an op multiplies its one input, if it does no more
/// but widen it.
static std::optional<double> getFactor(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 1 || op->getNumResults() != 1 ||
      !op.isAllParallelLoops())
    return std::nullopt;
  Value input = op.getBlock()->getArgument(0),
        result = op.getBlock()->getTerminator()->getOperand(0);
  auto isInput = [&](Value value) {
    auto widening = value.getDefiningOp<arith::ExtFOp>();
    return (widening ? widening.getIn() : value) == input;
  };
  if (isInput(result))
    return 1;
  auto product = result.getDefiningOp<arith::MulFOp>();
  double factor = product && isInput(product.getLhs())
                      ? getNumber(product.getRhs()).value_or(0)
                      : 0;
  return std::isnormal(factor) ? std::optional(factor) : std::nullopt;
}

std::optional<PairProduct> attn::findProduct(Tracer &tracer, Value scalar,
                                             Value except) {
  for (Operation *inner : tracer.getSlice(scalar)) {
    const Indexed *leaf = tracer.getLeaf(inner->getResult(0));
    if (!leaf || inner->getResult(0) == except)
      continue;
    auto op = leaf->tensor.getDefiningOp<linalg::LinalgOp>();
    std::optional<SmallVector<int64_t>> loops = getLoops(*leaf, kFeature);
    if (!loops || !Contraction::of(op) || !isZeros(op.getDpsInits().front()))
      continue;
    Indexed q = *getOperandElement(op, op.getDpsInputOperand(0), *loops),
            k = *getOperandElement(op, op.getDpsInputOperand(1), *loops);
    if (llvm::is_contained(q.loops, kPairKey))
      std::swap(q, k);
    if (!llvm::is_contained(q.loops, kPairKey) &&
        !llvm::is_contained(k.loops, kPairQuery) &&
        llvm::is_contained(k.loops, kPairKey))
      return PairProduct{inner->getResult(0), q, k};
  }
  return std::nullopt;
}

std::optional<SmallVector<int64_t, 5>>
attn::splitHeads(ArrayRef<int64_t> loops, ArrayRef<ReassociationIndices> groups,
                 RankedTensorType fine) {
  if (llvm::is_contained(loops, kCopy))
    return std::nullopt;
  SmallVector<int64_t, 5> split;
  for (auto [group, along] : llvm::zip_equal(groups, loops)) {
    size_t longDims = 0;
    for (int64_t dim : group)
      split.push_back(fine.getDimSize(dim) == 1 ? Indexed::kFirst
                      : longDims++              ? kCopy
                                                : along);
    if (longDims > (along == kPairHead ? 2 : 1))
      return std::nullopt;
  }
  return split;
}

StoredOperand::StoredOperand(Indexed given, Undoes undoes) : element(given) {
  auto [scales, repeats] = undoes;
  double product = 1;
  while (true) {
    auto op = given.tensor.getDefiningOp<linalg::LinalgOp>();
    std::optional<double> step = op ? getFactor(op) : std::nullopt;
    std::optional<Indexed> source = skipUnitReshape(given);
    if (auto loops = getLoops(given, Indexed::kFirst);
        loops && step && (scales || step == 1.0) &&
        isa<TensorType>(op->getOperandTypes()[0]))
      source = getOperandElement(op, op.getDpsInputOperand(0), *loops);
    if (auto collapse = given.tensor.getDefiningOp<tensor::CollapseShapeOp>();
        collapse && !source && repeats)
      if (auto loops =
              splitHeads(given.loops, collapse.getReassociationIndices(),
                         collapse.getSrcType()))
        source = {collapse.getSrc(), *loops};
    if (!source || (!repeats && llvm::is_contained(given.loops, kPairHead) &&
                    !llvm::is_contained(source->loops, kPairHead)))
      return;
    given = *source;
    product *= step.value_or(1);
    if (!llvm::is_contained(given.loops, kCopy)) {
      element = given;
      factor = product;
    }
  }
}

int64_t StoredOperand::countHeads() const {
  const int64_t *heads = llvm::find(element.loops, kPairHead);
  return heads == element.loops.end()
             ? 1
             : cast<ShapedType>(element.tensor.getType())
                   .getDimSize(heads - element.loops.begin());
}

bool attn::isOnlyRounded(Value tensor, Type narrow) {
  if (getElementTypeOrSelf(tensor) == narrow)
    return true;
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    auto op = dyn_cast<linalg::LinalgOp>(user);
    if (op && !op.payloadUsesValueFromOperand(&use))
      return op.isDpsInput(&use);
    if (op ? isCopy(op)
           : isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                 tensor::CastOp>(user))
      return isOnlyRounded(user->getResult(0), narrow);
    return op ? llvm::all_of(op.getMatchingBlockArgument(&use).getUsers(),
                             [&](Operation *inner) {
                               return isa<arith::TruncFOp>(inner) &&
                                      inner->getResult(0).getType() == narrow;
                             })
              : isa<tensor::DimOp>(user);
  });
}

SmallVector<int64_t, 5> Arrangement::listCoordinates() const {
  SmallVector<int64_t, 5> all;
  for (const Parts &parts : dims)
    all.append(parts);
  return all;
}

SmallVector<OpFoldResult> Arrangement::getSizes() const {
  return llvm::map_to_vector<6>(listCoordinates(),
                                [&](int64_t along) { return extents[along]; });
}

SmallVector<ReassociationIndices> Arrangement::getGroups() const {
  SmallVector<ReassociationIndices> groups;
  for (const Parts &parts : dims)
    groups.push_back(llvm::map_to_vector<2>(
        parts, [&](int64_t along) { return findLoop(along); }));
  return groups;
}

int64_t Arrangement::findLoop(int64_t coordinate) const {
  SmallVector<int64_t, 5> all = listCoordinates();
  return llvm::is_contained(all, coordinate)
             ? llvm::find(all, coordinate) - all.begin()
             : Indexed::kFirst;
}

SmallVector<int64_t, 5> Arrangement::findLoops(const Indexed &element) const {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(element.tensor.getType()).getShape();
  SmallVector<OpFoldResult> sizes = getSizes();
  SmallVector<int64_t, 5> loops;
  for (auto [dim, along] : llvm::enumerate(element.loops)) {
    // A dimension of 1 may as well stay where it is.
    bool stays = along == Indexed::kFirst && shape.size() == sizes.size() &&
                 shape[dim] == 1 && isOneInteger(sizes[dim]);
    loops.push_back(stays ? dim : findLoop(along));
  }
  return loops;
}

Value Arrangement::joinParts(Value tensor) const {
  if (listCoordinates().size() == dims.size())
    return tensor;
  return tensor::CollapseShapeOp::create(builder, tensor, getGroups());
}

Value Arrangement::compute(ArrayRef<Indexed> inputs, Type type,
                           function_ref<Expr(ArrayRef<Expr>)> body) const {
  SmallVector<OpFoldResult> sizes = getSizes();
  return joinParts(createGeneric(
      builder,
      llvm::map_to_vector(inputs,
                          [&](const Indexed &input) {
                            return Indexed{input.tensor, findLoops(input)};
                          }),
      {tensor::EmptyOp::create(builder, sizes, type),
       llvm::to_vector<5>(llvm::seq<int64_t>(sizes.size()))},
      body));
}

Value Arrangement::gather(const Indexed &element, Type type) const {
  if (getElementTypeOrSelf(element.tensor) == type &&
      llvm::equal(findLoops(element),
                  llvm::seq<int64_t>(listCoordinates().size())))
    return joinParts(element.tensor);
  return compute(element, type,
                 [&](ArrayRef<Expr> x) { return x[0].to(type); });
}

Value Arrangement::scatter(Value tensor, const Indexed &model) const {
  Indexed source{tensor, listCoordinates()};
  if (source.loops.size() != dims.size()) {
    SmallVector<OpFoldResult> sizes = getSizes();
    source.tensor = tensor::ExpandShapeOp::create(
        builder,
        cast<RankedTensorType>(tensor.getType())
            .clone(decomposeMixedValues(sizes).first),
        tensor, getGroups(), sizes);
  }
  // The model's dimensions of 1 need coordinates too.
  Arrangement wanted{builder, {}, extents};
  for (int64_t along : model.loops) {
    if (along == Indexed::kFirst) {
      along = wanted.extents.size();
      wanted.extents.push_back(builder.getIndexAttr(1));
    }
    wanted.dims.push_back({along});
  }
  for (int64_t &along : source.loops)
    along = llvm::is_contained(model.loops, along) ? along : Indexed::kFirst;
  return builder.createOrFold<tensor::CastOp>(
      model.tensor.getType(),
      wanted.gather(source, getElementTypeOrSelf(model.tensor)));
}

bool Arrangement::hasCoordinatesOf(const Indexed &model) const {
  SmallVector<int64_t, 5> own = listCoordinates();
  llvm::erase_if(own,
                 [&](int64_t along) { return isOneInteger(extents[along]); });
  for (auto [along, extent] : llvm::zip_equal(
           model.loops, cast<ShapedType>(model.tensor.getType()).getShape())) {
    if (extent == 1)
      continue;
    // A group has the coordinate of its heads, but there are fewer.
    if (!llvm::is_contained(own, along) ||
        (along == kPairHead && getConstantIntValue(extents[along]) != extent))
      return false;
    llvm::erase(own, along);
  }
  return own.empty();
}
