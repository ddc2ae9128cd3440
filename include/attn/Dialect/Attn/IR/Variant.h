//===- Variant.h - Everything that sets attention apart from plain --------===//

#ifndef ATTN_DIALECT_ATTN_IR_VARIANT_H
#define ATTN_DIALECT_ATTN_IR_VARIANT_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// How to read the clause `key_blocks`.
struct KeyBlocks {
  /// The queries that share a list, and the keys of an entry.
  int64_t queries, keys;
  /// Whether its heads are those of Q, and not those of K.
  bool listsEachHead;
};

/// The clauses, regions, softcap and dropout of a whole or a local op.
struct Variant {
  Variant() = default;
  /// `owner` may be null.
  Variant(Clauses clauses, VariantOwnerOpInterface owner);
  /// From the clauses of a local op.
  explicit Variant(const Clauses &clauses);
  explicit Variant(AttentionOpInterface op);

  bool has(Clause clause) const { return clauses.get(clause) != nullptr; }

  /// Whether a score may be anything, whatever Q and K are.
  bool hasFreeScores() const {
    return has(Clause::Bias) || has(Clause::Allow) || score;
  }
  /// Whether a whole row of scores may lie so far from zero that the backward
  /// pass needs `attn.local_weight_sums`.
  bool needsWeightSums() const { return has(Clause::Bias) || score; }
  /// The factor that kernels leave out of their scores; see `attn.merge`.
  double getScoreFactor(double scale) const {
    return hasFreeScores() ? 1
                           : softcap.value_or(has(Clause::Scale) ? 1 : scale);
  }

  /// Like that of `Clauses`, and also for `key_blocks`.
  std::optional<PairDim> getPairDim(Clause clause, Type type, size_t dim) const;

  /// Emits an `attn.variant`, unless it would say nothing.
  Value createOp(ImplicitLocOpBuilder &builder) const;

  Clauses clauses;
  std::optional<double> softcap;
  double dropout = 0;
  Block *score = nullptr, *where = nullptr;
  std::optional<KeyBlocks> keyBlocks;
  /// Whether the largest score of each query is a result.
  bool findsMaxima = false;
  bool hasEightBitProducts = false;
};

/// A mask on the positions of the op's tensors that allows at least its pairs,
/// whatever its clauses hold. `mask` is the op's or a branch of it. Either may
/// be null.
MaskAttr getReach(MaskAttr mask, const Clauses &clauses);

/// Whether a sum of all rows of dQ may be `tiled`; see `attn.local_sdpa_terms`.
bool mayTileSum(AttentionOpInterface op);

/// A clause whose gradient follows dV.
struct Differentiated {
  Clause clause;
  Value operand;
  /// Its place among all clauses, and that of a capture among the captures.
  size_t index, capture;
};

/// With `includesCaptures`, these are all that an op may give.
SmallVector<Differentiated, 2> getDifferentiated(const Clauses &clauses,
                                                 bool includesCaptures);
SmallVector<Differentiated, 2> getDifferentiated(SdpaBackwardOp op);

/// Whether the gradient of such a clause, whose whole tensor has `type`, comes
/// from `attn.local_row_backward`.
bool needsNoKeys(Clause clause, Type type);

/// Those of the local `clauses` that that op takes.
Clauses getRowClauses(const Clauses &clauses);

/// Emits the op, with those clauses.
Value createRowGradient(ImplicitLocOpBuilder &builder, Value out, Value lse,
                        Value dout, const Clauses &clauses, Value destination);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_VARIANT_H
