//===- Rules.cpp - Sharding rules for upstream ops ------------------------===//

#include "Rules.h"

#include "Extents.h"
#include "StoredShardings.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

constexpr StringLiteral kExtent = "extent";

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// Joins dimensions of the replicated rule into a new factor.
static void join(ShardingRule &rule, ArrayRef<FactorDim *> dims,
                 Factor factor = {kExtent}) {
  for (FactorDim *dim : dims)
    dim->factor = rule.factors.size();
  rule.factors.push_back(factor);
}

static SmallVector<FactorDim *> getColumn(ShardingRule &rule, size_t dim) {
  return llvm::map_to_vector(rule.tensors,
                             [&](auto &uses) { return &uses[dim]; });
}

ShardingRule attn::getReplicatedRule(Operation *op) {
  ShardingRule rule;
  for (Value tensor : getTensors(op)) {
    auto &uses = rule.tensors.emplace_back(getShape(tensor).size());
    for (FactorDim &use : uses)
      join(rule, &use, {kExtent, Factor::Whole});
  }
  return rule;
}

tensor::ExtractOp attn::getLookup(linalg::LinalgOp op) {
  Operation *yield = op.getBlock()->getTerminator();
  auto extract = yield->getOperand(0).getDefiningOp<tensor::ExtractOp>();
  bool isLookup =
      extract && extract->getBlock() == op.getBlock() &&
      yield->getNumOperands() == 1 && extract->hasOneUse() &&
      op.isAllParallelLoops() && isa<FloatType>(extract.getType()) &&
      !op.isInitTensor(op.getDpsInitOperand(0)) &&
      llvm::count_if(extract.getTensor().getUsers(),
                     [&](auto user) { return op->isAncestor(user); }) == 1;
  return isLookup ? extract : nullptr;
}

/// The loop that all reads of a captured `table` follow along `dim`.
static std::optional<unsigned> findLoop(linalg::LinalgOp op, Value table,
                                        size_t dim) {
  SetVector<int64_t> loops;
  op.getBlock()->walk([&](Operation *user) {
    if (!llvm::is_contained(user->getOperands(), table))
      return;
    auto extract = dyn_cast<tensor::ExtractOp>(user);
    auto index =
        extract ? extract.getIndices()[dim].getDefiningOp<linalg::IndexOp>()
                : nullptr;
    loops.insert(index && index->getParentOp() == op ? index.getDim() : -1);
  });
  int64_t extent = getShape(table)[dim];
  if (loops.size() != 1 || loops[0] < 0 || ShapedType::isDynamic(extent) ||
      op.getStaticLoopRanges()[loops[0]] != extent)
    return std::nullopt;
  return loops[0];
}

/// Experts keep a split of the batch, as in data parallelism, and otherwise the
/// splits of the weight, as in tensor parallelism. The weight is the tensor of
/// the lowest rank, or else the largest.
static void prioritize(ShardingRule &rule, linalg::LinalgOp op) {
  auto getKey = [&](size_t tensor) {
    auto type = cast<ShapedType>(op->getOperand(tensor).getType());
    return std::pair(type.getRank(),
                     type.hasStaticShape() ? -type.getNumElements() : 0);
  };
  size_t weight = std::min({0, 1, 2}, [&](size_t lhs, size_t rhs) {
    return getKey(lhs) < getKey(rhs);
  });
  for (FactorDim use : rule.tensors[weight])
    rule.factors[use.factor].priority = kWeightPriority;
  ArrayRef<FactorDim> activation = rule.tensors[weight == 0 ? 1 : 0];
  if (activation.size() > 2)
    rule.factors[activation.front().factor].priority = kBatchPriority;
}

