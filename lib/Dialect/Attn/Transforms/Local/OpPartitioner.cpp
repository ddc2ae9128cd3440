//===- OpPartitioner.cpp - One rank's share of an op ----------------------===//

#include "OpPartitioner.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

Placements attn::getStoredPlacements(const Mesh &mesh,
                                     ArrayRef<SplitAttr> splits) {
  return llvm::map_to_vector<4>(
      splits, [&](SplitAttr split) { return Placement{mesh.simplify(split)}; });
}

static ShardingRule getRuleOrReplicated(Operation *op) {
  std::optional<ShardingRule> rule = findRule(op);
  return rule ? std::move(*rule) : getReplicatedRule(op);
}

OpPartitioner::OpPartitioner(LocalBuilder &builder, const Mesh &mesh,
                             Operation *op, ArrayRef<Shard> operands)
    : builder(builder), mesh(mesh), op(op), operandCount(operands.size()),
      rule(getRuleOrReplicated(op)), stored(operands) {
  for (Value result : getTensorResults(op))
    stored.push_back(
        {/*value=*/nullptr, cast<RankedTensorType>(result.getType()),
         /*extents=*/{}, getStoredPlacements(mesh, readSplits(result))});
  unifyExtents();
  chooseFactorSplits();
}

/// Gives the results their extents, and checks at run time whatever the
/// verifier could not compare.
void OpPartitioner::unifyExtents() {
  SmallVector<Value> factorExtents(rule.factors.size());
  for (auto [tensor, shard, uses] : llvm::enumerate(stored, rule.tensors)) {
    for (auto [dim, use] : llvm::enumerate(uses)) {
      Value &expected = factorExtents[use.factor];
      if (!isOperand(tensor))
        shard.extents.push_back(
            shard.wholeType.isDynamicDim(dim)
                ? expected
                : builder.getConstant(shard.wholeType.getDimSize(dim)));
      if (use.isGrouped() || rule.factors[use.factor].period)
        continue;
      if (!expected)
        expected = shard.extents[dim];
      if (shard.extents[dim] == expected)
        continue;
      std::string subject =
          llvm::formatv("the {0} of {1} {2}", rule.factors[use.factor].name,
                        isOperand(tensor) ? "operand" : "result",
                        isOperand(tensor) ? tensor : tensor - operandCount);
      CheckOp::create(builder, subject, shard.extents[dim], expected, expected);
    }
  }
}

void OpPartitioner::chooseFactorSplits() {
  factorSplits.assign(rule.factors.size(),
                      SplitAttr::getWhole(op->getContext()));
  if (rule.updatesFirstOperand) {
    for (auto [use, placement] : llvm::zip_equal(
             rule.tensors[operandCount], stored[operandCount].placements))
      factorSplits[use.factor] = placement.split;
    return;
  }
  // A product whose inputs are split alike moves neither. So the gradient of a
  // weight is summed over the batch, however that weight is split.
  if (auto product = dyn_cast<linalg::LinalgOp>(op);
      product && Contraction::of(product))
    for (auto [left, one] :
         llvm::zip_equal(rule.tensors[0], stored[0].placements))
      for (auto [right, other] :
           llvm::zip_equal(rule.tensors[1], stored[1].placements))
        if (left.factor == right.factor && one == other &&
            rule.factors[left.factor].kind == Factor::Parallel)
          factorSplits[left.factor] = one.split;
  for (auto [tensor, dim] : getPrecedence(rule, operandCount)) {
    unsigned factor = rule.tensors[tensor][dim].factor;
    Placement placement = stored[tensor].placements[dim];
    if (rule.factors[factor].kind != Factor::Parallel || placement.isWhole() ||
        factorSplits[factor].isSplit() ||
        usesAxisOf(factorSplits, placement.split))
      continue;
    if (SplitAttr split = getView(tensor, dim).toFactor(placement.split))
      factorSplits[factor] = split;
  }
}

void OpPartitioner::addSumAxes(ArrayRef<StringAttr> axes) {
  pendingAxes.assign(axes);
  for (SplitAttr &split : factorSplits)
    if (llvm::any_of(axes, [&](StringAttr axis) {
          return llvm::is_contained(split.getAxes(), axis);
        }))
      split = SplitAttr::getWhole(op->getContext());
}

void OpPartitioner::keepWhole(size_t tensor, size_t dim) {
  unsigned &factor = rule.tensors[tensor][dim].factor;
  rule.factors.push_back({rule.factors[factor].name, Factor::Whole});
  factor = factorSplits.size();
  factorSplits.push_back(SplitAttr::getWhole(op->getContext()));
}

Placement OpPartitioner::getNeededPlacement(size_t tensor, size_t dim) const {
  FactorDim use = rule.tensors[tensor][dim];
  SplitAttr split = factorSplits[use.factor];
  if (use.factor == computedFactor)
    return {split, /*groupSize=*/1, &computed};
  const Factor &factor = rule.factors[use.factor];
  if (factor.period || factor.granule != 1)
    return {getView(tensor, dim).toDimension(split)};
  if (!use.isGrouped() || !split.isSplit())
    return {split};

  // All ranks that compute anything need the only group.
  if (stored[tensor].wholeType.getDimSize(dim) == 1)
    return {SplitAttr::getWhole(op->getContext())};

  Grouping grouping = getGrouping(tensor, dim);
  Placement current = stored[tensor].placements[dim];
  if (grouping.areAligned(split, current.split))
    return current;
  if (SplitAttr groups = grouping.getGroupSplit(split))
    return {groups};
  return {split, use.groupSize};
}

