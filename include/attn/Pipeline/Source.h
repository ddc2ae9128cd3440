//===- Source.h - Reading IR files ----------------------------------------===//

#ifndef ATTN_PIPELINE_SOURCE_H
#define ATTN_PIPELINE_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::attn {

/// Reads text or bytecode; `-` is standard input. Text with a byte-order mark,
/// as Windows tools save it, becomes the plain UTF-8 that the parser expects.
/// StableHLO is lowered to linalg.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path, bool requiresNullTerminator = true);

/// Reads, parses and verifies a file, with at most two copies of its constants
/// in memory. Text is added to `sources`, for diagnostics. Returns null after
/// one, and an error if the file cannot be read. `context` must have no
/// resources yet.
llvm::Expected<OwningOpRef<ModuleOp>>
parseProgram(StringRef path, llvm::SourceMgr &sources, MLIRContext *context);

} // namespace mlir::attn

#endif // ATTN_PIPELINE_SOURCE_H
