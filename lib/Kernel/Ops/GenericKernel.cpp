//===- GenericKernel.cpp - A kernel for any one linalg.generic ------------===//
//
// One loop, the one that is contiguous in memory, runs across a CPU's vector or
// a GPU's neighbouring threads. If it is parallel, each lane has an element of
// the result and reduces alone. If it is a reduction, the lanes share one
// element and join their parts at the end.
//
//===----------------------------------------------------------------------===//

#include "GenericKernel.h"

#include "GenericBody.h"
#include "Kernel/Core/LongSum.h"
#include "Lanes.h"

using namespace mlir;
using namespace mlir::attn;

static Expr applyAffine(AffineExprKind kind, Expr a, Expr b) {
  if (kind == AffineExprKind::Add)
    return a + b;
  if (kind == AffineExprKind::Mul)
    return a * b;
  Value divisor = broadcastLike(b, a);
  if (kind == AffineExprKind::CeilDiv)
    return a.apply<arith::CeilDivSIOp>(divisor);
  Expr quotient = a.apply<arith::FloorDivSIOp>(divisor);
  return kind == AffineExprKind::Mod ? a - quotient * b : quotient;
}

/// Whether `getBounds` may be too wide, as for `i + 1 - 2 (i mod 2)`.
static bool repeatsLoop(AffineExpr expr) {
  llvm::SmallDenseSet<AffineExpr> seen;
  return expr
      .walk([&](AffineExpr part) {
        return isa<AffineDimExpr>(part) && !seen.insert(part).second
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Bounds of `expr` where each loop runs from 0 to below its extent.
static std::pair<Expr, Expr> getBounds(AffineExpr expr, ArrayRef<Expr> extents,
                                       Expr zero) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return {zero, extents[loop.getPosition()] - 1};
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return {zero.like(number.getValue()), zero.like(number.getValue())};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto [low, high] = getBounds(binary.getLHS(), extents, zero);
  auto [otherLow, otherHigh] = getBounds(binary.getRHS(), extents, zero);
  if (expr.getKind() == AffineExprKind::Add)
    return {low + otherLow, high + otherHigh};
  // The other operations have a constant on the right.
  Expr first = applyAffine(expr.getKind(), low, otherLow),
       last = applyAffine(expr.getKind(), high, otherLow);
  if (expr.getKind() != AffineExprKind::Mod)
    return {min(first, last), max(first, last)};
  Expr staysInPeriod = equal(last - first, high - low);
  return {select(staysInPeriod, first, zero),
          select(staysInPeriod, last, otherLow - 1)};
}

namespace {
class GenericKernel {
public:
  GenericKernel(KernelModule &kernels, linalg::GenericOp op);

  void emit();

private:
  void passOperands();
  /// Fails the call if an index such as `i + j` would leave its operand, or
  /// has the kernel check it where the host cannot tell.
  void checkIndices();
  /// How many vectors some loops have, given the extents of all.
  Expr countSteps(ArrayRef<unsigned> loops, ArrayRef<Expr> sizes,
                  Expr one) const;
  /// Sets the indices of `loops` to those of one of these steps.
  void moveTo(Expr step, ArrayRef<unsigned> loops);

  Expr evaluate(AffineExpr expr, bool inAllLanes);
  SmallVector<Expr> locate(OpOperand *operand, bool inAllLanes);
  /// Between the elements of neighbouring lanes, if it is the same for all.
  std::optional<Expr> getLaneStride(OpOperand *operand);
  Expr load(OpOperand *operand);
  void store(OpOperand *operand, Expr value);

  /// What the body yields, given what the results hold.
  SmallVector<Expr> compute(ArrayRef<Expr> before);
  void reduceInEachLane();
  void reduceAcrossLanes();

  linalg::GenericOp op;
  std::optional<unsigned> laneLoop;
  bool sharesReduction;
  ImplicitLocOpBuilder host;
  Launch launch;
  Workgroup &workgroup;
  ImplicitLocOpBuilder &builder;
  GenericBody body;
  int64_t lanes;
  SmallVector<unsigned> parallelLoops, reductionLoops;

  SmallVector<DeviceArray, 0> arrays;
  DenseMap<std::pair<OpOperand *, size_t>, Expr> extentsToCheck;
  /// By loop. An index is that of the first lane.
  SmallVector<Expr> hostExtents, extents, indices;
  /// Vectors, while the indices include that of `laneLoop`.
  std::optional<Expr> laneIndices, isInside;
};
} // namespace

GenericKernel::GenericKernel(KernelModule &kernels, linalg::GenericOp op)
    : op(op), laneLoop(findSharedReduction(op)), sharesReduction(laneLoop),
      host(op.getLoc(), op),
      launch(kernels, host,
             KernelShape::withoutProducts(sharesReduction ? KernelKind::Scan
                                                          : KernelKind::RowPass,
                                          host.getF32Type())),
      workgroup(launch.getWorkgroup()), builder(workgroup.getBuilder()),
      body(launch, op), lanes(workgroup.getLaneCount()),
      indices(op.getNumLoops()) {
  // An op that only asserts has no result.
  if (!sharesReduction && op.getNumDpsInits() != 0)
    laneLoop = findContiguousLoop(op, op.getDpsInitOperand(0));
  op.getParallelDims(parallelLoops);
  op.getReductionDims(reductionLoops);
  // Neighbouring threads then take neighbouring elements.
  auto &loops = sharesReduction ? reductionLoops : parallelLoops;
  if (auto *lane = llvm::find(loops, laneLoop); lane != loops.end())
    std::rotate(lane, lane + 1, loops.end());
}

void GenericKernel::passOperands() {
  for (OpOperand &operand : op->getOpOperands())
    arrays.push_back(passElements(
        launch, operand.get(),
        ATTN_RT_READ | (op.isDpsInit(&operand) ? ATTN_RT_WRITE : 0)));
  body.passScalars();
  SmallVector<std::pair<Value, int64_t>> dims;
  for (OpOperand &operand : op->getOpOperands())
    for (int64_t dim : llvm::seq(op.getRank(&operand)))
      dims.emplace_back(operand.get(), dim);
  for (AffineExpr source : op.getShapesToLoopsMap().getResults()) {
    auto [buffer, dim] = dims[cast<AffineDimExpr>(source).getPosition()];
    hostExtents.push_back(getSize(host, buffer, dim));
    extents.push_back(launch.passExtent(buffer, dim));
  }
}

void GenericKernel::checkIndices() {
  Expr zero = Expr::constant(host, host.getIndexType(), 0);
  Expr isEmpty = Expr::constant(host, host.getI1Type(), 0);
  for (Expr extent : hostExtents)
    isEmpty = isEmpty | equal(extent, 0);
  for (OpOperand &operand : op->getOpOperands()) {
    for (auto [dim, expr] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      // The partitioner has compared the extents of plain loops.
      if (isa<AffineDimExpr>(expr) ||
          (expr == 0 && op.getShape(&operand)[dim] > 0))
        continue;
      auto [low, high] = getBounds(expr, hostExtents, zero);
      if (repeatsLoop(expr)) {
        low = high = zero;
        extentsToCheck[{&operand, dim}] = launch.passExtent(operand.get(), dim);
      }
      Expr last = getSize(host, operand.get(), dim) - 1;
      for (Expr index : {low, high})
        CheckOp::create(host, "an index of an operand",
                        select(isEmpty, zero, index), zero,
                        select(isEmpty, zero, last));
    }
  }
}

Expr GenericKernel::countSteps(ArrayRef<unsigned> loops, ArrayRef<Expr> sizes,
                               Expr one) const {
  Expr count = one;
  for (unsigned loop : loops)
    count = count * divideUp(sizes[loop], loop == laneLoop ? lanes : 1);
  return count;
}

void GenericKernel::moveTo(Expr step, ArrayRef<unsigned> loops) {
  for (unsigned loop : llvm::reverse(loops)) {
    Expr count = max(countSteps(loop, extents, step.like(1)), 1);
    indices[loop] = loop == loops.front() ? step : step % count;
    step = step / count;
    if (loop != laneLoop || lanes == 1)
      continue;
    indices[loop] = indices[loop] * lanes;
    Expr offsets = getLaneNumbers(builder, lanes);
    laneIndices = indices[loop] + offsets;
    isInside = offsets < extents[loop] - indices[loop];
  }
}

Expr GenericKernel::evaluate(AffineExpr expr, bool inAllLanes) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return inAllLanes && laneIndices && loop.getPosition() == laneLoop
               ? *laneIndices
               : indices[loop.getPosition()];
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return Expr::constant(builder, builder.getI64Type(), number.getValue());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr a = evaluate(binary.getLHS(), inAllLanes),
       b = evaluate(binary.getRHS(), inAllLanes);
  return applyAffine(expr.getKind(), a, b);
}

SmallVector<Expr> GenericKernel::locate(OpOperand *operand, bool inAllLanes) {
  SmallVector<Expr> place;
  for (AffineExpr expr : op.getMatchingIndexingMap(operand).getResults()) {
    Expr index = evaluate(expr, inAllLanes);
    if (auto extent = extentsToCheck.find({operand, place.size()});
        extent != extentsToCheck.end()) {
      Expr inside = clampTo(index, extent->second - 1);
      body.failIf(equal(index, inside) ^ 1, isInside, op.getLoc(),
                  "an index of an operand is outside it");
      index = inside;
    }
    place.push_back(index);
  }
  return place;
}

std::optional<Expr> GenericKernel::getLaneStride(OpOperand *operand) {
  AffineMap map = op.getMatchingIndexingMap(operand);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  return arrays[operand->getOperandNumber()]
      .strides[*map.getResultPosition(builder.getAffineDimExpr(*laneLoop))];
}

Expr GenericKernel::load(OpOperand *operand) {
  const DeviceArray &array = arrays[operand->getOperandNumber()];
  Expr value;
  if (!isInside ||
      !op.getMatchingIndexingMap(operand).isFunctionOfDim(*laneLoop)) {
    value = array.at(locate(operand, /*inAllLanes=*/false)).load();
  } else if (std::optional<Expr> stride = getLaneStride(operand)) {
    value = loadStrided(array.at(locate(operand, /*inAllLanes=*/false)),
                        *stride, *isInside);
  } else {
    Expr offsets = array.getOffset(locate(operand, /*inAllLanes=*/true));
    value = array.start.read(broadcastLike(offsets, *isInside), isInside);
  }
  return array.decode(value.to(Inliner::convertType(array.start.element)));
}

void GenericKernel::store(OpOperand *operand, Expr value) {
  const DeviceArray &array = arrays[operand->getOperandNumber()];
  if (!isInside)
    return array.at(locate(operand, /*inAllLanes=*/false))
        .store(array.encode(value));
  value = array.encode(broadcastLike(value, *isInside));
  if (std::optional<Expr> stride = getLaneStride(operand))
    return storeStrided(array.at(locate(operand, /*inAllLanes=*/false)),
                        *stride, value, *isInside);
  array.write(locate(operand, /*inAllLanes=*/true), value, *isInside);
}

SmallVector<Expr> GenericKernel::compute(ArrayRef<Expr> before) {
  auto arguments = llvm::map_to_vector(
      op.getDpsInputOperands(), [&](OpOperand *input) { return load(input); });
  llvm::append_range(arguments, before);
  return body.compute(arguments, isInside, [&](unsigned loop) {
    return evaluate(builder.getAffineDimExpr(loop), /*inAllLanes=*/true);
  });
}

void GenericKernel::reduceInEachLane() {
  auto toLanes = [&](Expr value) {
    return isInside ? broadcastLike(value, *isInside) : value;
  };
  SmallVector<Expr> results;
  SmallVector<bool> areSums;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    areSums.push_back(!reductionLoops.empty() &&
                      onlyAddsTo(op, results.size()));
    results.push_back(toLanes(load(&init)));
  }
  Expr one = Expr::constant(builder, builder.getI64Type(), 1);
  loopWithSums(countSteps(reductionLoops, extents, one), results, areSums,
               [&](Expr step) {
                 moveTo(step, reductionLoops);
                 results = llvm::map_to_vector(compute(results), toLanes);
               });
  for (auto [init, result] : llvm::zip_equal(op.getDpsInitsMutable(), results))
    store(&init, result);
}

