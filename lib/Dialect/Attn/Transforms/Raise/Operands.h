//===- Operands.h - Q, K and V among transposes and repeats ---------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H

#include "Tracer.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::attn {

/// A product along the features, which has an element for each pair.
struct PairProduct {
  Value leaf;
  Indexed queries, keys;
};

/// The first that `scalar` is computed from, other than the leaf `except`.
std::optional<PairProduct> findProduct(Tracer &tracer, Value scalar,
                                       Value except = nullptr);

/// What the dimensions of `fine` run along, whose `groups` run along `loops`.
/// Only the heads may be split, into groups and copies.
std::optional<SmallVector<int64_t, 5>>
splitHeads(ArrayRef<int64_t> loops, ArrayRef<ReassociationIndices> groups,
           RankedTensorType fine);

/// Q, K or V, from before it was transposed, widened, scaled or repeated for
/// each head.
struct StoredOperand {
  /// What is undone besides the first two.
  struct Undoes {
    bool scales, repeats;
  };
  StoredOperand(Indexed given, Undoes undoes);

  int64_t countHeads() const;
  Type getElementType() const { return getElementTypeOrSelf(element.tensor); }

  Indexed element;
  /// The constant that the stored tensor was multiplied by.
  double factor = 1;
};

/// Whether all that is ever used of `tensor` is its rounding to `narrow`.
bool isOnlyRounded(Value tensor, Type narrow);

/// Moves elements between the program's tensors and those of `attn.sdpa`.
struct Arrangement {
  /// Makes a tensor of `element`, with elements of `type`.
  Value gather(const Indexed &element, Type type) const;
  /// The same for what `body` makes of the inputs' elements. It finds each
  /// coordinate's index in the loop `findLoop`.
  Value compute(ArrayRef<Indexed> inputs, Type type,
                function_ref<Expr(ArrayRef<Expr>)> body) const;
  int64_t findLoop(int64_t coordinate) const;
  /// Makes a tensor like `model` of one that has these dimensions.
  Value scatter(Value tensor, const Indexed &model) const;
  /// Whether `scatter` would repeat no element, and leave out none.
  bool hasCoordinatesOf(const Indexed &model) const;

  ImplicitLocOpBuilder &builder;
  SmallVector<Parts, 4> dims;
  /// By coordinate.
  SmallVector<OpFoldResult> extents;

private:
  SmallVector<int64_t, 5> listCoordinates() const;
  SmallVector<OpFoldResult> getSizes() const;
  SmallVector<ReassociationIndices> getGroups() const;
  SmallVector<int64_t, 5> findLoops(const Indexed &element) const;
  Value joinParts(Value tensor) const;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H
