//===- MathLibrary.h - The functions that regions call --------------------===//

#ifndef ATTN_LIB_CONVERSION_TOLLVM_MATHLIBRARY_H
#define ATTN_LIB_CONVERSION_TOLLVM_MATHLIBRARY_H

#include "attn/Kernel/Target.h"
#include "mlir/IR/Location.h"
#include "llvm/IR/Module.h"

namespace mlir::attn {

/// Resolves the calls that have `kMathLibraryPrefix`: to the C library on the
/// CPU, and to a copy from NVIDIA's libdevice on a GPU.
LogicalResult linkMathLibrary(Location loc, llvm::Module &module,
                              const Target &target);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOLLVM_MATHLIBRARY_H
