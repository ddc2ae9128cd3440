//===- Pipelines.h - From whole tensors to the LLVM dialect ---------------===//

#ifndef ATTN_PIPELINE_PIPELINES_H
#define ATTN_PIPELINE_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::attn {

/// Adds this project's dialects, and the interfaces that its passes need.
void registerDialects(DialectRegistry &registry);

/// Registers all of this project's passes and pipelines.
void registerPasses();

struct BufferPipelineOptions : PassPipelineOptions<BufferPipelineOptions> {
  Option<int64_t> leastPipelinedBytes{
      *this, "least-pipelined-bytes",
      llvm::cl::desc("For tuning: see -attn-pipeline-collectives"),
      llvm::cl::init(-1)};
};

/// Internal: from partitioned functions to buffers, for every target alike. Its
/// command-line name is `attn-buffer-pipeline`.
void buildBufferPipeline(OpPassManager &pm,
                         const BufferPipelineOptions &options);

struct TargetPipelineOptions : PassPipelineOptions<TargetPipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The device, such as cpu or sm_86"),
                             llvm::cl::init("cpu")};
  ListOption<int64_t> plan{
      *this, "plan",
      llvm::cl::desc("For tuning: a GPU tile's rows, columns, warps, stages")};
  ListOption<int64_t> decodingPlan{
      *this, "decoding-plan",
      llvm::cl::desc("For tuning: a decoding tile's rows, columns, warps")};
  Option<bool> ptxOnly{*this, "ptx-only", llvm::cl::desc("Do not run ptxas"),
                       llvm::cl::init(false)};
};

/// Internal: from there to generated and assembled kernels. `-attn-lower-host`
/// comes next. Its command-line name is `attn-kernel-pipeline`.
void buildKernelPipeline(OpPassManager &pm,
                         const TargetPipelineOptions &options);

} // namespace mlir::attn

#endif // ATTN_PIPELINE_PIPELINES_H
