//===- Structured.h - What an op of linalg computes -----------------------===//

#ifndef ATTN_ANALYSIS_SCALAR_STRUCTURED_H
#define ATTN_ANALYSIS_SCALAR_STRUCTURED_H

#include "attn/Support/Expr.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// A reduction whose terms can be joined in any order.
struct Fold {
  /// Nothing unless `op` has one result, which such a fold gives.
  static std::optional<Fold> of(linalg::LinalgOp op);

  Operation *combiner;
  OpOperand *term;
};

bool isSum(linalg::LinalgOp op);

/// Whether the body only adds floats to its accumulator `result`, in any number
/// of steps, and uses it for nothing else.
bool onlyAddsTo(linalg::LinalgOp op, unsigned result);

/// The loops of a sum of products that BLAS can compute, by their role.
struct Contraction {
  static std::optional<Contraction> of(linalg::LinalgOp op);

  SmallVector<unsigned> batch, rows, columns, depth;
};

/// Whether `op` only transposes or broadcasts its one input.
bool isCopy(linalg::LinalgOp op);

/// The number in all of a tensor's elements, or null.
TypedAttr getSplat(Value tensor);
bool isZeros(Value tensor);

/// Looks through conversions between floating-point types.
Value skipFloatCasts(Value scalar);

/// The tensors that `op` takes, and then those that only its regions read.
SmallVector<Value> getTensorOperands(Operation *op);

/// Replaces a named op by a `linalg.generic`, which needs no valid types.
linalg::GenericOp generalize(RewriterBase &rewriter, linalg::LinalgOp op);

/// A tensor, and the loop that runs along each dimension.
struct Indexed {
  /// For a dimension of which only the index 0 is used.
  static constexpr int64_t kFirst = -1;

  bool operator==(const Indexed &) const = default;

  Value tensor;
  SmallVector<int64_t, 5> loops;
};

/// A tensor that is indexed by its first loops.
Indexed inOrder(Value tensor);

/// Emits a `linalg.generic`. The loops are numbered from 0 without a gap, and
/// those that `init` lacks are reductions. `body` gets an element of each input
/// and of `init`.
Value createGeneric(ImplicitLocOpBuilder &builder, ArrayRef<Indexed> inputs,
                    const Indexed &init,
                    function_ref<Expr(ArrayRef<Expr>)> body);

/// An uninitialised tensor of `element`s, with the shape of `model`.
Value createEmptyLike(ImplicitLocOpBuilder &builder, Value model, Type element);

Value convertElements(ImplicitLocOpBuilder &builder, Value tensor,
                      Type element);

Value createFilled(ImplicitLocOpBuilder &builder, Value destination,
                   double value);

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_STRUCTURED_H
