//===- Waves.h - A sparse kernel, some blocks at a time -------------------===//
//
// A block's list of tiles needs room for all of them, since the host cannot
// know how many the data leaves. Lists for all blocks at once
// would be quadratic in the length. So a long sequence takes several launches,
// each for a wave of blocks whose number does not depend on the length.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_WAVES_H
#define ATTN_LIB_KERNEL_PAIRS_WAVES_H

#include "MaskBits.h"

namespace mlir::attn {

struct LocalAttention;

/// What a launch of a sparse kernel works on, as host values.
struct Wave {
  /// The queries or the keys.
  struct Side {
    int64_t tileSize;
    /// See `findSegmentRanges`. Null without segments.
    Value ranges = nullptr;
  };

  const Side &getRows() const { return rowsAreKeys ? keys : queries; }
  const Side &getColumns() const { return rowsAreKeys ? queries : keys; }

  bool rowsAreKeys;
  Side queries, keys;
  /// How many tiles and levels of `TileSpan`s there are along the columns.
  Expr tileCount = {}, levels = {};
  /// If blocks take turns at a tile: how many have so far, by batch entry, list
  /// and tile.
  Value visits = nullptr;
  /// The rows that this wave covers in each head.
  Expr firstRow = {}, rowCount = {};
  std::optional<PackedMask> mask = std::nullopt;
};

/// The most queries of a sparse kernel that packs heads. They share one list.
constexpr int64_t kMaxListedQueries = 512;

/// Emits what `emitKernel` does, which is to launch a kernel of this `shape`.
/// Meanwhile `attention` has a `wave` if it is sparse, `blocks` if it lists
/// them, or a `gatherPlan`.
void forEachWave(KernelModule &kernels, ImplicitLocOpBuilder &host,
                 LocalAttention &attention, const KernelShape &shape,
                 function_ref<void()> emitKernel);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_WAVES_H
