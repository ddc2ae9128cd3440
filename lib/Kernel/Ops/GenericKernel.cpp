//===- GenericKernel.cpp - The kernels of the ops around attention --------===//
//
// One loop, the one that is contiguous in memory, runs across a CPU's vector or
// a GPU's neighbouring threads. If it is parallel, each lane has an element of
// the result and reduces alone. If it is a reduction, the lanes share one
// element and join their parts at the end.
//
//===----------------------------------------------------------------------===//

#include "GenericKernel.h"

#include "Kernel/Core/Inliner.h"
#include "Kernel/Core/Launch.h"
#include "Kernel/Core/LongSum.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// The loop along an operand's contiguous dimension, as far as is known.
static std::optional<unsigned> findContiguousLoop(linalg::GenericOp op,
                                                  OpOperand *operand) {
  auto type = cast<MemRefType>(operand->get().getType());
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  std::optional<unsigned> found;
  for (auto [result, extent, stride] :
       llvm::zip_equal(op.getMatchingIndexingMap(operand).getResults(),
                       type.getShape(), strides)) {
    auto loop = dyn_cast<AffineDimExpr>(result);
    if (!loop || extent == 1)
      continue;
    found = loop.getPosition();
    if (stride == 1)
      break;
  }
  return found;
}

/// A reduction that the lanes can share, if it is the contiguous loop of an
/// input.
static std::optional<unsigned> findSharedReduction(linalg::GenericOp op) {
  std::optional<Fold> fold = Fold::of(op);
  // A warp shuffles no other integers.
  if (!fold || !(isa<FloatType>(fold->term->get().getType()) ||
                 fold->term->get().getType().isInteger(32)))
    return std::nullopt;
  for (OpOperand *input : op.getDpsInputOperands())
    if (auto loop = findContiguousLoop(op, input);
        loop &&
        op.getIteratorTypesArray()[*loop] == utils::IteratorType::reduction)
      return loop;
  return std::nullopt;
}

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
  /// Lanes beyond the end of their loop fail nothing.
  void failIf(Expr isViolated, Location loc, const Twine &message) {
    launch.failIf(isInside ? isViolated & *isInside : isViolated, loc, message);
  }
  /// How many vectors some loops have, given the extents of all.
  Expr countSteps(ArrayRef<unsigned> loops, ArrayRef<Expr> sizes,
                  Expr one) const;
  /// Sets the indices of `loops` to those of one of these steps.
  void moveTo(Expr step, ArrayRef<unsigned> loops);

  Expr evaluate(AffineExpr expr, bool inAllLanes);
  SmallVector<Expr> locate(OpOperand *operand, bool inAllLanes);
  /// Emits `consecutive` where the lanes' elements are, and `scattered` where
  /// they are not.
  void access(OpOperand *operand, const Carried &carried,
              function_ref<void(Pointer)> consecutive,
              function_ref<void(ArrayRef<Expr>)> scattered);
  Expr load(OpOperand *operand);
  void store(OpOperand *operand, Expr value);

  Expr combine(Expr a, Expr b) const;
  /// What the body yields, given what the results hold.
  SmallVector<Expr> compute(ArrayRef<Expr> before);
  void reduceInEachLane();
  void reduceAcrossLanes();

  linalg::GenericOp op;
  std::optional<Fold> fold;
  std::optional<unsigned> laneLoop;
  bool sharesReduction;
  ImplicitLocOpBuilder host;
  Launch launch;
  Workgroup &workgroup;
  ImplicitLocOpBuilder &builder;
  int64_t lanes;
  SmallVector<unsigned> parallelLoops, reductionLoops;

  SmallVector<DeviceArray, 0> arrays;
  DenseMap<Value, Capture> tables;
  DenseMap<Value, Expr> values;
  DenseMap<std::pair<OpOperand *, size_t>, Expr> extentsToCheck;
  /// By loop. An index is that of the first lane.
  SmallVector<Expr> hostExtents, extents, indices;
  /// Vectors, while the indices include that of `laneLoop`.
  std::optional<Expr> laneIndices, isInside;
};
} // namespace

GenericKernel::GenericKernel(KernelModule &kernels, linalg::GenericOp op)
    : op(op), fold(Fold::of(op)), laneLoop(findSharedReduction(op)),
      sharesReduction(laneLoop), host(op.getLoc(), op),
      launch(kernels, host,
             KernelShape::withoutProducts(sharesReduction ? KernelKind::Scan
                                                          : KernelKind::RowPass,
                                          host.getF32Type())),
      workgroup(launch.getWorkgroup()), builder(workgroup.getBuilder()),
      lanes(workgroup.getLaneCount()), indices(op.getNumLoops()) {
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
  auto pass = [&](Value buffer, int64_t access) {
    DeviceArray array = launch.passView(buffer, access);
    if (array.start.element.isIndex())
      array.start = array.start.as(builder.getI64Type());
    return array;
  };
  for (OpOperand &operand : op->getOpOperands())
    arrays.push_back(
        pass(operand.get(),
             ATTN_RT_READ | (op.isDpsInit(&operand) ? ATTN_RT_WRITE : 0)));
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  for (Value value : captured)
    if (isa<MemRefType>(value.getType()))
      tables[value].array = pass(value, ATTN_RT_READ);

  for (Value value : captured) {
    Type type = value.getType(), inKernel = Inliner::convertType(type);
    if (auto buffer = dyn_cast<MemRefType>(type)) {
      for (int64_t dim : llvm::seq(buffer.getRank()))
        tables[value].extents.push_back(launch.passExtent(value, dim));
    } else if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      values[value] = Inliner(workgroup, {}).inlineOp(constant, {}).front();
    } else {
      Type bits = builder.getIntegerType(inKernel.getIntOrFloatBitWidth());
      Expr word =
          Expr(host, value).to(inKernel).bitcast(bits).to(host.getIndexType());
      values[value] = launch.passScalar(word).to(bits).bitcast(inKernel);
    }
  }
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
    Expr offsets(builder, arith::ConstantOp::create(
                              builder, builder.getI64VectorAttr(
                                           llvm::to_vector(llvm::seq(lanes)))));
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
      failIf(equal(index, inside) ^ 1, op.getLoc(),
             "an index of an operand is outside it");
      index = inside;
    }
    place.push_back(index);
  }
  return place;
}

