//===- Coordinates.cpp - What the loops of attention run along ------------===//

#include "Coordinates.h"

using namespace mlir;
using namespace mlir::attn;

std::optional<Coordinates> Coordinates::of(linalg::LinalgOp op, unsigned side) {
  std::optional<Contraction> roles =
      op.hasPureTensorSemantics() ? Contraction::of(op) : std::nullopt;
  if (!roles || !isZeros(op.getDpsInits().front()))
    return std::nullopt;
  if (side == 1)
    std::swap(roles->rows, roles->columns);
  auto &[batch, rows, columns, depth] = *roles;
  if (depth.size() != 1 || columns.size() != 1 || rows.empty() ||
      kCopy + op.getNumLoops() - 3 > kCoordinateCount)
    return std::nullopt;
  Coordinates result;
  result.loops.resize(op.getNumLoops());
  result.loops[depth.front()] = kPairKey;
  result.loops[columns.front()] = kFeature;

  // The other rows are heads that share V. Either choice gives the same result,
  // and the queries are usually the last, as many as the keys, or many more.
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  constexpr int64_t kLargestGroup = 128;
  auto isLong = [&](unsigned loop) {
    return ShapedType::isDynamic(extents[loop]) ||
           extents[loop] > kLargestGroup;
  };
  unsigned *queries = std::prev(rows.end());
  auto isLikeKeys = [&](unsigned loop) {
    return extents[loop] == extents[depth.front()];
  };
  for (auto isLikely :
       std::array<function_ref<bool(unsigned)>, 2>{isLikeKeys, isLong})
    if (!isLikely(*queries) && !batch.empty() && llvm::any_of(rows, isLikely))
      queries = llvm::find_if(rows, isLikely);
  result.loops[*queries] = kPairQuery;
  rows.erase(queries);

  SmallVector<unsigned> leading = batch;
  leading.append(rows);
  size_t firstHead = batch.size() >= 2 ? batch.size() - 1 : 1;
  if (leading.size() == 1)
    firstHead = ShapedType::isDynamic(extents[leading.front()]);
  int64_t next = kCopy + 1;
  for (auto [index, loop] : llvm::enumerate(leading)) {
    Parts &parts = result.parts[index < firstHead ? kPairBatch : kPairHead];
    if (index != 0 && index != firstHead)
      parts.push_back(next++);
    result.loops[loop] = parts.back();
  }
  return result;
}
