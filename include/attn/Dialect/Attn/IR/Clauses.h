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
    /// It describes a cache, which has no gradient.
    ForwardOnly = 8,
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

/// The four coordinates of a score, and then what else may index a clause.
enum PairDim : unsigned {
  kPairBatch,
  kPairHead,
  kPairQuery,
  kPairKey,
  kKeyHead,
  /// Of a ragged batch. Otherwise a sequence is a batch entry.
  kSequence,
  /// Of a pool. `kPairKey` then runs along the rows of a page.
  kPage,
};
constexpr int64_t kPairDimCount = 4;

/// Those of a clause's tensor. A capture may have any number.
inline size_t countDims(Clause clause) { return getInfo(clause).dims.size(); }

/// What indexes a dimension, in an op without offsets or pages. There is
/// nothing for one of the clause's own, or where `type` is broadcast.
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

  /// Whether the rows of a sequence are found through offsets or pages.
  bool locatesSequences() const {
    return get(Clause::QueryOffsets) || get(Clause::Pages);
  }
  /// Like the free function, for an op with these clauses.
  std::optional<PairDim> getPairDim(Clause clause, Type type, size_t dim) const;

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
