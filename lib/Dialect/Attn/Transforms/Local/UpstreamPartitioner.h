//===- UpstreamPartitioner.h - One rank's share of an upstream op ---------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_UPSTREAMPARTITIONER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_UPSTREAMPARTITIONER_H

#include "LocalBuilder.h"

namespace mlir::attn {

/// For an op without `ShardableOpInterface`; see `partitionOp`. The operands
/// gain the copies that were fetched.
SmallVector<Shard> partitionUpstream(LocalBuilder &builder, const Mesh &mesh,
                                     Operation *op,
                                     MutableArrayRef<Shard> operands);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_UPSTREAMPARTITIONER_H
