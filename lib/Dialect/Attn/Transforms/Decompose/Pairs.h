//===- Pairs.h - The scores of attention, in linalg -----------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_PAIRS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_PAIRS_H

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Variant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::attn {

/// The loops of the generics, after the `PairDim`s.
constexpr int64_t kFifthLoop = kPairDimCount;

Expr readSize(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim);
Expr getLoopIndex(ImplicitLocOpBuilder &builder, int64_t loop);

/// A tensor that a generic may read anywhere. It gets the nearest element, or 0
/// if there is none.
struct Table {
  Table() = default;
  /// `tensor` may be null.
  Table(ImplicitLocOpBuilder &builder, Value tensor);

  explicit operator bool() const { return padded != nullptr; }
  Expr read(ImplicitLocOpBuilder &builder, ArrayRef<Expr> indices) const;

  Value padded;
  SmallVector<Expr, 4> extents;
};

/// For each of the `rows` of a ragged tensor, the i32 number of the last of the
/// `offsets` that is not after it, or -1. `positions` is null for a whole one.
Value numberSequences(ImplicitLocOpBuilder &builder, Value offsets, Value rows,
                      Value length, Value positions);

/// Writes tensors of `[B, H, Sq, Sk]` and the products around them, for a whole
/// or a local op. All are in the type of the scores.
class Pairs {
public:
  Pairs(ImplicitLocOpBuilder &builder, AttentionOpInterface op);

  /// Inside a generic.
  Expr getScale();

  /// K or V with a head for each query head, and zeros past the key lengths and
  /// in padding.
  Value spreadKeys() { return spread(k); }
  Value spreadValues() { return spread(v); }
  /// The transpose of that, added to `init`.
  Value gather(Value terms, Value init);
  /// Of a tensor with a row for each query and one with a row for each key.
  Value multiplyRows(Value queries, Value keys);
  /// Sums `rows` along the keys, or else the queries, weighted by `pairs`.
  Value weigh(Value pairs, Value rows, bool alongKeys);

  /// Turns q.k into scores, which are -inf where a pair is not allowed.
  Value createScores(Value products);
  /// Their derivatives by the scaled q.k, or null if those are 1.
  FailureOr<Value> createSlopes(Value products);
  /// What the gradients `ofScores` give a capture, in the type of the scores.
  FailureOr<Value> sumIntoCapture(Value products, Value ofScores,
                                  size_t capture);

  Value drop(Value pairs);

  /// `body` gets an element of each of `inputs`.
  Value map(ArrayRef<Indexed> inputs, function_ref<Expr(ArrayRef<Expr>)> body);

private:
  /// Where a query or a key is in its sequence, and how long that is. The
  /// sequence is a local index.
  struct Place {
    Expr sequence, position, length;
  };
  /// One side of a ragged batch. See `numberSequences`.
  struct Ragged {
    Table offsets, numbers;
  };

  /// \name In Storage.cpp
  /// @{
  /// Makes `k` and `v` dense, and at least as wide as Q.
  void prepareStorage();
  Value load(Value stored, Clause headClause, Clause tokenClause);
  /// The rest are for inside a generic.
  Place locateQuery();
  Place locateKey();
  Place locate(const Ragged &ragged, PairDim along, Value length);
  Place locateIn(const Ragged &ragged, Expr sequence, Expr position);
  Expr isPageInUse(const Place &key);
  /// @}

  bool isRagged() const { return variant.has(Clause::QueryOffsets); }
  Value spread(Value keys);
  /// The batch entry, the head, the query and the key that a region sees.
  SmallVector<Expr> getCoordinates();
  /// The number of the document of each query or key, as `[B, S]`.
  Value numberDocuments(Value rows, PairDim along);
  /// How often `key_blocks` has each pair.
  Value countListed();

  /// Inside a generic: the global position along a loop.
  Expr getPosition(int64_t loop, int64_t set);
  Expr getPosition(PairDim dim) { return getPosition(dim, dim); }
  Expr read(Clause clause);
  Expr isInGroup(int64_t keyHeadLoop);
  /// How many times the mask holds the pair, as an index.
  Expr countBranches();
  Expr isAllowed();
  SmallVector<Expr> inlineBody(Block &body, SmallVector<Expr> arguments);
  /// The score before the region, and its slope by the scaled product.
  std::pair<Expr, Expr> applySoftcap(Expr product);

  ImplicitLocOpBuilder &builder;
  Value q, k, v;
  MaskAttr mask;
  Type type;
  Variant variant;
  double scale;
  int64_t groupSize;
  Value queryLength, keyLength;
  /// A local op's index sets, by `PairDim`, and then that of the K/V heads.
  SmallVector<Value> sets;
  /// From `numberDocuments`, if the op has any.
  Value queryDocuments, keyDocuments;
  /// From `countListed`, if the op has lists.
  Value listed;
  SmallVector<Table, 0> captures;
  Table keyLengths, pages;
  Ragged raggedQueries, raggedKeys;
  /// Those of a page that the rank holds.
  Expr pageRows;
};

/// A tensor of `element`s, with some dimensions of `model`, filled with
/// `value`.
Value createLike(ImplicitLocOpBuilder &builder, Value model, size_t rank,
                 Type element, double value);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_PAIRS_H
