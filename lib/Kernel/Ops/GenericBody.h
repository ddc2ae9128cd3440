//===- GenericBody.h - The body of a linalg.generic in a kernel -----------===//

#ifndef ATTN_LIB_KERNEL_OPS_GENERICBODY_H
#define ATTN_LIB_KERNEL_OPS_GENERICBODY_H

#include "Kernel/Core/Inliner.h"
#include "Kernel/Core/Launch.h"
#include "attn/Analysis/Scalar/Structured.h"

namespace mlir::attn {

/// Like `Launch::passView`, with indices as the i64s that a body computes on.
DeviceArray passElements(Launch &launch, Value buffer, int64_t access);

/// Computes on scalars, and on vectors where an argument or an index is one.
class GenericBody {
public:
  /// Passes the buffers that the body captures.
  GenericBody(Launch &launch, linalg::GenericOp op);
  /// Passes all else that it captures, after the launch's last buffer.
  void passScalars();

  /// What the body yields. An argument that it does not use may be null.
  SmallVector<Expr> compute(ArrayRef<Expr> arguments,
                            std::optional<Expr> isInside,
                            function_ref<Expr(unsigned)> getIndex);
  /// Lanes beyond the end of their loop fail nothing.
  void failIf(Expr isViolated, std::optional<Expr> isInside, Location loc,
              const Twine &message);

  /// \name For a `Fold`
  /// @{
  /// It is a scalar for one lane.
  Expr getNeutral(int64_t lanes) const;
  /// Unlike the body, it does not round a 16-bit sum after each term.
  Expr combine(Expr a, Expr b) const;
  Expr combineLanes(Expr parts) const;
  /// @}

private:
  Launch &launch;
  ImplicitLocOpBuilder &builder;
  linalg::GenericOp op;
  std::optional<Fold> fold;
  SetVector<Value> captured;
  DenseMap<Value, Capture> tables;
  DenseMap<Value, Expr> values;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_GENERICBODY_H
