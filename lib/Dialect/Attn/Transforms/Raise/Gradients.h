//===- Gradients.h - The products of attention's backward pass ------------===//
//
// With the weights P, and dP = dO V^T for any dO, those products are
//
//   dV = P^T dO,  dQ = dS K,  dK = dS^T Q,  where dS = P (dP - sum_j P dP) f'
//
// and f' is the derivative of a score by q.k, as the program spells that score.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_GRADIENTS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_GRADIENTS_H

#include "Operands.h"
#include "Softmax.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// Attention, as a program spells it.
struct SpelledAttention {
  Softmax softmax;
  /// The leaf for q.k.
  Value product;
  /// By `AttentionTensor`, as the two products take them.
  std::array<Indexed, 3> operands;
};

/// A product that is `factor` times the gradient of one of those operands.
struct Gradient {
  Operation *getProduct() const { return result.tensor.getDefiningOp(); }

  AttentionTensor of;
  Indexed result, dout;
  double factor;
};

/// They are in the order of the program.
SmallVector<Gradient, 0> findGradients(Tracer &tracer,
                                       const Coordinates &coordinates,
                                       const SpelledAttention &attention);

/// How `attn.sdpa` takes an operand, or gives `out`.
struct RaisedTensor {
  Arrangement arrangement;
  /// The program has so many times the op's tensor.
  double factor = 1;
};

/// Replaces `gradients` with results of `attn.sdpa_backward`. `tensors` are by
/// `AttentionTensor`.
void raiseGradients(Tracer &tracer, SdpaOp forward,
                    ArrayRef<RaisedTensor> tensors,
                    ArrayRef<Gradient> gradients, bool fillsHiddenRows);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_GRADIENTS_H
