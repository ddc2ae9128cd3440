//===- Nest.cpp - Ops that share their loops ------------------------------===//

#include "Nest.h"

#include "Lanes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::attn;

SmallVector<Value> attn::getTables(Operation *op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::filter_to_vector(
      captured, [](Value value) { return isa<MemRefType>(value.getType()); });
}

/// Whether each index is 0, a loop, or a loop modulo a period. Only for a loop
/// is the extent of the operand checked already, so the others must fit.
static bool hasPlainIndices(linalg::GenericOp op, OpOperand *operand) {
  llvm::SmallDenseSet<AffineExpr> loops;
  for (auto [index, extent] :
       llvm::zip_equal(op.getMatchingIndexingMap(operand).getResults(),
                       op.getShape(operand))) {
    if (index == 0 && extent > 0)
      continue;
    AffineExpr loop = index;
    if (index.getKind() == AffineExprKind::Mod) {
      auto remainder = cast<AffineBinaryOpExpr>(index);
      auto period = dyn_cast<AffineConstantExpr>(remainder.getRHS());
      if (!period || period.getValue() <= 0 || period.getValue() > extent ||
          period.getValue() % Nest::kPeriodStep != 0)
        return false;
      loop = remainder.getLHS();
    }
    if (!isa<AffineDimExpr>(loop) || !loops.insert(loop).second)
      return false;
  }
  return true;
}

/// The loops of more than one step, with the contiguous one last.
static std::optional<SmallVector<unsigned>> orderLoops(linalg::GenericOp op) {
  if (op.getNumDpsInits() == 0 ||
      !llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
        return hasPlainIndices(op, &operand);
      }))
    return std::nullopt;
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  OpOperand *init = op.getDpsInitOperand(0);
  std::optional<unsigned> last = op.isAllParallelLoops()
                                     ? findContiguousLoop(op, init)
                                     : findSharedReduction(op);
  SmallVector<unsigned> loops;
  for (AffineExpr index : op.getMatchingIndexingMap(init).getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && loop.getPosition() != last && extents[loop.getPosition()] != 1)
      loops.push_back(loop.getPosition());
  if (last && extents[*last] != 1)
    loops.push_back(*last);
  else if (!op.isAllParallelLoops())
    return std::nullopt;
  if (loops.size() + llvm::count(extents, 1) != extents.size())
    return std::nullopt;
  return loops;
}

/// Stands for an extent: a number, a value, or else a dimension of a buffer.
using ExtentKey = std::pair<Value, int64_t>;

static ExtentKey getKey(Value buffer, int64_t dim) {
  auto type = cast<MemRefType>(buffer.getType());
  if (!type.isDynamicDim(dim))
    return {nullptr, type.getDimSize(dim)};
  if (auto view = buffer.getDefiningOp<rt::PermuteOp>())
    return getKey(view.getSource(), view.getOrder()[dim]);
  if (auto view = buffer.getDefiningOp<memref::ReinterpretCastOp>();
      view && view.isDynamicSize(dim))
    return {view.getDynamicSize(dim), -1};
  if (auto allocation = buffer.getDefiningOp<memref::AllocOp>())
    return {allocation.getDynamicSizes()[type.getDynamicDimIndex(dim)], -1};
  return {buffer, dim};
}

/// Chooses where the extents come from. Fails unless all steps are known to
/// agree on them, as the operands along one loop of an op do.
static LogicalResult findExtents(Nest &nest) {
  llvm::EquivalenceClasses<ExtentKey> equal;
  SmallVector<std::pair<unsigned, ExtentKey>> uses;
  for (Nest::Step &step : nest.steps) {
    for (auto [own, shared] : llvm::enumerate(step.loops)) {
      auto loop = dyn_cast<AffineDimExpr>(shared);
      if (!loop)
        continue;
      SmallVector<std::pair<Value, unsigned>> dims;
      for (OpOperand &operand : step.op->getOpOperands())
        if (auto dim =
                step.op.getMatchingIndexingMap(&operand).getResultPosition(
                    getAffineDimExpr(own, shared.getContext())))
          dims.emplace_back(operand.get(), *dim);
      Nest::Extent &extent = nest.extents[loop.getPosition()];
      ExtentKey first = getKey(dims.front().first, dims.front().second);
      for (auto [buffer, dim] : dims) {
        equal.unionSets(first, getKey(buffer, dim));
        if (!extent.buffer || ShapedType::isDynamic(extent.getSize()))
          extent = {buffer, dim};
      }
      uses.emplace_back(loop.getPosition(), first);
    }
  }
  return success(llvm::all_of(uses, [&](auto use) {
    const Nest::Extent &extent = nest.extents[use.first];
    return equal.isEquivalent(use.second, getKey(extent.buffer, extent.dim));
  }));
}

