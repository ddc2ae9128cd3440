//===- AttentionPartitioner.h - Attention under a strategy ----------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_ATTENTIONPARTITIONER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_ATTENTIONPARTITIONER_H

#include "Strategies.h"

namespace mlir::attn {

/// Emits one rank's share of `attn.sdpa` or `attn.sdpa_backward`, and returns
/// its results as they are stored. `splits` have followed a strategy.
FailureOr<SmallVector<Shard>> partitionAttention(LocalBuilder &builder,
                                                 const Mesh &mesh,
                                                 WholeAttentionOpInterface op,
                                                 OpPartitioner &partitioner,
                                                 const AttentionSplits &splits);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_ATTENTIONPARTITIONER_H
