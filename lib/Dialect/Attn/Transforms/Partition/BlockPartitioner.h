//===- BlockPartitioner.h - Partitions the ops of a function in turn ------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_BLOCKPARTITIONER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_BLOCKPARTITIONER_H

#include "Planner.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <deque>

namespace mlir::attn {

class BlockPartitioner {
public:
  /// `arguments` are those of `function`. `explanation` may be null.
  BlockPartitioner(LocalBuilder &builder, const Mesh &mesh,
                   func::FuncOp function, DenseMap<Value, Shard> arguments,
                   Explanation *explanation)
      : builder(builder), mesh(mesh), shards(std::move(arguments)),
        planner(mesh, function, shards, explanation) {}

  /// Emits all but the terminator.
  LogicalResult visit(Block &block);
  /// See `partitionOp`.
  FailureOr<SmallVector<Shard>> partition(Operation *op);

private:
  LogicalResult visit(Operation *op);
  LogicalResult visit(scf::ForOp loop);
  Shard describeSourceless(Value tensor);
  SmallVector<Shard> getOperands(Operation *op) const;
  void makeRoomFor(Operation *op);

  LocalBuilder &builder;
  const Mesh &mesh;
  DenseMap<Value, Shard> shards;
  Planner planner;
  /// The ops that may have kept copies for their backward ops, oldest first.
  std::deque<Operation *> keepers;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_BLOCKPARTITIONER_H