/// Factor `l` is loop `l`.
static ShardingRule getRule(linalg::LinalgOp op) {
  ShardingRule rule;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  bool sums = isSum(op);
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool isInAllResults = llvm::all_of(
        ArrayRef(maps).take_back(op.getNumDpsInits()),
        [loop = loop](AffineMap map) { return map.isFunctionOfDim(loop); });
    bool canSplit = linalg::isParallelIterator(kind) ? isInAllResults : sums;
    rule.factors.push_back(
        {kExtent, canSplit ? Factor::Parallel : Factor::Whole});
  }
  auto addTensor = [&](size_t rank,
                       function_ref<std::optional<unsigned>(size_t)> getLoop) {
    auto &uses = rule.tensors.emplace_back(rank);
    llvm::SmallDenseSet<unsigned> seen;
    for (auto [dim, use] : llvm::enumerate(uses)) {
      std::optional<unsigned> loop = getLoop(dim);
      if (!loop)
        join(rule, &use, {kExtent, Factor::Whole});
      else if (use.factor = *loop; !seen.insert(*loop).second)
        rule.factors[*loop].kind = Factor::Whole;
    }
  };

  for (auto [operand, map] : llvm::zip_equal(op->getOperands(), maps)) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    addTensor(map.getNumResults(), [&](size_t dim) -> std::optional<unsigned> {
      if (auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim)))
        return loop.getPosition();
      // As in a convolution, where neighbours overlap.
      for (unsigned loop : llvm::seq(op.getNumLoops()))
        if (map.getResult(dim).isFunctionOfDim(loop))
          rule.factors[loop].kind = Factor::Whole;
      return std::nullopt;
    });
  }
  auto results =
      llvm::to_vector<2>(ArrayRef(rule.tensors).take_back(op->getNumResults()));

  tensor::ExtractOp lookup = getLookup(op);
  SmallVector<Value> tensors = getTensorOperands(op);
  for (Value table : ArrayRef(tensors).drop_front(rule.tensors.size())) {
    addTensor(getShape(table).size(),
              [&](size_t dim) { return findLoop(op, table, dim); });
    if (!lookup || lookup.getTensor() != table)
      continue;
    // Each rank finds the rows that it has, and the result is their sum.
    for (FactorDim use : rule.tensors.back()) {
      rule.factors[use.factor].priority = kWeightPriority;
      if (use.factor >= op.getNumLoops())
        rule.factors[use.factor].kind = Factor::Parallel;
    }
    if (op.getNumLoops() > 2)
      rule.factors.front().priority = kBatchPriority;
  }
  rule.tensors.append(results);
  if (rule.tensors.size() == 4 && Contraction::of(op))
    prioritize(rule, op);
  return rule;
}

/// A group passes on the split of its first dimension that is longer than 1.
static ShardingRule getReshapeRule(Operation *op, size_t flatTensor,
                                   ArrayRef<ReassociationIndices> groups) {
  ShardingRule rule = getReplicatedRule(op);
  size_t fineTensor = 1 - flatTensor;
  ArrayRef<int64_t> shape = getShape(getTensors(op)[fineTensor]);
  for (auto [flat, group] : llvm::enumerate(groups)) {
    const auto *major =
        llvm::find_if(group, [&](int64_t dim) { return shape[dim] != 1; });
    if (major == group.end())
      continue;
    ArrayRef<int64_t> minors = shape.slice(*major + 1, group.back() - *major);
    if (ShapedType::isDynamicShape(minors))
      continue;
    int64_t granule = llvm::product_of(minors);
    if (granule != 1 && (granule == 0 || shape[*major] <= 0))
      continue;
    FactorDim &fine = rule.tensors[fineTensor][*major];
    join(rule, {&rule.tensors[flatTensor][flat], &fine},
         {.name = kExtent, .granule = granule});
    fine.groupSize = granule;
  }
  return rule;
}

/// For dimensions whose offsets and extents are `numbers`.
static void joinWindows(ShardingRule &rule, ArrayRef<FactorDim *> dims,
                        ArrayRef<int64_t> numbers) {
  if (ShapedType::isDynamicShape(numbers))
    return;
  int64_t period = 0;
  for (int64_t number : numbers)
    period = std::gcd(period, number);
  if (period > 1)
    join(rule, dims, {.name = kExtent, .period = period});
}

