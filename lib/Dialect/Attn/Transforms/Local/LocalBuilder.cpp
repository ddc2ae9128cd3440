//===- LocalBuilder.cpp - Local shapes and positions ----------------------===//

#include "LocalBuilder.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

void attn::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op))
      op.erase();
    else if (isa<scf::ForOp>(op) || op.hasAttr(AttnDialect::kStages))
      for (Region &region : op.getRegions())
        eraseDeadOps(region.front());
  }
}

LocalBuilder::LocalBuilder(const Mesh &mesh, Location loc, Block *body)
    : ImplicitLocOpBuilder(loc, loc.getContext()), mesh(mesh) {
  setInsertionPointToEnd(body);
  ownRank = RankOp::create(*this);
}

static int64_t getLocalExtent(const Mesh &mesh, Placement placement,
                              int64_t extent) {
  if (ShapedType::isDynamic(extent) || placement.compute ||
      (placement.overlaps() && placement.split.isBalanced()))
    return ShapedType::kDynamic;
  auto counts = llvm::map_to_vector(
      getParts(mesh, placement.split, extent * placement.groupSize),
      [&](IndexSet<int64_t> part) {
        return !placement.overlaps()
                   ? part.count
                   : part.getGroups(placement.groupSize).count;
      });
  return llvm::all_equal(counts) ? counts.front() : ShapedType::kDynamic;
}

RankedTensorType LocalBuilder::getLocalType(const Mesh &mesh,
                                            RankedTensorType whole,
                                            ArrayRef<Placement> placements) {
  SmallVector<int64_t> shape;
  for (auto [placement, extent] : llvm::zip_equal(placements, whole.getShape()))
    shape.push_back(getLocalExtent(mesh, placement, extent));
  return whole.clone(shape);
}

Value LocalBuilder::getConstant(int64_t value) {
  Value &constant = constants[value];
  if (!constant) {
    // At the top, where it dominates the uses inside and outside of regions.
    InsertionGuard guard(*this);
    setInsertionPoint(ownRank.getDefiningOp());
    constant = arith::ConstantIndexOp::create(*this, value);
  }
  return constant;
}

Value LocalBuilder::createPositions(Placement placement, Value extent,
                                    Value rank) {
  if (placement.compute)
    return (*placement.compute)(rank);
  if (placement.isWhole())
    return RangeOp::create(*this, extent);
  if (!placement.overlaps()) {
    if (mesh.hasMicroAxis(placement.split.getAxes()))
      rank = Expr(*this, rank) +
             Expr(*this, MicroBatchOp::create(*this)) * mesh.countRanks();
    return PartOp::create(*this, mesh.getSymbol(), placement.split, extent,
                          rank);
  }
  Value memberCount =
      getConstant(*getConstantIntValue(extent) * placement.groupSize);
  Value members = createPositions({placement.split}, memberCount, rank);
  return GroupsOp::create(*this, members, placement.groupSize);
}

Value LocalBuilder::getPositions(Placement placement, Value extent) {
  // Nothing tells a function from a later one at the same address.
  if (placement.compute)
    return createPositions(placement, extent, ownRank);
  Value &positions =
      ownPositions[{placement.split, placement.groupSize, extent}];
  if (!positions)
    positions = createPositions(placement, extent, ownRank);
  return positions;
}

SmallVector<Value, 4> LocalBuilder::getPositions(const Shard &shard) {
  SmallVector<Value, 4> positions;
  for (auto [placement, extent] :
       llvm::zip_equal(shard.placements, shard.extents))
    positions.push_back(getPositions(placement, extent));
  return positions;
}

Shard LocalBuilder::createEmpty(Shard layout) {
  RankedTensorType type =
      getLocalType(mesh, layout.wholeType, layout.placements);
  SmallVector<Value> sizes;
  for (auto [dim, placement, extent] :
       llvm::enumerate(layout.placements, layout.extents)) {
    if (!type.isDynamicDim(dim))
      continue;
    sizes.push_back(
        placement.isWhole()
            ? extent
            : CountOp::create(*this, getPositions(placement, extent)));
  }
  return {tensor::EmptyOp::create(*this, type, sizes), layout.wholeType,
          std::move(layout.extents), std::move(layout.placements)};
}

SmallVector<OpFoldResult>
LocalBuilder::getScalars(ArrayRef<OpFoldResult> wholes) const {
  return llvm::map_to_vector(wholes, [&](OpFoldResult number) {
    auto value = dyn_cast<Value>(number);
    return value ? getScalar(value) : number;
  });
}

Value LocalBuilder::getSize(OpFoldResult whole) {
  std::optional<int64_t> known = getConstantIntValue(whole);
  Value size = known ? getConstant(*known) : getScalar(cast<Value>(whole));
  if (known ? *known < 0 : !cast<Value>(whole).getDefiningOp<tensor::DimOp>())
    CheckOp::create(*this, "a size", size, getConstant(0),
                    getConstant(kMaxExtent));
  return size;
}

Operation *LocalBuilder::cloneLocal(Operation *op, ValueRange tensors,
                                    TypeRange results) {
  auto next = tensors.begin();
  auto toLocal = [&](Value whole) {
    return isa<TensorType>(whole.getType()) ? *next++ : getScalar(whole);
  };
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), toLocal);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  IRMapping mapping;
  for (Value whole : captured)
    mapping.map(whole, toLocal(whole));

  Operation *local = clone(*op, mapping);
  local->setOperands(operands);
  for (auto [result, type] : llvm::zip_equal(local->getResults(), results))
    result.setType(type);
  local->walk([](Operation *inner) {
    inner->removeDiscardableAttr(AttnDialect::kShardings);
  });
  return local;
}

void LocalBuilder::useGlobalIndices(Operation *op, ArrayRef<Value> sets,
                                    function_ref<bool(OpOperand &)> isLocal) {
  OpBuilder::InsertionGuard guard(*this);
  op->walk([&](linalg::IndexOp index) {
    if (index->getParentOp() != op || !sets[index.getDim()])
      return;
    setInsertionPointAfter(index);
    auto position = PositionOp::create(*this, sets[index.getDim()], index);
    index.getResult().replaceUsesWithIf(position, [&](OpOperand &use) {
      return use.getOwner() != position && !isLocal(use);
    });
    if (position.use_empty())
      position.erase();
  });
}

Value LocalBuilder::createSourceless(Value tensor, const Shard &layout) {
  Operation *op = tensor.getDefiningOp();
  if (isa<tensor::EmptyOp>(op))
    return layout.value;
  if (!isa<linalg::LinalgOp>(op)) {
    Value number = isa<tensor::SplatOp>(op)
                       ? getScalar(op->getOperand(0))
                       : arith::ConstantOp::create(*this, getSplat(tensor));
    return linalg::FillOp::create(*this, number, layout.value).getResult(0);
  }
  SmallVector<Value, 4> sets = getPositions(layout);
  for (auto [set, placement] : llvm::zip_equal(sets, layout.placements))
    set = placement.isWhole() ? nullptr : set;
  Operation *local = cloneLocal(op, layout.value, layout.value.getType());
  useGlobalIndices(local, sets, [](OpOperand &) { return false; });
  return local->getResult(0);
}
