//===- Footprint.h - Typical sizes of a function's tensors ----------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_FOOTPRINT_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_FOOTPRINT_H

#include "Dialect/Attn/Transforms/Local/LocalBuilder.h"

namespace mlir::attn {

/// Follows the partitioning of a function.
class Footprint {
public:
  /// `shards` has the function's arguments, and each result while it lives.
  Footprint(const Mesh &mesh, func::FuncOp function,
            const DenseMap<Value, Shard> &shards);

  void settleExtents(Operation *op, ArrayRef<Shard> operands);
  SmallVector<int64_t> getTypicalShape(const Shard &shard) const;

  /// Whether the function returns `tensor` as it is placed, so that it lies in
  /// the caller's memory.
  bool isReturned(Value tensor, ArrayRef<Placement> placements) const;

  /// The arguments and results of the function, and what else lives now.
  double getStandingBytes(int64_t rank);

private:
  /// A caller's buffer holds all micro-batches.
  double countBytes(Value tensor, ArrayRef<int64_t> shape,
                    ArrayRef<Placement> placements, int64_t rank,
                    bool isCallers) const;
  double countResultBytes(int64_t rank) const;
  /// Returns a tensor's typical shape, even before it is partitioned.
  SmallVector<int64_t> predictShape(Value tensor) const;

  const Mesh &mesh;
  func::FuncOp function;
  const DenseMap<Value, Shard> &shards;
  DenseSet<unsigned> aliasedResults;
  /// The typical value of each extent that is not a constant.
  DenseMap<Value, int64_t> typical;
  /// The bytes of the arguments with static shapes, for each rank.
  DenseMap<int64_t, double> staticArgumentBytes;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_FOOTPRINT_H