void GenericKernel::access(OpOperand *operand, const Carried &carried,
                           function_ref<void(Pointer)> consecutive,
                           function_ref<void(ArrayRef<Expr>)> scattered) {
  const DeviceArray &array = arrays[operand->getOperandNumber()];
  AffineMap map = op.getMatchingIndexingMap(operand);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return scattered(locate(operand, /*inAllLanes=*/true));
  Expr stride =
      array
          .strides[*map.getResultPosition(builder.getAffineDimExpr(*laneLoop))];
  branch(
      equal(stride, 1), carried,
      [&] { consecutive(array.at(locate(operand, /*inAllLanes=*/false))); },
      [&] { scattered(locate(operand, /*inAllLanes=*/true)); });
}

Expr GenericKernel::load(OpOperand *operand) {
  const DeviceArray &array = arrays[operand->getOperandNumber()];
  SmallVector<Expr> value;
  if (!isInside ||
      !op.getMatchingIndexingMap(operand).isFunctionOfDim(*laneLoop)) {
    value = {array.at(locate(operand, /*inAllLanes=*/false)).load()};
  } else {
    // As f32, because x86 would call a library to merge paths in 16 bits.
    Type type = Inliner::convertType(array.start.element);
    value = {broadcastLike(Expr::constant(builder, type, 0), *isInside)};
    access(
        operand, {&value},
        [&](Pointer first) { value = {first.loadLanes(*isInside).to(type)}; },
        [&](ArrayRef<Expr> at) {
          value = {
              array.start
                  .read(broadcastLike(array.getOffset(at), *isInside), isInside)
                  .to(type)};
        });
  }
  return array.decode(
      value.front().to(Inliner::convertType(array.start.element)));
}

void GenericKernel::store(OpOperand *operand, Expr value) {
  const DeviceArray &array = arrays[operand->getOperandNumber()];
  if (!isInside)
    return array.at(locate(operand, /*inAllLanes=*/false))
        .store(array.encode(value));
  value = array.encode(broadcastLike(value, *isInside));
  access(
      operand, {}, [&](Pointer first) { first.storeLanes(value, *isInside); },
      [&](ArrayRef<Expr> at) { array.write(at, value, *isInside); });
}

/// Unlike the body, it does not round a 16-bit sum after each term.
Expr GenericKernel::combine(Expr a, Expr b) const {
  Value left = broadcastLike(a, b), right = broadcastLike(b, a);
  return {builder, builder
                       .create(builder.getLoc(),
                               fold->combiner->getName().getIdentifier(),
                               {left, right}, left.getType())
                       ->getResult(0)};
}

SmallVector<Expr> GenericKernel::compute(ArrayRef<Expr> before) {
  for (OpOperand *input : op.getDpsInputOperands())
    values[op.getMatchingBlockArgument(input)] = load(input);
  for (auto [argument, value] :
       llvm::zip_equal(op.getRegionOutputArgs(), before))
    values[argument] = value;
  auto get = [&](ValueRange operands) {
    return llvm::map_to_vector(operands,
                               [&](Value value) { return values.at(value); });
  };
  for (Operation &inner : op.getBlock()->without_terminator()) {
    SmallVector<Expr> results;
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      results = {evaluate(builder.getAffineDimExpr(index.getDim()),
                          /*inAllLanes=*/true)};
    else if (auto read = dyn_cast<memref::LoadOp>(inner))
      results = {tables.at(read.getMemRef())
                     .read(get(read.getIndices()))
                     .to(Inliner::convertType(read.getType()))};
    else if (auto assertion = dyn_cast<cf::AssertOp>(inner))
      failIf(values.at(assertion.getArg()) ^ 1, inner.getLoc(),
             "assertion failed: " + assertion.getMsg());
    else if (fold && &inner == fold->combiner)
      results = {combine(before.front(), values.at(fold->term->get()))};
    else
      results =
          Inliner(workgroup, {}).inlineOp(&inner, get(inner.getOperands()));
    for (auto [result, value] : llvm::zip_equal(inner.getResults(), results))
      values[result] = value;
  }
  return get(op.getBlock()->getTerminator()->getOperands());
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
  Expr neutral(builder,
               arith::ConstantOp::create(
                   builder, *arith::getNeutralElement(fold->combiner)));
  neutral = neutral.to(Inliner::convertType(neutral.getType()));
  SmallVector<Expr> part{lanes == 1 ? neutral : broadcast(neutral, lanes)};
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

  Expr total = lanes == 1 ? part.front() : part.front().getLane(0);
  for (int64_t lane : llvm::seq<int64_t>(1, lanes))
    total = combine(total, part.front().getLane(lane));
  total = workgroup.foldAllThreads(
      total, [&](Expr a, Expr b) { return combine(a, b); });
  OpOperand *init = op.getDpsInitOperand(0);
  when(equal(workgroup.getThreadIndex(), 0),
       [&] { store(init, combine(load(init), total)); });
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
