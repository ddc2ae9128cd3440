//===- Compile.h - From a module to a shared library ----------------------===//

#ifndef ATTN_PIPELINE_COMPILE_H
#define ATTN_PIPELINE_COMPILE_H

#include "attn/Dialect/Attn/Transforms/Explanation.h"
#include "attn/Kernel/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::attn {

/// Takes the place of `PassManager::run` for each step of a compilation, unless
/// it is empty. It may set the manager up to print IR, time the passes or write
/// a reproducer.
using PassRunner =
    std::function<LogicalResult(PassManager &, ModuleOp, StringRef step)>;

struct CompileOptions {
  SmallVector<Target> targets;
  /// These override the GPU's table of tilings, if not empty.
  SmallVector<int64_t> plan, decodingPlan;
  /// Unless negative, the size from which on collectives run in chunks.
  int64_t leastPipelinedBytes = -1;
  /// Function `@f` becomes the C function `PREFIX_f`, or `libPREFIX_f` where
  /// that would start with a digit or with `attn_`.
  std::string prefix;
  /// The path of libattn_runtime.so, which the library is linked with.
  std::string runtimeLibrary;
  PassRunner passRunner;
};

struct CompiledLibrary {
  std::string sharedObject, header;
};

/// Runs `-attn-import` and `-attn-annotate`.
LogicalResult annotate(ModuleOp module, StringRef mesh,
                       ArrayRef<std::string> shardings,
                       const PassRunner &runner = {});

/// Gives a mesh that says nothing about its links those of usual GPU nodes.
/// Compiling for a GPU does that, so it belongs before `explain` too.
void assumeGpuNodes(ModuleOp module);

/// These consume the content of `module`, and report failures as diagnostics.
/// Linking with LLD resets the process's `llvm::cl` options.
FailureOr<CompiledLibrary> compileToLibrary(ModuleOp module,
                                            const CompileOptions &options);
/// Needs exactly one target, a GPU.
FailureOr<std::string> compileToPtx(ModuleOp module,
                                    const CompileOptions &options);

/// The text of the program after raising, on whole tensors.
FailureOr<std::string> compileToRaisedIr(ModuleOp module,
                                         const PassRunner &runner = {});

/// Partitions `module`, which needs no target.
FailureOr<Explanation> explain(ModuleOp module, const PassRunner &runner = {});

} // namespace mlir::attn

#endif // ATTN_PIPELINE_COMPILE_H
