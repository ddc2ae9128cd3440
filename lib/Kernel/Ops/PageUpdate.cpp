//===- PageUpdate.cpp - The kernel that writes into a paged cache ---------===//

#include "Moves.h"

#include "Kernel/Core/Launch.h"
#include "Kernel/Core/Search.h"
#include "attn/Analysis/Scalar/Quantization.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// On a GPU, so many threads share a row.
constexpr int64_t kThreadsPerRow = 8;

namespace {
class PageUpdate {
public:
  PageUpdate(KernelModule &kernels, LocalUpdatePagesOp op);

  void emit();

private:
  /// Where a new row goes, if `isWritten`.
  struct Target {
    Expr sequence, page, row, isWritten;
  };

  void checkOffsets();
  Target findTarget(Expr batch, Expr row);
  /// Visits this thread's share of the columns.
  void forEachColumn(const Carried &carried, function_ref<void(Expr)> visit);
  void update(Expr batch, Expr head, Expr row, Expr exists);
  /// All threads of the block come here together.
  Expr measureScale(ArrayRef<Expr> source);
  Expr quantize(Expr value);

  LocalUpdatePagesOp op;
  ImplicitLocOpBuilder host;
  Launch launch;
  Workgroup &workgroup;
  int64_t teamSize;
  DeviceArray rows, starts, table, pool;
  std::optional<DeviceArray> offsets, headScales, tokenScales;
  Positions<Expr> held;
  Expr sequences, rowCount, columns, pageSize, pageCount, capacity;
};
} // namespace

PageUpdate::PageUpdate(KernelModule &kernels, LocalUpdatePagesOp op)
    : op(op), host(op.getLoc(), op),
      launch(
          kernels, host,
          KernelShape::withoutProducts(KernelKind::RowPass, host.getF32Type())),
      workgroup(launch.getWorkgroup()),
      teamSize(std::min(workgroup.getThreadCount(), kThreadsPerRow)),
      rows(launch.passArray(op.getRows(), ATTN_RT_READ)),
      starts(launch.passView(op.getStarts(), ATTN_RT_READ)),
      table(launch.passView(op.getTable(), ATTN_RT_READ)),
      pool(launch.passView(op.getPool(), ATTN_RT_READ | ATTN_RT_WRITE)) {
  if (op.getOffsets())
    offsets = launch.passView(op.getOffsets(), ATTN_RT_READ);
  if (op.getHeadScales())
    headScales = launch.passBroadcastView(op.getHeadScales());
  if (op.getTokenScales())
    tokenScales =
        launch.passView(op.getTokenScales(), ATTN_RT_READ | ATTN_RT_WRITE);
  held = launch.passSet(op.getPositions());
  sequences = launch.passExtent(op.getTable(), 0);
  rowCount = launch.passExtent(op.getRows(), kRowDim);
  columns = launch.passExtent(op.getRows(), kFeatureDim);
  Expr size(host, op.getPageSize());
  pageSize = launch.passScalar(max(size, 1));
  pageCount = launch.passExtent(op.getPool(), kBatchDim);
  capacity = launch.passScalar(getSize(host, op.getTable(), 1) * size);
}

void PageUpdate::checkOffsets() {
  auto read = [&](Expr index) {
    return offsets->read(index).to(index.getType());
  };
  workgroup.shareLoop(sequences.like(0), sequences + 1, {}, [&](Expr index) {
    Expr offset = read(index);
    launch.failIf((offset < max(read(max(index - 1, 0)), 0)) |
                      (rowCount < offset),
                  op.getLoc(), kOffsetsOutside);
  });
}

