//===- StableHlo.h - Files of StableHLO -----------------------------------===//

#ifndef ATTN_LIB_PIPELINE_STABLEHLO_H
#define ATTN_LIB_PIPELINE_STABLEHLO_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::attn {

/// Whether text or a portable artifact has yet to be lowered to linalg.
bool isStableHlo(llvm::MemoryBufferRef file);

/// Runs StableHLO's own lowering, as jaxlib ships it, in a Python process.
/// `-attn-import` translates what that leaves.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
lowerStableHlo(llvm::MemoryBufferRef file);

} // namespace mlir::attn

#endif // ATTN_LIB_PIPELINE_STABLEHLO_H
