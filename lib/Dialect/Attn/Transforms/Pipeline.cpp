//===- Pipeline.cpp - The sharding pipeline -------------------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

void attn::buildShardingPipelineWith(OpPassManager &pm,
                                     const ShardingPipelineOptions &options) {
  pm.addPass(createImportPass());
  if (options.raise)
    pm.addPass(createRaisePass());
  pm.addPass(createPropagateShardingPass());
  pm.addPass(createPartitionPass({options.allFunctions}));
  pm.addPass(createSeparateStagesPass());
  if (options.decompose)
    pm.addPass(createDecomposePass());
}

void attn::registerShardingDialects(DialectRegistry &registry) {
  registry
      .insert<AttnDialect, affine::AffineDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, scf::SCFDialect, tensor::TensorDialect>();
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
}

void attn::registerShardingPassesAndPipeline() {
  registerShardingPasses();
  PassPipelineRegistration<ShardingPipelineOptions>(
      "attn-shard-pipeline",
      "Imports, propagates shardings, partitions, and separates stages",
      buildShardingPipelineWith);
}
