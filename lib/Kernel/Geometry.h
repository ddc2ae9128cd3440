//===- Geometry.h - Which rows meet in local attention --------------------===//

#ifndef ATTN_LIB_KERNEL_GEOMETRY_H
#define ATTN_LIB_KERNEL_GEOMETRY_H

#include "Launch.h"
#include "attn/Analysis/Mask.h"

namespace mlir::attn {

/// What the forward and the backward op share, as host values.
struct LocalAttention {
  template <typename LocalOp>
  explicit LocalAttention(LocalOp op)
      : batches(op.getBatches()), heads(op.getQueryHeads()),
        queries(op.getQueryRows()), keyHeads(op.getKeyHeads()),
        keys(op.getKeyRows()), queryLength(op.getQueryLength()),
        keyLength(op.getKeyLength()), keyType(op.getKey().getType()),
        valueType(op.getValue().getType()), groupSize(op.getGroupSize()),
        scale(op.getScale().convertToDouble()), mask(op.getMaskAttr()) {}

  KernelShape getShape(KernelKind kind) const;
  int64_t getValueSize() const {
    return cast<ShapedType>(valueType).getDimSize(kFeatureDim);
  }

  /// Asks for a workgroup for each block of queries or keys, longest first.
  void coverQueries(Launch &launch) const;
  void coverKeys(Launch &launch) const;

  /// A temporary of the score type, with a row of `columns` for each index.
  Value allocateScores(ImplicitLocOpBuilder &host, ArrayRef<Value> sizes,
                       int64_t columns) const;

  /// Fails the call if the kernels' 32 bits cannot count this rank's rows.
  void checkLengths(ImplicitLocOpBuilder &host) const;

  /// Index sets.
  Value batches, heads, queries, keyHeads, keys;
  Value queryLength, keyLength;
  Type keyType, valueType;
  int64_t groupSize;
  double scale;
  MaskAttr mask;
};

/// The same inside a kernel. Heads are local indices.
struct Geometry {
  Geometry(Launch &launch, const LocalAttention &attention);

  Expr getKeyHead(Expr head) const {
    return keyHeads.countBelow(heads.getPosition(head) / groupSize);
  }
  /// The query heads that read a K/V head, as a half-open range.
  std::pair<Expr, Expr> getQueryHeads(Expr keyHead) const {
    Expr first = keyHeads.getPosition(keyHead) * groupSize;
    return {heads.countBelow(first), heads.countBelow(first + groupSize)};
  }

  int64_t groupSize;
  Positions<Expr> heads, keyHeads, queries, keys;
  Mask<Expr> mask;
};

/// As i32s; see `Workgroup::toUniform`.
TileRange<Expr> toUniform(Workgroup &workgroup, const TileRange<Expr> &tiles);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_GEOMETRY_H
