//===- ElementMoves.cpp - Kernels that pick and place single elements -----===//

#include "Moves.h"

#include "Kernel/Core/Launch.h"
#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;

/// A workgroup has a block of rows and this many columns.
constexpr int64_t kColumnsPerBlock = 128;

/// Visits the elements of `covered`, with an index for each of its dimensions.
static void forEachElement(Launch &launch, Value covered,
                           function_ref<void(ArrayRef<Expr>)> visit) {
  ImplicitLocOpBuilder &host = launch.getHost();
  int64_t rank = cast<MemRefType>(covered.getType()).getRank();
  SmallVector<Expr> sizes(kPairDimCount - rank,
                          Expr::constant(host, host.getIndexType(), 1));
  for (int64_t dim : llvm::seq(rank))
    sizes.push_back(getSize(host, covered, dim));
  Expr columns = launch.passScalar(sizes[kPairKey]);
  launch.coverRows(sizes[kPairBatch],
                   sizes[kPairHead] *
                       divideUp(sizes[kPairKey], kColumnsPerBlock),
                   sizes[kPairQuery], Launch::Order::FirstRowsFirst);

  RowBlock block = launch.getRowBlock();
  Expr pieces = divideUp(columns, kColumnsPerBlock);
  Expr head = block.head / pieces,
       first = block.head % pieces * kColumnsPerBlock;
  // Columns are more often looked up than rows, so their loop is the outer one.
  launch.getWorkgroup().shareLoop(
      first, min(first + kColumnsPerBlock, columns), {}, [&](Expr column) {
        loop(block.first, block.first + block.count.to(first.getType()),
             [&](Expr row) {
               visit(
                   ArrayRef({block.batch, head, row, column}).take_back(rank));
             });
      });
}

static Launch createLaunch(KernelModule &kernels, ImplicitLocOpBuilder &host) {
  return {kernels, host,
          KernelShape::withoutProducts(KernelKind::RowPass, host.getF32Type())};
}

template <typename ElementsOp>
static void emitElementMove(KernelModule &kernels, ElementsOp op,
                            StringRef name) {
  constexpr bool kPicks = std::is_same_v<ElementsOp, PickOp>;
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Launch launch = createLaunch(kernels, host);
  DeviceArray source = launch.passArray(op.getSource(), ATTN_RT_READ);
  DeviceArray destination = launch.passArray(
      op.getDestination(), ATTN_RT_WRITE | (kPicks ? 0 : ATTN_RT_READ));
  SmallVector<std::function<Expr(Expr)>> lookups;
  for (auto [subset, set] : llvm::zip_equal(op.getSubsets(), op.getSets()))
    lookups.push_back(launch.passLookup(subset, set));

  forEachElement(launch, kPicks ? op.getDestination() : op.getSource(),
                 [&](ArrayRef<Expr> packed) {
                   SmallVector<Expr> spread(packed);
                   for (auto [dim, lookup] :
                        llvm::zip_equal(op.getDims(), lookups))
                     spread[dim] = lookup(packed[dim]);
                   Expr value = source.at(kPicks ? spread : packed).load();
                   Pointer to = destination.at(kPicks ? packed : spread);
                   to.store(kPicks ? value.to(to.element) : to.load() + value);
                 });
  launch.finish(name);
}

void attn::emitKernels(KernelModule &kernels, PickOp op) {
  emitElementMove(kernels, op, "attention_pick");
}

void attn::emitKernels(KernelModule &kernels, PlaceOp op) {
  emitElementMove(kernels, op, "attention_place");
}

void attn::emitKernels(KernelModule &kernels, LocalUpdateCacheOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Launch launch = createLaunch(kernels, host);
  DeviceArray rows = launch.passView(op.getRows(), ATTN_RT_READ);
  DeviceArray starts = launch.passView(op.getStarts(), ATTN_RT_READ);
  DeviceArray cache =
      launch.passView(op.getCache(), ATTN_RT_READ | ATTN_RT_WRITE);
  Positions<Expr> held = launch.passSet(op.getPositions());
  Expr lastStart = launch.passScalar(
      op.getCapacity()
          ? Expr(host, op.getCapacity()) - getSize(host, op.getRows(), kRowDim)
          : Expr::constant(host, host.getIndexType(), kMaxExtent));

  forEachElement(launch, op.getRows(), [&](ArrayRef<Expr> source) {
    SmallVector<Expr> target(source);
    Expr &row = target[kRowDim];
    Expr start = starts.at(source[kBatchDim]).load().to(row.getType());
    if (op.getCapacity())
      launch.failIf(lastStart < start, op.getLoc(), kCacheTooSmall);
    Expr position = start + row;
    row = held.countBelow(max(position, 0));
    when((start <= lastStart) & (row < held.count) &
             equal(held.getPosition(row), position),
         [&] { cache.at(target).store(rows.at(source).load()); });
  });
  launch.finish("update_cache");
}

void attn::emitElementZeros(KernelModule &kernels, ZerosOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Launch launch = createLaunch(kernels, host);
  DeviceArray destination =
      launch.passArray(op.getDestination(), ATTN_RT_WRITE);
  forEachElement(launch, op.getDestination(), [&](ArrayRef<Expr> indices) {
    destination.at(indices).store(
        Expr::real(indices[0].getBuilder(), destination.start.element, 0));
  });
  launch.finish("attention_zeros");
}
