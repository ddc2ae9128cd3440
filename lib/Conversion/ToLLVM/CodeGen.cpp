//===- CodeGen.cpp - From upstream dialects to machine code ---------------===//

#include "attn/Conversion/ToLLVM/CodeGen.h"

#include "MathLibrary.h"
#include "attn/Conversion/ToLLVM/BFloat16.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;
using namespace mlir::attn;

HostTypeConverter::HostTypeConverter(MLIRContext *context)
    : LLVMTypeConverter(context) {
  addTypeAttributeConversion([context](BaseMemRefType, gpu::AddressSpaceAttr) {
    return Builder(context).getI64IntegerAttr(0);
  });
}

/// Lowering a loop moves all that follows it to a new block. From the first
/// loop on, that would take time and memory quadratic in a model's layers.
static void lowerLoopsBackwards(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  SmallVector<Operation *> ops;
  function.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumRegions() != 0)
      ops.push_back(op);
  });
  PatternRewriter rewriter(function.getContext());
  for (Operation *op : ops)
    std::ignore = applicator.matchAndRewrite(op, rewriter);
}

/// This op's folder creates constants by itself, which the conversion would not
/// notice and so leave behind.
static void foldStaticMetadata(memref::ExtractStridedMetadataOp op) {
  SmallVector<OpFoldResult> none;
  while (succeeded(op->fold(none)))
    ;
}

LogicalResult attn::convertToLLVM(Operation *module) {
  module->walk(lowerLoopsBackwards);
  module->walk(foldStaticMetadata);
  MLIRContext *context = module->getContext();
  HostTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  if (isa<ModuleOp>(module)) {
    // LLVM would call a library function for each conversion to bf16.
    RewritePatternSet bfloat(context);
    arith::populateExpandBFloat16Patterns(bfloat);
    walkAndApplyPatterns(module, std::move(bfloat));
  }

  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  target.addLegalOp(module->getName());
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module->walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

/// Barriers and the instructions of a whole warp must not be copied into the
/// arms of a branch. Only this attribute says so, and MLIR cannot set it.
static void makeAssemblyConvergent(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Kernels arrive with the vectors and the unrolling that they are meant to
  // have.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = false;
  tuning.LoopUnrolling = tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder passes(&machine, tuning);
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(components);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, components, modules);
  passes.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

FailureOr<std::string> attn::generateCode(Location loc, llvm::Module &module,
                                          const Target &target,
                                          bool optimizes) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });

  llvm::Triple triple(target.getTriple());
  std::string problem;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backend)
    return emitError(loc, "this LLVM cannot compile for ")
           << target.name << ": " << problem;
  std::unique_ptr<llvm::TargetMachine> machine(
      backend->createTargetMachine(triple, target.processor, target.features,
                                   llvm::TargetOptions(), llvm::Reloc::PIC_));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  if (failed(linkMathLibrary(loc, module, target)))
    return failure();
  if (target.isGpu())
    makeAssemblyConvergent(module);
  if (optimizes && triple.isX86() && !target.features.contains("avx512bf16"))
    moveBFloat16AsBits(module);
  if (optimizes)
    optimize(module, *machine);
  else
    machine->setOptLevel(llvm::CodeGenOptLevel::None);

  SmallString<0> code;
  llvm::raw_svector_ostream os(code);
  llvm::legacy::PassManager emitter;
  if (machine->addPassesToEmitFile(emitter, os, /*DwoOut=*/nullptr,
                                   target.isGpu()
                                       ? llvm::CodeGenFileType::AssemblyFile
                                       : llvm::CodeGenFileType::ObjectFile))
    return emitError(loc, "this LLVM cannot write code for ") << target.name;
  emitter.run(module);
  return std::string(code);
}
