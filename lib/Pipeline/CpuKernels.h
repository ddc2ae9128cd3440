//===- CpuKernels.h - Objects for the CPU's kernels -----------------------===//

#ifndef ATTN_LIB_PIPELINE_CPUKERNELS_H
#define ATTN_LIB_PIPELINE_CPUKERNELS_H

#include "attn/Conversion/ToLLVM/CodeGen.h"

namespace mlir::attn {

/// Compiles the functions called `names` on several threads, and leaves only
/// their declarations in `host`. The objects are the same on any machine.
FailureOr<SmallVector<std::string>> compileCpuKernels(Location loc,
                                                      llvm::Module &host,
                                                      ArrayRef<StringRef> names,
                                                      const Target &target);

} // namespace mlir::attn

#endif // ATTN_LIB_PIPELINE_CPUKERNELS_H
