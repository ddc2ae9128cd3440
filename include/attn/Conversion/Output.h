//===- Output.h - Writing a file whole or not at all ----------------------===//

#ifndef ATTN_CONVERSION_OUTPUT_H
#define ATTN_CONVERSION_OUTPUT_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

/// Replaces a file, or the one that it links to, only once `content` is on disk
/// and `then` has succeeded. Writes to a device or a pipe, and for `-` to
/// standard output.
llvm::Error writeOutput(llvm::StringRef path, llvm::StringRef content,
                        llvm::function_ref<llvm::Error()> then = nullptr);

} // namespace mlir::attn

#endif // ATTN_CONVERSION_OUTPUT_H
