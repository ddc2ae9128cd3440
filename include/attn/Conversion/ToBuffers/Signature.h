//===- Signature.h - A partitioned function's tensors ---------------------===//

#ifndef ATTN_CONVERSION_TOBUFFERS_SIGNATURE_H
#define ATTN_CONVERSION_TOBUFFERS_SIGNATURE_H

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/types.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

std::optional<attn_element_type> getElementCode(Type element);

/// What the caller of a compiled function passes.
struct Signature {
  struct Tensor {
    RankedTensorType wholeType;
    attn_element_type element;
    /// All `{}` without a sharding.
    SmallVector<SplitAttr, 4> splits;
    /// Null if all stages hold it.
    StageAttr stage = nullptr;
    /// The argument whose buffer a result may be.
    std::optional<int64_t> sharedArgument = {};

    /// `[{dp}, {}, {cp} zigzag] on {pp = 1}`
    std::string printSplits() const;
  };

  /// Fails, with an error, for a function that cannot be called from C.
  static FailureOr<Signature> read(func::FuncOp function);

  std::string name;
  SmallVector<Tensor> arguments, results;
  /// The argument that has `attn.documents`.
  std::optional<int64_t> documents = {};
};

} // namespace mlir::attn

#endif // ATTN_CONVERSION_TOBUFFERS_SIGNATURE_H