/// Gives the loops in `order` those of the nest. A loop along what an earlier
/// step wrote follows that step, so that a transpose does not end the nest.
static void matchLoops(const Nest &nest, Nest::Step &step,
                       ArrayRef<unsigned> order) {
  MLIRContext *context = step.op.getContext();
  step.loops.assign(step.op.getNumLoops(), getAffineConstantExpr(0, context));
  auto match = [&](unsigned own, AffineExpr shared) {
    if (step.loops[own] == 0 && llvm::is_contained(order, own) &&
        isa<AffineDimExpr>(shared) && !llvm::is_contained(step.loops, shared))
      step.loops[own] = shared;
  };
  AffineExpr columns = getAffineDimExpr(nest.getColumnLoop(), context);
  if (step.kind != Nest::Step::Row && !order.empty())
    match(order.back(), columns);
  for (OpOperand &operand : step.op->getOpOperands())
    for (const Nest::Place &place : nest.places)
      if (place.lastWrite && place.buffer == operand.get())
        for (auto [own, shared] : llvm::zip_equal(
                 step.op.getMatchingIndexingMap(&operand).getResults(),
                 place.map.getResults()))
          if (auto loop = dyn_cast<AffineDimExpr>(own);
              loop && shared != columns)
            match(loop.getPosition(), shared);
  for (unsigned own : order)
    for (unsigned shared : llvm::seq(nest.getColumnLoop()))
      match(own, getAffineDimExpr(shared, context));
}

/// Notes where the operands of the last step come from and go to.
static void connectLastStep(Nest &nest) {
  Nest::Step &step = nest.steps.back();
  linalg::GenericOp op = step.op;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand).replaceDimsAndSymbols(
        step.loops, {}, nest.extents.size(), /*numResultSyms=*/0);
    auto *place = llvm::find_if(nest.places, [&](const Nest::Place &each) {
      return each.buffer == operand.get() && each.map == map;
    });
    if (place == nest.places.end())
      place = &nest.places.emplace_back(Nest::Place{operand.get(), map});
    nest.placeOf[&operand] = place - nest.places.begin();
    if (!op.payloadUsesValueFromOperand(&operand))
      continue;
    if (!place->lastWrite) {
      place->isLoaded = true;
      continue;
    }
    auto *writer = llvm::find_if(nest.steps, [&](const Nest::Step &each) {
      return each.op == place->lastWrite->getOwner();
    });
    nest.producers[&operand] = {writer - nest.steps.begin(),
                                place->lastWrite->getOperandNumber() -
                                    writer->op.getNumDpsInputs()};
    step.level = std::max(
        step.level, writer->level + (writer->kind == Nest::Step::Reduction));
  }
  for (OpOperand &init : op.getDpsInitsMutable())
    nest.places[nest.placeOf.at(&init)].lastWrite = &init;
}

/// Whether one thread could write what another one reads or writes.
static bool hasRace(const Nest &nest) {
  SmallVector<Value> tables;
  for (const Nest::Step &step : nest.steps)
    llvm::append_range(tables, getTables(step.op));
  for (const Nest::Place &place : nest.places) {
    if (!place.lastWrite)
      continue;
    // All threads of a row would load it, and one would store it.
    if (nest.hasReductions && place.isLoaded && !nest.findColumnDim(place))
      return true;
    // Bufferization has seen to the operands of a single op.
    if (nest.steps.size() == 1)
      continue;
    auto overlaps = [&](Value other) {
      return rt::mayOverlap(place.buffer, other);
    };
    if (llvm::any_of(tables, overlaps) ||
        llvm::any_of(nest.places, [&](const Nest::Place &other) {
          return &other != &place && overlaps(other.buffer);
        }))
      return true;
  }
  return false;
}

