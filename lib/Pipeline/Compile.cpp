//===- Compile.cpp - From a module to a shared library --------------------===//
//
// Each target gets its own copy of the host program, with its kernels, as one
// object. A last object describes them all to the runtime.
//
//===----------------------------------------------------------------------===//

#include "attn/Pipeline/Compile.h"

#include "Interface.h"
#include "Link.h"
#include "attn/Conversion/CodeGen.h"
#include "attn/Conversion/Passes.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Pipeline/Pipelines.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult runPasses(ModuleOp module,
                               function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return pm.run(module);
}

/// Runs the stages that are the same for every target.
static FailureOr<LibraryInterface> prepare(ModuleOp module, StringRef prefix) {
  if (failed(runPasses(module, [](OpPassManager &pm) {
        ShardingPipelineOptions options;
        options.raise = true;
        options.allFunctions = true;
        buildShardingPipelineWith(pm, options);
        pm.addPass(createSymbolDCEPass());
      })))
    return failure();
  FailureOr<LibraryInterface> library = LibraryInterface::read(module, prefix);
  if (failed(library) || failed(runPasses(module, buildBufferPipeline)))
    return failure();
  return library;
}

static LogicalResult generateKernels(ModuleOp module, const Target &target,
                                     const CompileOptions &options,
                                     bool ptxOnly) {
  TargetPipelineOptions pipeline;
  pipeline.target = target.name.str();
  pipeline.plan = options.plan;
  pipeline.decodingPlan = options.decodingPlan;
  pipeline.ptxOnly = ptxOnly;
  return runPasses(
      module, [&](OpPassManager &pm) { buildKernelPipeline(pm, pipeline); });
}

/// Host code that only drives a GPU must run on any processor.
static Target getPlainHost() {
  return llvm::cantFail(Target::parse("cpu_baseline"));
}

static FailureOr<std::string> compileVariant(ModuleOp module,
                                             const LibraryInterface &library,
                                             LibraryInterface::Variant &variant,
                                             const CompileOptions &options) {
  const Target &target = variant.target;
  if (failed(generateKernels(module, target, options, /*ptxOnly=*/false)))
    return failure();
  if (target.isGpu())
    module.walk([&](rt::LaunchOp launch) {
      variant.sharedBytes =
          std::max<int64_t>(variant.sharedBytes, launch.getScratchBytes());
    });
  if (failed(runPasses(module, [](OpPassManager &pm) {
        pm.addPass(createLowerHostPass());
      })))
    return failure();

  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> host =
      translateModuleToLLVMIR(module, llvmContext);
  if (!host)
    return failure();
  for (const LibraryInterface::Function &function : library.functions) {
    llvm::Function *body =
        host->getFunction((kBodyPrefix + function.signature.name).str());
    body->setName(LibraryInterface::getBodySymbol(function, target));
    body->setVisibility(llvm::GlobalValue::HiddenVisibility);
    // It does a little arithmetic between calls, which is not worth the time
    // that optimising a model of many layers would take.
    body->addFnAttr(llvm::Attribute::OptimizeNone);
    body->addFnAttr(llvm::Attribute::NoInline);
  }
  return generateCode(module.getLoc(), *host,
                      target.isGpu() ? getPlainHost() : target);
}

FailureOr<CompiledLibrary>
attn::compileToLibrary(ModuleOp module, const CompileOptions &options) {
  FailureOr<LibraryInterface> library = prepare(module, options.prefix);
  if (failed(library))
    return failure();

  SmallVector<std::string> objects;
  auto addObject = [&](FailureOr<std::string> object) {
    if (succeeded(object))
      objects.push_back(std::move(*object));
    return LogicalResult(object);
  };
  SmallVector<LibraryInterface::Variant> variants;
  for (const Target &target : options.targets) {
    if (&target != llvm::find(options.targets, target))
      continue;
    OwningOpRef<ModuleOp> copy = module.clone();
    variants.push_back({target});
    if (failed(addObject(
            compileVariant(*copy, *library, variants.back(), options))))
      return failure();
  }

  llvm::LLVMContext llvmContext;
  llvm::Module descriptors("descriptors", llvmContext);
  library->define(descriptors, variants);
  if (failed(addObject(
          generateCode(module.getLoc(), descriptors, getPlainHost()))))
    return failure();

  FailureOr<std::string> sharedObject =
      linkSharedObject(module.getLoc(), objects, options.runtimeLibrary);
  if (failed(sharedObject))
    return failure();
  return CompiledLibrary{std::move(*sharedObject), library->printHeader()};
}

FailureOr<std::string> attn::compileToPtx(ModuleOp module,
                                          const CompileOptions &options) {
  if (options.targets.size() != 1 || !options.targets.front().isGpu())
    return emitError(module.getLoc(), "PTX needs exactly one target, a GPU");
  if (failed(prepare(module, options.prefix)) ||
      failed(generateKernels(module, options.targets.front(), options,
                             /*ptxOnly=*/true)))
    return failure();
  gpu::BinaryOp binary = *module.getOps<gpu::BinaryOp>().begin();
  return cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject().str();
}

LogicalResult attn::annotate(ModuleOp module, StringRef mesh,
                             ArrayRef<std::string> shardings) {
  return runPasses(module, [&](OpPassManager &pm) {
    pm.addPass(createAnnotatePass({mesh.str(), llvm::to_vector(shardings)}));
  });
}

FailureOr<Explanation> attn::explain(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(AttnDialect::kPartitioned))
      return function.emitError(
          "cannot explain a function that is already "
          "partitioned; pass the program that it is from");
  Explanation explanation;
  if (failed(runPasses(module, [&](OpPassManager &pm) {
        pm.addPass(createRaisePass());
        pm.addPass(createPropagateShardingPass());
        pm.addPass(createExplainingPartitionPass(explanation));
      })))
    return failure();
  return explanation;
}
