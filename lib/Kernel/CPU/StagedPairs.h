//===- StagedPairs.h - A tile of a bias or a mask, like the scores --------===//

#ifndef ATTN_LIB_KERNEL_CPU_STAGEDPAIRS_H
#define ATTN_LIB_KERNEL_CPU_STAGEDPAIRS_H

#include "VectorTile.h"

namespace mlir::attn::cpu {

class StagedPairs : public PairTile {
public:
  StagedPairs(VectorTile tile, bool rowsAreKeys)
      : tile(std::move(tile)), rowsAreKeys(rowsAreKeys) {}

  RowRange fetch(Matrix source, Expr queryCount, Expr keyCount,
                 double hidden) override;
  Expr get(Element at) override { return tile.get(at); }

private:
  /// For rows that are neighbours in `source`. The counts are i64s.
  void copyColumns(const Matrix &source, Expr rows, Expr columns, Expr absent);

  VectorTile tile;
  bool rowsAreKeys;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_STAGEDPAIRS_H
