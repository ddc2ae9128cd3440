//===- Passes.td - Kernel generation --------------------------------------===//

#ifndef ATTN_KERNEL_PASSES_TD
#define ATTN_KERNEL_PASSES_TD

include "mlir/Pass/PassBase.td"

def GenerateKernelsPass : Pass<"attn-generate-kernels", "ModuleOp"> {
  let summary = "Internal: replaces local attention with tiled kernels";
  let description = [{
    Needs local attention on memrefs, with expanded index sets. Leaves
    `attn_rt.launch`es of `llvm.func`s whose bodies mix `scf`, `arith`, `vector`
    and `nvvm` ops. GPU kernels go into one `gpu.module`. Ops that need the same
    kernel share it.
  }];
  let options = [
    Option<"targetName", "target", "std::string", [{"cpu"}],
           "The device, such as cpu or sm_86">,
    ListOption<"plan", "plan", "int64_t",
               "For tuning: the rows, columns, warps and stages of a GPU tile">,
    ListOption<"decodingPlan", "decoding-plan", "int64_t",
               "For tuning: the rows, columns and warps of a decoding tile">
  ];
  let dependentDialects = [
    "arith::ArithDialect", "gpu::GPUDialect", "LLVM::LLVMDialect",
    "math::MathDialect", "memref::MemRefDialect", "NVVM::NVVMDialect",
    "rt::AttnRtDialect", "scf::SCFDialect", "vector::VectorDialect"];
}

#endif // ATTN_KERNEL_PASSES_TD
