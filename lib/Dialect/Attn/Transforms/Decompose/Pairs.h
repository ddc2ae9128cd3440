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

/// Writes tensors of `[B, H, Sq, Sk]` and the products around them, for a whole
/// or a local op. All are in the type of the scores.
class Pairs {
public:
  Pairs(ImplicitLocOpBuilder &builder, AttentionOpInterface op);

  /// Inside a generic.
  Expr getScale();
  const Variant &getVariant() const { return variant; }

  /// K or V with a head for each query head, and zeros past the key lengths and
  /// in padding.
  Value spread(Value keys);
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
  Value drop(Value pairs);

  /// `body` gets an element of each of `inputs`.
  Value map(ArrayRef<Indexed> inputs, function_ref<Expr(ArrayRef<Expr>)> body);

private:
  void prepareCaptures();
  /// The number of the document of each query or key, as `[B, S]`.
  Value numberDocuments(Value rows, PairDim along);
  /// Inside a generic: the global position along a loop.
  Expr getPosition(int64_t loop, int64_t set);
  Expr getPosition(PairDim dim) { return getPosition(dim, dim); }
  Expr read(Clause clause);
  Expr getKeyLength();
  Expr isInGroup(int64_t keyHeadLoop);
  /// How many times the mask holds the pair, as an index.
  Expr countBranches();
  Expr isAllowed();
  SmallVector<Expr> inlineBody(Block &body, SmallVector<Expr> arguments);
  /// The score before the region, and its slope by the scaled product.
  std::pair<Expr, Expr> applySoftcap(Expr product);

  ImplicitLocOpBuilder &builder;
  Value q, k;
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
  /// The captures, one longer along each dynamic extent, so none is empty.
  SmallVector<Value> paddedCaptures;
};

/// A tensor of `element`s, with some dimensions of `model`, filled with
/// `value`.
Value createLike(ImplicitLocOpBuilder &builder, Value model, size_t rank,
                 Type element, double value);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_PAIRS_H
