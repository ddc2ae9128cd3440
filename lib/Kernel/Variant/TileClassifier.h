//===- TileClassifier.h - Whether segments and where empty a tile ---------===//

#ifndef ATTN_LIB_KERNEL_VARIANT_TILECLASSIFIER_H
#define ATTN_LIB_KERNEL_VARIANT_TILECLASSIFIER_H

#include "../Geometry.h"

namespace mlir::attn {

/// How many queries and keys a tile has.
struct TileSizes {
  int64_t queries, keys;
};

class TileClassifier {
public:
  /// Passes tensors: the range of the segment ids in each tile, which kernels
  /// of its own find first.
  TileClassifier(Launch &launch, const LocalAttention &attention,
                 TileSizes sizes);

  /// Both may err towards a tile that needs a mask.
  struct Verdict {
    Expr mayAllowSome, allowsAll;
  };
  /// For the query heads `[firstHead, endHead)` together. Takes local i64s, and
  /// tiles that exist.
  Verdict classify(const Geometry &geometry, Expr batch, Expr firstHead,
                   Expr endHead, Expr queryTile, Expr keyTile) const;

private:
  Verdict classifySegments(Expr batch, Expr queryTile, Expr keyTile) const;

  Workgroup &workgroup;
  TileSizes sizes;
  std::optional<DeviceArray> queryRanges, keyRanges;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_VARIANT_TILECLASSIFIER_H
