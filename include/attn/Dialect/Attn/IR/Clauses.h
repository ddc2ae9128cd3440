//===- Clauses.h - The optional operands of attention ---------------------===//
//
// The ops of attention keep all their clauses in one variadic operand, in the
// order of `Clause`, and name each in `clause_names`. Only `dlse`, which comes
// first, goes without a name.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_CLAUSES_H
#define ATTN_DIALECT_ATTN_IR_CLAUSES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/ValueRange.h"

namespace mlir::attn {

enum class Clause {
  DLse,
  Bias,
  Allow,
  QuerySegments,
  KeySegments,
  KeyLengths,
  Sinks,
  Seed,
  /// Only on local backward ops: what `attn.local_weight_sums` gives.
  WeightSums,
  /// The only one that may repeat.
  Capture,
  /// Only on local ops: the result of an `attn.variant`.
  Variant,
};

StringRef getName(Clause clause);
std::optional<Clause> findClause(StringRef name);

inline bool hasGradient(Clause clause) {
  return clause == Clause::Bias || clause == Clause::Sinks;
}

/// The four coordinates of a score.
enum PairDim : unsigned { kPairBatch, kPairHead, kPairQuery, kPairKey };

/// Those that index a clause's tensor. A capture has none.
ArrayRef<PairDim> getPairDims(Clause clause);

/// The one along a dimension, unless a tensor of `type` is broadcast there.
std::optional<PairDim> getPairDim(Clause clause, Type type, size_t dim);

class Clauses {
public:
  Clauses() = default;
  /// Of a verified op.
  Clauses(ValueRange operands, ArrayAttr names);

  /// Does nothing for a null `value`.
  void add(Clause clause, Value value);
  Clauses without(Clause clause) const;

  /// Null if there is none.
  Value get(Clause clause) const;
  SmallVector<Value> getCaptures() const;

  ArrayRef<Clause> getKinds() const { return kinds; }
  ArrayRef<Value> getValues() const { return values; }
  /// For `clause_names`.
  ArrayAttr getNames() const;

private:
  SmallVector<Clause> kinds;
  SmallVector<Value> values;
};

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_CLAUSES_H