/// Such a call costs more than a trip through memory.
static bool callsLibrary(Operation &op) {
  using namespace math;
  return isa<arith::RemFOp>(op) ||
         (isa<MathDialect>(op.getDialect()) &&
          !isa<AbsFOp, ExpOp, Exp2Op, FmaOp, RsqrtOp, SqrtOp, TanhOp>(op));
}

/// Whether steps on elements gain from joining reductions. They may then be
/// computed again for each level, and only by the threads of their row.
static bool isWorthJoining(const Nest &nest) {
  constexpr int64_t kLongRow = 16384;
  int64_t columns = nest.getColumnCount();
  bool leavesDeviceIdle =
      nest.hasFewRows() &&
      (ShapedType::isDynamic(columns) || columns > kLongRow);
  bool followsCall = false;
  for (Nest::Step step : nest.steps) {
    if (step.kind == Nest::Step::Reduction && followsCall)
      return false;
    if (step.kind != Nest::Step::Element)
      continue;
    if (leavesDeviceIdle)
      return false;
    followsCall |= llvm::any_of(*step.op.getBlock(), callsLibrary);
  }
  return true;
}

std::optional<Nest> Nest::of(ArrayRef<linalg::GenericOp> ops) {
  Nest nest;
  SmallVector<SmallVector<unsigned>> orders;
  size_t rank = 0;
  for (linalg::GenericOp op : ops) {
    std::optional<SmallVector<unsigned>> order = orderLoops(op);
    if (!order)
      return std::nullopt;
    rank = std::max(rank, order->size());
    orders.push_back(*order);
    nest.hasReductions |= !op.isAllParallelLoops();
  }
  nest.extents.resize(std::max<size_t>(rank, 1));

  for (auto [given, order] : llvm::zip_equal(ops, orders)) {
    linalg::GenericOp op = given;
    Step step{op, op.isAllParallelLoops() ? Step::Element : Step::Reduction};
    if (step.kind == Step::Element && nest.hasReductions &&
        order.size() + 1 == rank)
      step.kind = Step::Row;
    else if (order.size() != rank)
      return std::nullopt;
    matchLoops(nest, step, order);
    nest.steps.push_back(step);
    connectLastStep(nest);
  }
  if (failed(findExtents(nest)) || hasRace(nest) ||
      (nest.hasReductions && !isWorthJoining(nest)))
    return std::nullopt;
  return nest;
}

bool Nest::hasFewRows() const {
  constexpr uint64_t kFew = 64;
  return countAtMost(ArrayRef(extents).drop_back()) < kFew;
}

uint64_t Nest::countAtMost(ArrayRef<Extent> extents) {
  uint64_t count = 1;
  for (const Extent &extent : extents)
    count = ShapedType::isDynamic(extent.getSize())
                ? UINT64_MAX
                : llvm::SaturatingMultiply<uint64_t>(
                      count, std::max<int64_t>(extent.getSize(), 1));
  return count;
}

std::optional<unsigned> Nest::findColumnDim(const Place &place) const {
  for (auto [dim, index] : llvm::enumerate(place.map.getResults()))
    if (index.isFunctionOfDim(getColumnLoop()))
      return dim;
  return std::nullopt;
}

bool Nest::isTemporary(const Place &place) const {
  return place.lastWrite && !place.isLoaded &&
         place.buffer.getDefiningOp<memref::AllocOp>() &&
         llvm::all_of(place.buffer.getUses(), [&](OpOperand &use) {
           auto found = placeOf.find(&use);
           return found == placeOf.end()
                      ? isa<memref::DeallocOp>(use.getOwner())
                      : &places[found->second] == &place;
         });
}
