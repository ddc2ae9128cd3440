//===- Subscripts.h - Where the updates of a scatter go -------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_SUBSCRIPTS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_SUBSCRIPTS_H

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// An update's index along one dimension of the destination: the start of its
/// window plus its place there. Either may be missing.
struct Subscript {
  /// Its loops are dimensions of the updates. It may also be a scalar.
  std::optional<Indexed> start;
  /// The dimension of the updates that runs along the window.
  std::optional<int64_t> window;
};

/// With `dropsOutside`, a window that is partly outside is dropped whole.
Value createScatter(ImplicitLocOpBuilder &builder, arith::AtomicRMWKind kind,
                    Value destination, Value updates,
                    ArrayRef<Subscript> subscripts, bool dropsOutside);

/// The slice of `tensor` that has only `index` along `dim`, and the same rank.
Value takeIndex(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim,
                int64_t index);

/// Whether `operands` are those of `body`, in any order.
inline bool areArgumentsOf(Block &body, ValueRange operands) {
  return std::is_permutation(operands.begin(), operands.end(),
                             body.args_begin(), body.args_end());
}

/// How a scalar op folds its two operands, if it is a fold.
std::optional<arith::AtomicRMWKind> getFoldKind(Operation *op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_IMPORT_SUBSCRIPTS_H
