//===- ChunkPipeline.h - A loop that computes while chunks travel ---------===//
//
//   step       0     1      2       3       4
//   arrives    0     1      2
//   computed         0      1       2
//   leaves                  0       1       2
//
// A step waits for the transfers of the one before, starts its own as one, and
// computes. So each op is emitted once, whatever the number of chunks.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_CONVERSION_OVERLAP_CHUNKPIPELINE_H
#define ATTN_LIB_CONVERSION_OVERLAP_CHUNKPIPELINE_H

#include "Accesses.h"
#include "attn/Support/Control.h"

namespace mlir::attn {

/// `begin` and `size` count units, such as K/V heads.
struct Chunk {
  Expr index, begin, size;
};

/// How a buffer divides into chunks.
struct Cut {
  Value getView(const Chunk &chunk) const;

  Value buffer;
  int64_t dim;
  int64_t elementsPerUnit = 1;
  /// If set, the buffer holds only two chunks, and odd ones begin at this unit.
  std::optional<Expr> secondSlot = std::nullopt;
};

/// An exchange into an operand of the op, or out of a result.
struct Transfer {
  /// Whether it can move `dim` in chunks. The op's side must have equally many
  /// positions of that on all members.
  bool canCut(int64_t dim) const;
  Value getNearBuffer() const {
    return ExchangeOp(op)->getOperand(/*idx=*/isInput);
  }

  ExchangeOp op;
  bool isInput;
  /// Of the op's side. Without one, all of it travels before the first chunk is
  /// computed or after the last.
  std::optional<Cut> cut = std::nullopt;
};

struct ChunkPipeline {
  /// Emits the loop, which replaces the exchanges. `compute` emits the op.
  void emit(function_ref<void(const Chunk &)> compute) const;

  Expr count;
  /// The first unit of a chunk, and for `count` the number of all.
  std::function<Expr(Expr index)> getBegin;
  SmallVector<Transfer> transfers;
  /// See `ATTN_RT_BACKGROUND`.
  bool runsAttention = false;
};

/// Each of these replaces `op` and its exchanges by a pipeline, if they suit
/// one and can come to `leastBytes`.
void pipelineAttention(LocalAttentionOpInterface op, int64_t leastBytes);
void pipelineProduct(rt::MatmulOp op, int64_t leastBytes);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_OVERLAP_CHUNKPIPELINE_H