/// Surplus groups are only worth dropping before they would travel. The op gets
/// the same groups in all its tensors.
bool OpPartitioner::canKeepAllGroups() const {
  for (size_t tensor : llvm::seq(operandCount)) {
    if (llvm::none_of(rule.tensors[tensor], std::mem_fn(&FactorDim::isGrouped)))
      continue;
    for (auto [dim, use, current] :
         llvm::enumerate(rule.tensors[tensor], stored[tensor].placements))
      if (use.isGrouped() ? !current.isWhole()
                          : current != getNeededPlacement(tensor, dim))
        return false;
  }
  return true;
}

Placements OpPartitioner::getNeededPlacements(size_t tensor) const {
  Placements needed;
  for (auto [dim, use] : llvm::enumerate(rule.tensors[tensor]))
    needed.push_back(use.isGrouped() && rule.factors[use.factor].granule == 1 &&
                             canKeepAllGroups()
                         ? Placement{SplitAttr::getWhole(op->getContext())}
                         : getNeededPlacement(tensor, dim));
  return needed;
}

/// The axes along which ranks compute terms of the same elements of a result.
SmallVector<StringAttr> OpPartitioner::getSumAxes(size_t tensor) const {
  llvm::SmallDenseSet<StringAttr> seen;
  for (Placement placement : getNeededPlacements(tensor))
    seen.insert_range(placement.split.getAxes());
  SmallVector<StringAttr> axes = pendingAxes;
  for (auto [factor, split] : llvm::enumerate(factorSplits)) {
    if (llvm::is_contained(rule.repeatedAlong,
                           std::pair<size_t, unsigned>(tensor, factor)))
      continue;
    for (StringAttr axis : split.getAxes())
      if (seen.insert(axis).second)
        axes.push_back(axis);
  }
  return axes;
}

bool OpPartitioner::isSummed(size_t tensor) const {
  return !getSumAxes(tensor).empty() ||
         llvm::any_of(getNeededPlacements(tensor),
                      std::mem_fn(&Placement::overlaps));
}

void OpPartitioner::noteCopy(Shard &owner, const Shard &working) const {
  if (copyUser && owner.value && owner.value != working.value &&
      llvm::none_of(working.placements, std::mem_fn(&Placement::compute)))
    owner.copies.emplace_back(working.placements, working.value);
}

Shard OpPartitioner::fetchOperand(size_t tensor) {
  Shard &owner = stored[tensor];
  Placements needed = getNeededPlacements(tensor);
  if (Value copy = owner.findCopy(needed))
    return {copy, owner.wholeType, owner.extents, needed};
  Shard fetched = builder.reshard(owner, needed, inwardKind);
  noteCopy(owner, fetched);
  return fetched;
}

bool OpPartitioner::isWanted(size_t tensor) const {
  return !rule.hasOptionalResults ||
         !op->getResult(tensor - operandCount).use_empty();
}

Shard OpPartitioner::getResultLayout(size_t tensor) const {
  Shard result = stored[tensor];
  result.placements = getNeededPlacements(tensor);
  if (isSummed(tensor))
    result.wholeType =
        result.wholeType.clone(getScoreType(result.wholeType.getElementType()));
  return result;
}

Shard OpPartitioner::reshardResult(size_t tensor, const Shard &result) {
  if (Value whole = op->getResult(tensor - operandCount);
      whole.hasOneUse() && *whole.user_begin() == copyUser)
    return result;
  Shard moved = builder.reshard(result, stored[tensor].placements, outwardKind);
  noteCopy(moved, result);
  return moved;
}

Shard OpPartitioner::storeResult(size_t tensor, const Shard &result) {
  return isSummed(tensor)
             ? builder.sum(result, getSumAxes(tensor), stored[tensor])
             : reshardResult(tensor, result);
}

FailureOr<SmallVector<Shard>> OpPartitioner::build() {
  SmallVector<Shard> shards;
  SmallVector<Splits> storedSplits(stored.size());
  SmallVector<LocalTensor> locals;
  for (auto [tensor, shard] : llvm::enumerate(stored)) {
    shards.push_back(isOperand(tensor) ? fetchOperand(tensor)
                                       : getResultLayout(tensor));
    if (!isOperand(tensor) && isWanted(tensor) &&
        !(rule.updatesFirstOperand && tensor == operandCount))
      shards.back() = builder.createEmpty(shards.back());
    for (Placement placement : shard.placements)
      storedSplits[tensor].push_back(placement.split);
    locals.push_back({shards.back().value, shard.extents,
                      builder.getPositions(shards.back()),
                      storedSplits[tensor]});
  }

  FailureOr<SmallVector<Value>> values =
      cast<ShardableOpInterface>(op).buildLocal(
          builder, ArrayRef(locals).take_front(operandCount),
          ArrayRef(locals).drop_front(operandCount));
  if (failed(values))
    return failure();

  SmallVector<Shard> results;
  for (auto [index, value] : llvm::enumerate(*values)) {
    size_t tensor = operandCount + index;
    Shard &result = results.emplace_back(shards[tensor]);
    result.value = value;
    if (value)
      result = storeResult(tensor, result);
  }
  return results;
}
