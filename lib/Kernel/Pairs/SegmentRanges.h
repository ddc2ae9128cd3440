//===- SegmentRanges.h - What is known of the ids in a tile ---------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_SEGMENTRANGES_H
#define ATTN_LIB_KERNEL_PAIRS_SEGMENTRANGES_H

#include "Kernel/Core/Launch.h"

namespace mlir::attn {

/// Consecutive tiles, as i64s. A span of level 0 is one tile, and any other has
/// `1 << kLevelBits` spans of the level below.
struct TileSpan {
  static constexpr int64_t kLevelBits = 5;

  static TileSpan of(Expr tile) { return {tile.like(0), tile}; }
  /// How many levels it takes until the highest has few spans.
  static Expr countLevels(Expr tiles);

  Expr level, index;
};

/// The bounds of some segment ids, as i32s.
struct SegmentRange {
  /// Takes a buffer of `findSegmentRanges`. Gives zeros unless `condition`
  /// holds.
  static SegmentRange read(const DeviceArray &ranges, Expr batch, TileSpan span,
                           std::optional<Expr> condition = std::nullopt);

  Expr lowest, lowestOfDocuments, highest;
};

/// Launches kernels that find the range of each span of the first `levels`, a
/// host value. The caller frees the buffer.
Value findSegmentRanges(KernelModule &kernels, ImplicitLocOpBuilder &host,
                        Value segments, int64_t tileSize, Expr levels);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_SEGMENTRANGES_H
