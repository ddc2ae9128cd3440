//===- Footprint.cpp - Typical sizes of a function's tensors --------------===//

#include "Footprint.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "Dialect/Attn/Transforms/Strategies/Strategies.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// For a dynamic extent without a typical size, other than a first dimension's.
constexpr int64_t kUsualLength = 8192;

/// The dimension of an operand that gives a result's dimension its extent. The
/// operand is null if there is none.
static std::pair<Value, size_t> findOperandDim(Value result, size_t dim) {
  Operation *op = result.getDefiningOp();
  std::optional<ShardingRule> rule = op ? findRule(op) : std::nullopt;
  if (!rule)
    return {};
  SmallVector<Value> tensors = getTensors(op);
  unsigned factor =
      rule->tensors[llvm::find(tensors, result) - tensors.begin()][dim].factor;
  for (auto [operand, uses] : llvm::zip(getTensorOperands(op), rule->tensors))
    for (auto [index, use] : llvm::enumerate(uses))
      if (use.factor == factor && !use.isGrouped())
        return {operand, index};
  return {};
}

static int64_t getUsualExtent(size_t dim) {
  return dim == 0 ? 1 : kUsualLength;
}

Footprint::Footprint(const Mesh &mesh, func::FuncOp function,
                     const DenseMap<Value, Shard> &shards)
    : mesh(mesh), function(function), shards(shards) {
  for (unsigned argument : llvm::seq(function.getNumArguments()))
    if (std::optional<unsigned> result = getAliasedResult(function, argument))
      aliasedResults.insert(*result);
  for (BlockArgument argument : function.getArguments())
    if (auto shape = function.getArgAttrOfType<DenseI64ArrayAttr>(
            argument.getArgNumber(), AttnDialect::kTypicalShape))
      for (auto [extent, size] :
           llvm::zip_equal(shards.at(argument).extents, shape.asArrayRef()))
        typical[extent] = size;
}

SmallVector<int64_t> Footprint::getTypicalShape(const Shard &shard) const {
  SmallVector<int64_t> shape;
  for (Value extent : shard.extents)
    shape.push_back(getConstantIntValue(extent).value_or(
        typical.lookup_or(extent, getUsualExtent(shape.size()))));
  return shape;
}

/// Whole queries against a split cache are usually a step of decoding.
static bool looksLikeDecoding(Operation *op, ArrayRef<Shard> operands) {
  auto attention = dyn_cast<WholeAttentionOpInterface>(op);
  if (!attention ||
      (attention.getMaskAttr() && attention.getMaskAttr().isDilated()))
    return false;
  return operands[kQuery].placements[kRowDim].isWhole() &&
         !operands[kKey].placements[kRowDim].isWhole();
}

/// Extents of one factor are equal, so one typical size serves them all.
void Footprint::settleExtents(Operation *op, ArrayRef<Shard> operands) {
  std::optional<ShardingRule> found = findRule(op);
  if (!found)
    return;
  const ShardingRule &rule = *found;
  auto forEachExtent = [&](function_ref<void(Value, unsigned)> visit) {
    for (auto [shard, uses] : llvm::zip(operands, rule.tensors))
      for (auto [extent, use] : llvm::zip_equal(shard.extents, uses))
        if (!use.isGrouped() && !rule.factors[use.factor].period)
          visit(extent, use.factor);
  };
  DenseMap<unsigned, int64_t> sizes;
  forEachExtent([&](Value extent, unsigned factor) {
    if (std::optional<int64_t> size = getConstantIntValue(extent))
      sizes[factor] = *size;
    else if (typical.contains(extent))
      sizes.try_emplace(factor, typical.at(extent));
  });
  bool decodes = looksLikeDecoding(op, operands);
  if (decodes)
    sizes.try_emplace(rule.tensors[kQuery][kRowDim].factor, 1);
  for (auto [index, factor] : llvm::enumerate(rule.factors))
    if (factor.splitLike && !decodes)
      for (auto [to, from] :
           {std::pair<unsigned, unsigned>(index, *factor.splitLike),
            std::pair<unsigned, unsigned>(*factor.splitLike, index)})
        if (sizes.contains(from))
          sizes.try_emplace(to, sizes.lookup(from));
  forEachExtent([&](Value extent, unsigned factor) {
    if (sizes.contains(factor))
      typical[extent] = sizes.at(factor);
  });
}

