//===- Passes.td - Lowering of a rank's program ---------------------------===//

#ifndef ATTN_CONVERSION_PASSES_TD
#define ATTN_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"attn-fuse", "ModuleOp"> {
  let summary = "Internal: groups the ops around attention into kernels";
  let description = [{
    Needs partitioned functions. Afterwards, whatever computes on tensors is an
    op of the `attn` dialect, an `attn_rt.matmul` or a `linalg.generic`, and
    transposes are views. Any other op that computes on tensors is an error.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "linalg::LinalgDialect", "math::MathDialect", "rt::AttnRtDialect",
    "tensor::TensorDialect"];
}

def BindBuffersPass : Pass<"attn-bind-buffers", "ModuleOp"> {
  let summary = "Internal: takes arguments and results from the caller's buffers";
  let description = [{
    Needs partitioned functions. Afterwards a function takes only its dynamic
    extents and returns nothing: each tensor argument is an `attn_rt.bind`, and
    each result is materialized in one. Micro-batches become a loop over
    subviews. `-attn-bufferize` must come next: until then those stores look like
    dead ops.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "memref::MemRefDialect", "rt::AttnRtDialect", "scf::SCFDialect"];
}

def BufferizePass : Pass<"attn-bufferize", "ModuleOp"> {
  let summary = "Internal: One-Shot Bufferize into device memory";
  let description = [{
    An op whose result is materialized in a caller's buffer writes there
    directly. Other tensors become `memref.alloc`s.
  }];
  let dependentDialects = [
    "bufferization::BufferizationDialect", "memref::MemRefDialect",
    "rt::AttnRtDialect"];
}

def SimplifyPass : Pass<"attn-simplify", "ModuleOp"> {
  let summary = "Internal: canonicalizes, in linear time inside long regions too";
}

def PipelineCollectivesPass : Pass<"attn-pipeline-collectives", "ModuleOp"> {
  let summary = "Internal: runs an op and its exchanges chunk by chunk";
  let description = [{
    Needs buffers that are not freed yet, and `attn.exchange` as the only
    collective. Attention is cut along its heads, and a product whose sum is
    needed at once along its result. While one chunk is computed, the operands
    of the next arrive and the results of the last leave. A call whose tensors
    are small has one chunk.
  }];
  let options = [
    Option<"leastBytes", "least-bytes", "int64_t", "-1",
           "The size from which on a tensor has several chunks, unless negative">
  ];
  let dependentDialects = [
    "arith::ArithDialect", "memref::MemRefDialect", "rt::AttnRtDialect",
    "scf::SCFDialect"];
}

def OverlapCollectivesPass : Pass<"attn-overlap-collectives", "ModuleOp"> {
  let summary = "Internal: makes each exchange a start and a wait, with work between";
  let description = [{
    Needs the same as `-attn-pipeline-collectives`. A start moves up and a wait
    down, each past a product or an attention that does not touch their buffers.
    Neighbours end up side by side, where they share a transfer. Under a memory
    limit, which was checked without this, they pass no computation.
  }];
  let dependentDialects = ["rt::AttnRtDialect"];
}

def FreeBuffersPass : Pass<"attn-free-buffers", "ModuleOp"> {
  let summary = "Internal: frees each buffer after its last use";
  let description = [{
    Those are the results of `memref.alloc` and of `attn.wait`. One that leaves
    its block is an error.
  }];
  let dependentDialects = ["memref::MemRefDialect"];
}

def AssembleKernelsPass : Pass<"attn-assemble-kernels", "ModuleOp"> {
  let summary = "Internal: compiles each gpu.module to PTX and a cubin";
  let description = [{
    Leaves a `gpu.binary` of the same name. The cubin comes from the `ptxas`
    that the environment variable `ATTN_PTXAS` names, or else from the one that
    was found when this project was built.
  }];
  let options = [
    Option<"ptxOnly", "ptx-only", "bool", "false", "Do not run ptxas">
  ];
  let dependentDialects = ["cf::ControlFlowDialect", "LLVM::LLVMDialect"];
}

def LowerHostPass : Pass<"attn-lower-host", "ModuleOp"> {
  let summary = "Internal: lowers a rank's program to calls of the runtime";
  let description = [{
    Needs generated and assembled kernels, and no collective but
    `attn_rt.start_exchange`. Each function `@f` becomes the `attn_rt_body` `@body.f`, and
    all that is left is in the LLVM dialect. Host code that reads or writes
    device memory is an error.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "LLVM::LLVMDialect",
    "scf::SCFDialect"];
}

#endif // ATTN_CONVERSION_PASSES_TD