template <typename SliceOp>
static ShardingRule getSliceRule(SliceOp op, size_t part,
                                 ArrayRef<size_t> wholes) {
  ShardingRule rule = getReplicatedRule(op);
  Value whole = getTensors(op)[wholes.front()];
  FactorDim *next = rule.tensors[part].begin();
  for (auto [dim, extent] : llvm::enumerate(getShape(whole))) {
    auto dims = llvm::map_to_vector(
        wholes, [&, dim = dim](size_t at) { return &rule.tensors[at][dim]; });
    join(rule, dims, {kExtent, Factor::Whole});
    if (op.getDroppedDims()[dim])
      continue;
    dims.push_back(next++);
    int64_t offset = op.getStaticOffsets()[dim],
            size = op.getStaticSizes()[dim];
    if (op.getStaticStrides()[dim] != 1)
      continue;
    bool isAll = size == extent;
    if (Extents extents; op.isDynamicSize(dim))
      isAll =
          extents.get(op.getDynamicSize(dim)) == extents.getShape(whole)[dim];
    if (isAll && offset == 0)
      join(rule, dims);
    else if (size != 0)
      joinWindows(rule, dims, {offset, size, extent});
  }
  return rule;
}

/// For an op whose tensors have one rank.
static ShardingRule getAlignedRule(Operation *op,
                                   function_ref<bool(size_t)> isIndependent) {
  ShardingRule rule = getReplicatedRule(op);
  for (size_t dim : llvm::seq(rule.tensors.front().size()))
    if (isIndependent(dim))
      join(rule, getColumn(rule, dim));
  return rule;
}

static ShardingRule getRule(tensor::ConcatOp op) {
  ShardingRule rule =
      getAlignedRule(op, [&](size_t dim) { return dim != op.getDim(); });
  auto extents = llvm::map_to_vector(
      getTensors(op), [&](Value part) { return getShape(part)[op.getDim()]; });
  if (!llvm::is_contained(extents, 0))
    joinWindows(rule, getColumn(rule, op.getDim()), extents);
  return rule;
}

std::optional<ShardingRule> attn::findRule(Operation *op) {
  if (auto shardable = dyn_cast<ShardableOpInterface>(op))
    return shardable.getShardingRule();
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
      !llvm::all_of(getTensorOperands(op), [](Value tensor) {
        return isa<RankedTensorType>(tensor.getType());
      }))
    return std::nullopt;
  if (op->hasTrait<OpTrait::Elementwise>() ||
      isa<tensor::CastOp, HandOverOp>(op))
    return getAlignedRule(op, [](size_t) { return true; });
  return TypeSwitch<Operation *, std::optional<ShardingRule>>(op)
      .Case<linalg::LinalgOp, tensor::ConcatOp>(
          [](auto typed) { return getRule(typed); })
      .Case([&](linalg::SoftmaxOp softmax) {
        ShardingRule rule = getAlignedRule(op, [](size_t) { return true; });
        rule.factors[rule.tensors[0][softmax.getDimension()].factor].kind =
            Factor::Whole;
        return rule;
      })
      .Case([&](tensor::PadOp pad) -> std::optional<ShardingRule> {
        if (!pad.getConstantPaddingValue() || getTensors(op).size() != 2)
          return std::nullopt;
        return getAlignedRule(
            op, [&](size_t dim) { return !pad.getPaddedDims()[dim]; });
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return getReshapeRule(op, 0, expand.getReassociationIndices());
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        return getReshapeRule(op, 1, collapse.getReassociationIndices());
      })
      .Case([](tensor::ExtractSliceOp slice) {
        return getSliceRule(slice, 1, {0});
      })
      .Case([](tensor::InsertSliceOp slice) {
        return getSliceRule(slice, 0, {1, 2});
      })
      .Default(std::nullopt);
}

bool attn::isSourceless(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !isa<RankedTensorType>(tensor.getType()))
    return false;
  if (isa<arith::ConstantOp>(op))
    return getSplat(tensor) != nullptr;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isa<tensor::EmptyOp, tensor::SplatOp>(op);
  return op->getNumResults() == 1 && getTensorOperands(op).size() == 1 &&
         structured.getIndexingMapsArray().back().isIdentity() &&
         !structured.isInitTensor(structured.getDpsInitOperand(0));
}

bool attn::onlyPasses(Operation *op) {
  return isa<func::ReturnOp, scf::ForOp, scf::YieldOp>(op);
}