bool Footprint::isReturned(Value tensor, ArrayRef<Placement> placements) const {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
    return isa<func::ReturnOp>(use.getOwner()) &&
           llvm::equal(
               placements,
               getStoredPlacements(
                   mesh, readResultSplits(function, use.getOperandNumber())));
  });
}

double Footprint::countBytes(Value tensor, ArrayRef<int64_t> shape,
                             ArrayRef<Placement> placements, int64_t rank,
                             bool isCallers) const {
  double bytes = getByteWidth(getElementTypeOrSelf(tensor));
  for (auto [extent, placement] : llvm::zip_equal(shape, placements)) {
    SplitAttr split = placement.split;
    bytes *= (isCallers ? IndexSet<int64_t>::getHeld(mesh, split, extent, rank)
                        : IndexSet<int64_t>::getPart(
                              split, mesh.countParts(split.getAxes()), extent,
                              mesh.getPartIndex(rank, split.getAxes())))
                 .count;
  }
  return bytes;
}

double Footprint::countResultBytes(int64_t rank) const {
  func::FuncOp owner = function;
  double bytes = 0;
  for (auto [index, result] :
       llvm::enumerate(owner.front().getTerminator()->getOperands()))
    if (!aliasedResults.contains(index) &&
        mesh.isOnStage(rank, readResultStage(owner, index)))
      bytes +=
          countBytes(result, predictShape(result),
                     getStoredPlacements(mesh, readResultSplits(owner, index)),
                     rank, /*isCallers=*/true);
  return bytes;
}

double Footprint::getStandingBytes(int64_t rank) {
  // The static arguments of a large model are too many to add up for each op.
  auto [known, isNew] = staticArgumentBytes.try_emplace(rank);
  double bytes = 0;
  for (const auto &[value, shard] : shards) {
    bool isArgument = isa<BlockArgument>(value);
    bool isCallers = isArgument &&
                     cast<BlockArgument>(value).getOwner() == &function.front();
    bool isKnown = isCallers && shard.wholeType.hasStaticShape();
    auto count = [&](ArrayRef<Placement> placements) {
      return mesh.isOnStage(rank, readStage(value))
                 ? countBytes(value, getTypicalShape(shard), placements, rank,
                              isCallers)
                 : 0;
    };
    // It is its source's memory.
    auto handOver = value.getDefiningOp<HandOverOp>();
    bool isAlias = handOver && mesh.isOnStage(rank, handOver.getFromAttr());
    if (isKnown && isNew)
      known->second += count(shard.placements);
    bool isTemporary = !isArgument && !isAlias && !shard.sourceless &&
                       !value.use_empty() &&
                       !isReturned(value, shard.placements);
    if (isTemporary || (isArgument && !isKnown))
      bytes += count(shard.placements);
    for (const Placements &copy : llvm::make_first_range(shard.copies))
      bytes += count(copy);
  }
  return bytes + known->second + countResultBytes(rank);
}

SmallVector<int64_t> Footprint::predictShape(Value tensor) const {
  if (shards.contains(tensor))
    return getTypicalShape(shards.at(tensor));
  auto shape = llvm::to_vector(cast<ShapedType>(tensor.getType()).getShape());
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    // Follow the factor back to a value that exists.
    if (ShapedType::isStatic(extent))
      continue;
    std::pair<Value, size_t> source{tensor, dim};
    while (source.first && !shards.contains(source.first))
      source = findOperandDim(source.first, source.second);
    extent = source.first
                 ? getTypicalShape(shards.at(source.first))[source.second]
                 : getUsualExtent(dim);
  }
  return shape;
}
