//===- Generated.h - Telling attn-compile's own files ---------------------===//

#ifndef ATTN_TOOLS_COMPILE_GENERATED_H
#define ATTN_TOOLS_COMPILE_GENERATED_H

#include <filesystem>

namespace mlir::attn {

/// Whether `path` holds a library, a header, PTX or a report of attn-compile.
bool isGeneratedByCompiler(const std::filesystem::path &path);

} // namespace mlir::attn

#endif // ATTN_TOOLS_COMPILE_GENERATED_H
