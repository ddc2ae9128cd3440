//===- Pipelines.cpp - From whole tensors to the LLVM dialect -------------===//

#include "attn/Pipeline/Pipelines.h"

#include "attn/Conversion/Passes.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Kernel/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::attn;

void attn::registerDialects(DialectRegistry &registry) {
  registerShardingDialects(registry);
  registry.insert<rt::AttnRtDialect>();
  registerBufferizationModels(registry);
  rt::registerBufferizationModels(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

void attn::registerPasses() {
  registerShardingPassesAndPipeline();
  registerKernelPasses();
  registerLoweringPasses();
  PassPipelineRegistration<BufferPipelineOptions>(
      "attn-buffer-pipeline", "Internal: bufferizes partitioned functions",
      buildBufferPipeline);
  PassPipelineRegistration<TargetPipelineOptions>(
      "attn-kernel-pipeline", "Internal: generates and assembles kernels",
      buildKernelPipeline);
}

void attn::buildBufferPipeline(OpPassManager &pm,
                               const BufferPipelineOptions &options) {
  pm.addPass(createFusePass());
  pm.addPass(createBindBuffersPass());
  pm.addPass(createBufferizePass());
  pm.addPass(createSimplifyPass());
  pm.addPass(createGeneralizeCollectivesPass());
  pm.addPass(createPipelineCollectivesPass({options.leastPipelinedBytes}));
  pm.addPass(createOverlapCollectivesPass());
  pm.addPass(createFreeBuffersPass());
  pm.addPass(createExpandIndexSetsPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSimplifyPass());
  pm.addPass(createCSEPass());
}

void attn::buildKernelPipeline(OpPassManager &pm,
                               const TargetPipelineOptions &options) {
  pm.addPass(
      createGenerateKernelsPass({options.target, llvm::to_vector(options.plan),
                                 llvm::to_vector(options.decodingPlan)}));
  pm.addPass(createCSEPass());
  pm.addPass(createAssembleKernelsPass({options.ptxOnly}));
}