PageUpdate::Target PageUpdate::findTarget(Expr batch, Expr row) {
  Type i64 = row.getType();
  Expr sequence = batch, count = rowCount,
       isWritten = workgroup.getBoolean(true);
  if (offsets) {
    Expr next = countUpTo(*offsets, sequences + 1, row);
    isWritten = (0 < next) & (next <= sequences);
    sequence = max(next - 1, 0);
    Expr first = offsets->read(sequence).to(i64);
    count = offsets->read(next, isWritten).to(i64) - first;
    row = row - first;
  }
  Expr start = starts.read(sequence, isWritten).to(i64),
       fits = start + count <= capacity;
  launch.failIf(isWritten & (fits ^ 1), op.getLoc(), kCacheTooSmall);
  isWritten = isWritten & fits & (0 <= start + row);

  Expr position = max(start + row, 0), inPage = position % pageSize;
  Expr page = table.read({sequence, position / pageSize}, isWritten).to(i64),
       isInside = (0 <= page) & (page < pageCount);
  launch.failIf(isWritten & (isInside ^ 1), op.getLoc(), kPageOutside);
  Expr local = held.countBelow(inPage);
  return {sequence, page, local,
          isWritten & isInside & (local < held.count) &
              equal(held.getPosition(local), inPage)};
}

void PageUpdate::forEachColumn(const Carried &carried,
                               function_ref<void(Expr)> visit) {
  Expr lane = (workgroup.getThreadIndex() % teamSize).to(columns.getType());
  loop(lane.like(0), divideUp(columns - lane, teamSize), carried,
       [&](Expr step) { visit(step * teamSize + lane); });
}

Expr PageUpdate::measureScale(ArrayRef<Expr> source) {
  Type f32 = host.getF32Type();
  auto larger = [](Expr a, Expr b) { return max(a, b); };
  SmallVector<Expr> largest{Expr::real(workgroup.getBuilder(), f32, 0)};
  forEachColumn({&largest}, [&](Expr column) {
    Expr value = rows.read({source[0], source[1], source[2], column}).to(f32);
    largest = {larger(largest.front(), value.apply<math::AbsFOp>())};
  });
  return max(workgroup.foldTeam(largest.front(), teamSize, larger) /
                 getLargestCode(getElementTypeOrSelf(op.getPool())),
             kMinTokenScale);
}

Expr PageUpdate::quantize(Expr value) {
  Expr limited = limitToCodes(value, getElementTypeOrSelf(op.getPool()));
  if (pool.holdsE4M3)
    return pool.encode(limited);
  // A sum with this has no bits after the point.
  constexpr double kWhole = 0x1.8p23;
  return (limited + kWhole)
      .bitcast(workgroup.getBuilder().getI32Type())
      .to(pool.start.element);
}

void PageUpdate::update(Expr batch, Expr head, Expr row, Expr exists) {
  Target target = findTarget(batch, row);
  std::optional<Expr> scale;
  if (tokenScales)
    scale = measureScale({batch, head, row});
  when(exists & target.isWritten, [&] {
    if (headScales)
      scale = headScales->read({target.sequence, head});
    if (tokenScales)
      when(equal(workgroup.getThreadIndex() % teamSize, 0), [&] {
        tokenScales->at({target.page, head, target.row}).store(*scale);
      });
    forEachColumn({}, [&](Expr column) {
      Expr value = rows.at({batch, head, row, column}).load();
      if (rows.start.element != pool.start.element) {
        value = value.to(host.getF32Type());
        value = quantize(scale ? value / *scale : value);
      }
      pool.at({target.page, head, target.row, column}).store(value);
    });
  });
}

void PageUpdate::emit() {
  launch.coverRowsOf(op.getRows());
  if (offsets)
    when(equal(workgroup.getBlockIndex(), 0), [&] { checkOffsets(); });
  RowBlock block = launch.getRowBlock();
  int64_t teams = workgroup.getThreadCount() / teamSize;
  Expr team = workgroup.getThreadIndex() / teamSize;
  loop(team.like(0), divideUp(block.count, teams), [&](Expr turn) {
    Expr row = turn * teams + team;
    update(block.batch, block.head,
           block.first + min(row, block.count - 1).to(block.first.getType()),
           row < block.count);
  });
  launch.finish("update_pages");
}

void attn::emitKernels(KernelModule &kernels, LocalUpdatePagesOp op) {
  PageUpdate(kernels, op).emit();
}
