//===- Strategies.h - Strategies as splits of attention's factors ---------===//
//
// A strategy says what a mesh axis that splits the sequence does inside the op:
//
//               queries   keys        heads
//   all_gather  split     whole
//   ring        split     split, and each block visits every rank
//   all_to_all  whole     whole       split
//   split_kv    whole     split, and the partial results are merged
//
// So any mixture is one split of each factor, and a list of ring axes.
//
// The steps of a ring keep its ranks in time with each other. With documents,
// each step's work is on other ranks, and all would wait for those. So there a
// rank fetches all the rows that it needs, and only heads go block by block.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STRATEGIES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STRATEGIES_H

#include "Dialect/Attn/Transforms/Local/OpPartitioner.h"
#include "attn/Dialect/Attn/IR/Variant.h"

namespace mlir::attn {

using Axes = SmallVector<StringAttr>;

/// What remains of `split` on some of its axes. If the others are its minor
/// ones, a part is about the union of those that differ only along them.
SplitAttr keepAxes(const Mesh &mesh, SplitAttr split,
                   ArrayRef<StringAttr> kept);

/// Divides each part further, along those of `added` that `split` lacks.
SplitAttr addAxes(SplitAttr split, ArrayRef<StringAttr> added);

/// Whether the mask, which may be null, holds several branches or skips rows.
bool selectsRows(MaskAttr mask);

/// The splits of `attn.sdpa` or `attn.sdpa_backward`.
struct AttentionSplits {
  /// Starts from the partitioner's splits, with the keys as they are stored.
  explicit AttentionSplits(OpPartitioner &partitioner);

  /// The axes that split the queries or the keys.
  Axes getSequenceAxes() const;
  /// The strategies that differ on such an axis. Any other amounts to the
  /// first, which is `all_gather` unless the axis splits a paged cache.
  SmallVector<Strategy> getChoices(StringAttr axis) const;

  /// Changes the splits to those that the op computes under. `strategy` has one
  /// of its choices for each of the sequence's axes.
  void follow(const Mesh &mesh, StrategyAttr strategy, AttentionOpInterface op);
  void imposeOn(OpPartitioner &partitioner) const;

  SplitAttr batches, heads, queries, keys;
  bool isPaged;
  /// The axes of each strategy. `follow` fills them in.
  Axes gatherAxes, ringAxes, exchangeAxes, mergeAxes;
  /// Whether the ring fetches rows in place of taking steps.
  bool fetchesKeys = false;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STRATEGIES_H
