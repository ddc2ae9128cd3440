//===- ShardingRule.h - An op's dimensions as factors ---------------------===//
//
// A rule describes an op as an einsum would. Attention is
//
//   [b, h, i, d], [b, h/g, j, d], [b, h/g, j, e] -> [b, h, i, e], [b, h, i]
//
// Dimensions of one factor have the same extent. Propagation copies a split
// between them. Partitioning picks one split for each factor, brings the
// operands to it and lets the op build its local form. A result that lacks a
// split factor, as dK lacks i, is then a term of a sum across ranks.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SHARDINGRULE_H
#define ATTN_DIALECT_ATTN_IR_SHARDINGRULE_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace mlir::attn {

class SplitAttr;

struct Factor {
  enum Kind {
    /// Ranks can compute separate parts.
    Parallel,
    /// The op reads all of it, but its tensors are usually stored split.
    Gathered,
    /// The op reads all of it, and a split is not worth passing on.
    Whole,
  };

  /// For messages: "the NAME of operand 1".
  StringRef name;
  Kind kind = Parallel;
  /// Another factor that this one is best split like, and the reverse, unless
  /// an annotation says otherwise.
  std::optional<unsigned> splitLike = std::nullopt;
  /// Of two factors that want the same axis, the higher one gets it.
  int priority = 0;
  /// If not 0, its dimensions are windows on one line, as in a slice, and may
  /// differ in extent. All offsets and extents are multiples of this, so it can
  /// be split in stripes that repeat within it.
  int64_t period = 0;
  /// Above 1, a rank must hold whole groups of this size and no others, as in a
  /// reshape.
  int64_t granule = 1;
};

struct FactorDim {
  unsigned factor;
  /// Index `x` of the dimension serves the factor's `[x g, (x + 1) g)`, as a
  /// K/V head serves a group of query heads. Above 1, the dimension is static,
  /// and a local tensor may hold more of it than the rank needs.
  int64_t groupSize = 1;

  bool isGrouped() const { return groupSize != 1; }
};

struct ShardingRule {
  /// The rule of an op whose one result has the shape of its one operand.
  static ShardingRule getIdentity(int64_t dimCount);

  SmallVector<Factor> factors;
  /// Whether the op can skip a result that nothing uses.
  bool hasOptionalResults = false;
  /// The operands, then the results. Where splits conflict, the earlier wins.
  SmallVector<SmallVector<FactorDim, 4>> tensors;
  /// Results that are no sum along a factor which they lack, because each rank
  /// along it computes the same: the number of the tensor, and the factor.
  SmallVector<std::pair<size_t, unsigned>, 0> repeatedAlong = {};
  /// Whether the first result is the first operand with some elements changed.
  /// It then keeps that one's sharding, and the other operands follow it.
  bool updatesFirstOperand = false;
};

/// A rank's part of a tensor. Each list has one entry per dimension.
struct LocalTensor {
  Value value;
  /// Of the whole tensor.
  SmallVector<Value, 4> extents;
  /// The `!attn.index_set`s that `value` holds.
  SmallVector<Value, 4> positions;
  /// How the tensor is stored outside the op.
  ArrayRef<SplitAttr> storedSplits;
};

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SHARDINGRULE_H
