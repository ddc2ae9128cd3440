//===- AssembleKernels.cpp - From a gpu.module to PTX and a cubin ---------===//

#include "attn/Conversion/Passes.h"

#include "attn/Conversion/ToLLVM/CodeGen.h"
#include "attn/Support/MemoryFile.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

namespace mlir::attn {
#define GEN_PASS_DEF_ASSEMBLEKERNELSPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static FailureOr<std::string> runPtxas(Location loc, StringRef ptx,
                                       const Target &target) {
  MemoryFile source(loc), cubin(loc), log(loc);
  if (failed(source.create(ptx)) || failed(cubin.create()) ||
      failed(log.create()))
    return failure();

  std::string ptxas = llvm::sys::Process::GetEnv("ATTN_PTXAS").value_or(PTXAS);
  std::string logPath = log.getPath(), problem;
  int status = llvm::sys::ExecuteAndWait(
      ptxas,
      {ptxas, "-arch", target.processor, source.getPath(), "-o",
       cubin.getPath()},
      /*Env=*/std::nullopt, {std::nullopt, logPath, logPath},
      /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  if (status < 0)
    return emitError(loc, "cannot run ")
           << ptxas << " (set ATTN_PTXAS to a ptxas): " << problem;
  if (status > 0)
    return emitError(loc) << ptxas << " failed: " << log.read().value_or("");
  return cubin.read();
}

static LogicalResult assemble(gpu::GPUModuleOp module, bool ptxOnly) {
  Location loc = module.getLoc();
  ArrayAttr targets = module.getTargetsAttr();
  auto chip = targets && targets.size() == 1
                  ? dyn_cast<NVVM::NVVMTargetAttr>(targets[0])
                  : nullptr;
  if (!chip)
    return module.emitOpError("needs one #nvvm.target");
  llvm::Expected<Target> target = Target::parse(chip.getChip());
  if (!target)
    return emitError(loc, llvm::toString(target.takeError()));

  if (failed(convertToLLVM(module)))
    return failure();
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(module, llvmContext);
  if (!translated)
    return failure();
  FailureOr<std::string> ptx = generateCode(loc, *translated, *target);
  if (failed(ptx))
    return failure();

  OpBuilder builder(module);
  SmallVector<Attribute> objects;
  auto addObject = [&](gpu::CompilationTarget format, StringRef content) {
    objects.push_back(
        gpu::ObjectAttr::get(chip, format, builder.getStringAttr(content)));
  };
  addObject(gpu::CompilationTarget::Assembly, *ptx);
  if (!ptxOnly) {
    FailureOr<std::string> cubin = runPtxas(loc, *ptx, *target);
    if (failed(cubin))
      return failure();
    addObject(gpu::CompilationTarget::Binary, *cubin);
  }
  gpu::BinaryOp::create(builder, loc, module.getName(),
                        /*offloadingHandler=*/nullptr, objects);
  module.erase();
  return success();
}

namespace {
struct AssembleKernelsPass
    : attn::impl::AssembleKernelsPassBase<AssembleKernelsPass> {
  using Base::Base;
  void runOnOperation() override {
    for (auto module :
         llvm::make_early_inc_range(getOperation().getOps<gpu::GPUModuleOp>()))
      if (failed(assemble(module, ptxOnly)))
        return signalPassFailure();
  }
};
} // namespace
