//===- BFloat16.h - bf16 on processors that lack it -----------------------===//
//
// Kernels compute in f32, and convert with integer arithmetic. But LLVM's x86
// backend also widens a bf16 that is only moved, and narrows it again with a
// call. The function that it calls is in no libgcc before version 13.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_CONVERSION_TOLLVM_BFLOAT16_H
#define ATTN_CONVERSION_TOLLVM_BFLOAT16_H

#include "llvm/IR/Module.h"

namespace mlir::attn {

/// Makes loads, stores, choices and shuffles of bf16 work on i16. Optimising
/// then cancels the casts between them, so that no call is left in a kernel.
void moveBFloat16AsBits(llvm::Module &module);

/// Defines the backend's functions for rounding to bf16, which host code still
/// calls. They are hidden, and one module of each library must have them.
void defineBFloat16Rounding(llvm::Module &module);

} // namespace mlir::attn

#endif // ATTN_CONVERSION_TOLLVM_BFLOAT16_H
