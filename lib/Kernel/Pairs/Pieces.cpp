//===- Pieces.cpp - Cutting long blocks to fill the device ----------------===//

#include "Pieces.h"

#include "Geometry.h"

using namespace mlir;
using namespace mlir::attn;

/// The time to start the joining kernel.
constexpr int64_t kLaunchOverhead = 128;
/// More waves of blocks are even enough. This also bounds the workspace.
constexpr int64_t kMaxWaves = 8;

Workload::Workload(KernelModule &kernels, ImplicitLocOpBuilder &host,
                   const LocalAttention &attention, const KernelShape &shape,
                   Expr matrices, Expr rows) {
  std::unique_ptr<Workgroup> workgroup =
      kernels.getBackend().createWorkgroup(host.getLoc(), shape);
  const Tiling &tiling = workgroup->getTiling();
  tileSize = tiling.columns;
  blocks = matrices * divideUp(rows, tiling.rows);
  blockRows = min(rows, tiling.rows);
  units = countUnits(host);
  perUnit = workgroup->countPerUnit();

  // The first, the middle and the last row stand for all.
  Positions<Expr> queries = getPositions(host, attention.queries),
                  keys = getPositions(host, attention.keys);
  Mask<Expr> mask(attention.mask, queries, keys, {host, attention.queryLength},
                  {host, attention.keyLength});
  bool rowsAreKeys = shape.kind == KernelKind::KeyGradients;
  Expr last = max((rowsAreKeys ? keys : queries).count - 1, 0);
  auto countColumns = [&](Expr row) {
    if (!rowsAreKeys)
      return max(mask.getKeyEnd(row) - mask.getKeyBegin(row), 0);
    return max(mask.getQueryEnd(row) - mask.getQueryBegin(row), 0) *
           attention.countHeadsPerGroup(host);
  };
  Expr atFirst = countColumns(last.like(0)), atLast = countColumns(last);
  // Under dilation, the middle row may be anywhere in its segment.
  Expr inMiddle = attention.mask && !attention.mask.isDilated()
                      ? countColumns(last / 2)
                      : (atFirst + atLast) / 2;
  shortest = min(atFirst, atLast);
  mean = (atFirst + 2 * inMiddle + atLast) / 4;
  longest = max(max(atFirst, atLast), inMiddle);
  // A taller block than usual takes longer for each column.
  constexpr int64_t kUsualRows = 128;
  longest = longest * max(blockRows, kUsualRows) / kUsualRows;
  // The host does not know these lengths, and takes them to be spread evenly.
  if (attention.isSparse() || attention.variant.has(Clause::KeyLengths) ||
      attention.variant.has(Clause::Documents)) {
    shortest = shortest.like(0);
    mean = mean * 3 / 4;
  }
}

/// The longest blocks start first, so the largest of these bounds is close.
Expr Workload::estimate(Expr pieces, Expr overhead) const {
  auto getTime = [&](Expr columns) {
    return divideUp(columns, pieces * tileSize) * tileSize + overhead;
  };
  Expr count = blocks * pieces;
  return max(max(perUnit * getTime(longest), count * getTime(mean) / units),
             divideUp(count, units) * getTime(shortest));
}

Workload::Choice Workload::keepWhole() const {
  Expr one = blocks.like(1);
  return {one, estimate(one, blocks.like(kBlockOverhead))};
}

Workload::Choice Workload::cut() const {
  Expr overhead = kBlockOverhead + kRowOverhead * blockRows;
  Expr most = max(longest / tileSize, 1);
  SmallVector<Expr> best{blocks.like(1), blocks.like(INT64_MAX)};
  loop(blocks.like(perUnit), blocks.like(perUnit + kMaxWaves), {&best},
       [&](Expr waves) {
         Expr pieces = min(max(waves * units / max(blocks, 1), 1), most);
         Expr time = estimate(pieces, overhead) + kLaunchOverhead;
         best = {select(time < best[1], pieces, best[0]), min(time, best[1])};
       });
  return {best[0], best[1]};
}