void GenericKernel::reduceAcrossLanes() {
  SmallVector<Expr> part{body.getNeutral(lanes)};
  Expr first = workgroup.getThreadIndex().to(builder.getI64Type());
  Expr steps = countSteps(reductionLoops, extents, first.like(1));
  int64_t threads = workgroup.getThreadCount();
  loopWithSums(divideUp(max(steps - first, 0), threads), part, isSum(op),
               [&](Expr turn) {
                 moveTo(first + turn * threads, reductionLoops);
                 Expr next = compute(part).front();
                 part = {isInside ? select(*isInside, next, part.front())
                                  : next};
               });
  laneIndices = isInside = std::nullopt;

  Expr total = workgroup.foldAllThreads(
      body.combineLanes(part.front()),
      [&](Expr a, Expr b) { return body.combine(a, b); });
  OpOperand *init = op.getDpsInitOperand(0);
  when(equal(workgroup.getThreadIndex(), 0),
       [&] { store(init, body.combine(load(init), total)); });
}

void GenericKernel::emit() {
  passOperands();
  checkIndices();
  // Enough to repay the start of a block.
  int64_t threads = workgroup.getThreadCount();
  int64_t perBlock = !reductionLoops.empty()
                         ? (threads == 1      ? 8
                            : sharesReduction ? 1
                                              : threads)
                         : (threads == 1 ? 1024 : 4 * threads);
  Expr one = Expr::constant(host, host.getIndexType(), 1);
  Expr steps = countSteps(parallelLoops, hostExtents, one);
  Expr end = launch.passScalar(steps);
  launch.coverRows(one, divideUp(steps, perBlock), one,
                   Launch::Order::FirstRowsFirst);
  Expr first = launch.getRowBlock().head * perBlock;
  end = min(end, first + perBlock);
  if (sharesReduction)
    loop(first, end, [&](Expr step) {
      moveTo(step, parallelLoops);
      reduceAcrossLanes();
    });
  else
    workgroup.shareLoop(first, end, {}, [&](Expr step) {
      moveTo(step, parallelLoops);
      reduceInEachLane();
    });
  launch.finish(reductionLoops.empty() ? "elementwise" : "reduction");
}

void attn::emitKernels(KernelModule &kernels, linalg::GenericOp op) {
  GenericKernel(kernels, op).emit();
}
