//===- Rules.h - Sharding rules for upstream ops --------------------------===//
//
// They are functions and not external models, so that the passes work with any
// registry of dialects.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_RULES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_RULES_H

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// The priorities of the factors of a matrix product or a lookup.
constexpr int kWeightPriority = 1, kBatchPriority = 2;

/// Also for ops with `ShardableOpInterface`. The rule's tensors are those of
/// `getTensors`.
std::optional<ShardingRule> findRule(Operation *op);

/// Returns the rule under which every rank computes all of `op`.
ShardingRule getReplicatedRule(Operation *op);

/// Whether `tensor` is made from no other, so that each user can have it made
/// under a split of its own.
bool isSourceless(Value tensor);

/// Whether `op` only hands tensors on: out of a function, or into a loop or its
/// next iteration.
bool onlyPasses(Operation *op);

/// The one `tensor.extract` of an op that yields only what that reads, or null.
tensor::ExtractOp getLookup(linalg::LinalgOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_RULES_H
