//===- PartitionOp.h - One rank's share of any op -------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PARTITIONOP_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PARTITIONOP_H

#include "Dialect/Attn/Transforms/Local/LocalBuilder.h"

namespace mlir::attn {

/// Emits one rank's share of an op on its `getTensorOperands`. Returns its
/// tensor results, or those that it hands on, as they are stored. Attention
/// needs a `strategy` from a `Planner`. What it exchanges may stay among the
/// `copies` of these tensors, for its backward op.
FailureOr<SmallVector<Shard>> partitionOp(LocalBuilder &builder,
                                          const Mesh &mesh, Operation *op,
                                          MutableArrayRef<Shard> operands,
                                          StrategyAttr strategy);

/// The `attn.sdpa_backward` in the same block and stage that takes the results
/// of `op`, or null.
SdpaBackwardOp findBackward(Operation *op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PARTITIONOP_H
