//===- Passes.h - Sharding passes -----------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_H
#define ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::attn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"

struct ShardingPipelineOptions : PassPipelineOptions<ShardingPipelineOptions> {
  Option<bool> raise{*this, "raise",
                     llvm::cl::desc("First find attention that is spelled out"),
                     llvm::cl::init(false)};
  Option<bool> allFunctions{
      *this, "all-functions",
      llvm::cl::desc("Also partition functions without annotations"),
      llvm::cl::init(false)};
  Option<bool> decompose{*this, "decompose",
                         llvm::cl::desc("Last, spell attention in linalg"),
                         llvm::cl::init(false)};
};

/// Imports, propagates, partitions and separates stages. Its command-line name
/// is `attn-shard-pipeline`.
void buildShardingPipelineWith(OpPassManager &pm,
                               const ShardingPipelineOptions &options);

/// Adds the attn dialect, the upstream dialects whose ops have sharding rules,
/// and the interfaces of theirs that the passes above use.
void registerShardingDialects(DialectRegistry &registry);

/// Lets the parser read what `-attn-import` translates. It is for a tool that
/// has none of the dialects `stablehlo`, `chlo`, `sdy` and `tm_tensor`.
void registerStandInDialects(DialectRegistry &registry);

/// Registers the passes above and their pipeline.
void registerShardingPassesAndPipeline();

/// The `scf.index_switch` that `-attn-separate-stages` has left in a function,
/// or null.
Operation *findStageSwitch(Operation *function);

/// Lets One-Shot Bufferize handle the ops that `-attn-partition` creates.
void registerBufferizationModels(DialectRegistry &registry);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_H
