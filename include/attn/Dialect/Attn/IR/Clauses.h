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
#define ATTN_CLAUSE(enumerator, ...) enumerator,
#include "attn/Dialect/Attn/IR/Clauses.def"
};

/// A row of Clauses.def.
struct ClauseInfo {
  enum Element {
    /// That of Q, and that of `lse`.
    Query,
    Score,
    I1,
    I32,
    I64,
    F32,
    /// Any shape and any element that kernels support.
    Any,
    NoTensor,
  };
  enum Flags : unsigned {
    None = 0,
    /// Any extent may be a static 1.
    Broadcasts = 1,
    /// Its gradient follows dV among the results of the backward op.
    HasGradient = 2,
    /// An op may have any number of them.
    Repeats = 4,
  };

  bool has(Flags flag) const { return flags & flag; }

  Clause clause;
  StringLiteral name, keyword, dims;
  Element element;
  unsigned flags;
};

ArrayRef<ClauseInfo> getClauseTable();

inline const ClauseInfo &getInfo(Clause clause) {
  return getClauseTable()[llvm::to_underlying(clause)];
}
inline StringRef getName(Clause clause) { return getInfo(clause).name; }
std::optional<Clause> findClause(StringRef name);

/// The four coordinates of a score.
enum PairDim : unsigned { kPairBatch, kPairHead, kPairQuery, kPairKey };
constexpr int64_t kPairDimCount = 4;

/// Those that index a clause's tensor. A capture has none, and a dimension
/// of its own has `kPairDimCount`.
SmallVector<PairDim, 4> getPairDims(Clause clause);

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
