//===- MaskBits.h - A tensor mask as bits, and what it leaves -------------===//
//
// One kernel reads `allow` once, however many heads share it. It packs the
// columns of each row into words, and notes for each tile whether any and all
// of its pairs are allowed. Attention then skips the empty tiles, and reads
// words only in the mixed ones. A bias has no words, since it masks by itself:
// its tiles are only empty, if all is -inf, or full.
//
// Where the mask is broadcast, by its type or by a stride of 0, so are both
// results. A mask of padding therefore stays linear in the length.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_MASKBITS_H
#define ATTN_LIB_KERNEL_PAIRS_MASKBITS_H

#include "SegmentRanges.h"

namespace mlir::attn {

struct LocalAttention;
struct Wave;

/// Both may err towards a tile that needs a mask.
struct TileVerdict {
  Expr mayAllowSome, allowsAll;
};

/// Host values, for one way of tiling the scores.
class PackedMask {
public:
  /// Launches the kernel, for the tiles of `wave`.
  PackedMask(KernelModule &kernels, ImplicitLocOpBuilder &host,
             const LocalAttention &attention, const Wave &wave);
  void release(ImplicitLocOpBuilder &host) const;

  /// An i1: whether all heads have the same mask.
  Expr isSharedByHeads() const { return equal(headCount, 1); }

private:
  friend class MaskBits;

  /// A word has at most 32 columns, and a verdict covers a *band* of at most 32
  /// rows. Both divide a tile.
  int64_t wordColumns, tileWords, bandRows, tileBands;
  Expr headCount, bandCount;
  /// By batch entry, head, word and row; and by batch entry, head, tile and
  /// band.
  Value words, verdicts;
  SmallVector<Value, 2> allocations;
};

/// The same inside a kernel. Indices are local i64s.
class MaskBits {
public:
  MaskBits(Launch &launch, const PackedMask &packed);
  void passScalars(Launch &launch);

  /// For the heads `[firstHead, endHead)` together.
  TileVerdict classify(Expr batch, Expr firstHead, Expr endHead, Expr block,
                       TileSpan columns) const;

  /// Starts to load the words of a tile, if `isNeeded`. The rows exist.
  ElementReader read(Expr isNeeded, Expr batch, const Rows &heads,
                     const Rows &rows, Expr firstColumn) const;

private:
  Workgroup &workgroup;
  const PackedMask &packed;
  /// A kernel that lists tiles has the verdicts, and any other the words.
  DeviceArray array;
  Expr bandCount;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_MASKBITS_H
