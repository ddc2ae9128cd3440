//===- InlinePtx.h - Instructions that NVVM has no fit op for -------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_INLINEPTX_H
#define ATTN_LIB_KERNEL_NVIDIA_INLINEPTX_H

#include "attn/Support/Expr.h"

namespace mlir::attn::nvidia {

/// Builds one statement of inline PTX, which LLVM neither moves past another
/// nor removes. Each method that adds an operand returns its name in the text.
/// Outputs come before inputs.
class InlinePtx {
public:
  explicit InlinePtx(ImplicitLocOpBuilder &builder) : builder(builder) {}

  /// `variable` gets a new value when the statement is emitted.
  std::string write(Expr &variable, Type type);
  /// The same, in the register of its old value.
  std::string update(Expr &variable);
  /// A pointer to shared memory is passed as a 32-bit address.
  std::string read(Expr value);

  /// Keeps loads and stores on their side of the statement too.
  void orderMemory() { ordersMemory = true; }

  void emit(const Twine &text);

private:
  ImplicitLocOpBuilder &builder;
  SmallVector<Expr *> outputs;
  SmallVector<Type> outputTypes;
  SmallVector<Value> inputs, oldValues;
  SmallVector<std::string> constraints, ties;
  bool ordersMemory = false;
};

/// Emits `text`, in which `$0`, `$1`, ... are the `inputs`. It orders memory.
void emitPtx(ImplicitLocOpBuilder &builder, const Twine &text,
             ArrayRef<Expr> inputs = {});

/// Keeps LLVM from computing these later or using them earlier than here.
void pin(MutableArrayRef<Expr> variables);

/// The i32 that a pointer to shared memory is in PTX.
Expr getSharedAddress(Expr pointer);

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_INLINEPTX_H
