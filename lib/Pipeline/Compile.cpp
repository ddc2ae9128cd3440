//===- Compile.cpp - From a module to a shared library --------------------===//
//
// Each target gets its own copy of the host program as one object, and the
// CPU's kernels as others. A last object describes them all to the runtime.
//
//===----------------------------------------------------------------------===//

#include "attn/Pipeline/Compile.h"

#include "CpuKernels.h"
#include "Interface.h"
#include "Link.h"
#include "attn/Conversion/Passes.h"
#include "attn/Conversion/ToLLVM/BFloat16.h"
#include "attn/Conversion/ToLLVM/CodeGen.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Pipeline/Pipelines.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult runPasses(ModuleOp module, const PassRunner &runner,
                               const Twine &step,
                               function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return runner ? runner(pm, module, step.str()) : pm.run(module);
}

void attn::assumeGpuNodes(ModuleOp module) {
  constexpr int64_t kGpusPerNode = 8;
  if (Mesh::of(module).hasLinks())
    return;
  for (MeshOp mesh : module.getOps<MeshOp>())
    mesh->setDiscardableAttr(AttnDialect::kRanksPerNode,
                             Builder(module).getI64IntegerAttr(kGpusPerNode));
}

/// Runs the stages that are the same for every target.
static FailureOr<LibraryInterface> prepare(ModuleOp module,
                                           const CompileOptions &options) {
  hideLargeConstants(module);
  if (llvm::any_of(options.targets, std::mem_fn(&Target::isGpu)))
    assumeGpuNodes(module);
  if (failed(runPasses(module, options.passRunner, "Sharding",
                       [](OpPassManager &pm) {
                         ShardingPipelineOptions sharding;
                         sharding.raise = true;
                         sharding.allFunctions = true;
                         buildShardingPipelineWith(pm, sharding);
                         pm.addPass(createSymbolDCEPass());
                       })))
    return failure();
  FailureOr<LibraryInterface> library =
      LibraryInterface::read(module, options.prefix);
  BufferPipelineOptions buffers;
  buffers.leastPipelinedBytes = options.leastPipelinedBytes;
  if (failed(library) || failed(runPasses(module, options.passRunner, "Buffers",
                                          [&](OpPassManager &pm) {
                                            buildBufferPipeline(pm, buffers);
                                          })))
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
      module, options.passRunner, "Kernels for " + target.name,
      [&](OpPassManager &pm) { buildKernelPipeline(pm, pipeline); });
}

/// Host code that only drives a GPU must run on any processor of its kind.
static Target getPlainHost(const CompileOptions &options) {
  Target arm = llvm::cantFail(Target::parse("cpu_neon"));
  return llvm::is_contained(options.targets, arm)
             ? arm
             : llvm::cantFail(Target::parse("cpu_baseline"));
}

static LogicalResult append(SmallVectorImpl<std::string> &objects,
                            FailureOr<std::string> object) {
  if (failed(object))
    return failure();
  objects.push_back(std::move(*object));
  return success();
}

static LogicalResult compileForTarget(OwningOpRef<ModuleOp> module,
                                      const LibraryInterface &library,
                                      LibraryInterface::TargetBuild &build,
                                      const CompileOptions &options,
                                      SmallVectorImpl<std::string> &objects) {
  const Target &target = build.target;
  Location loc = module->getLoc();
  if (failed(generateKernels(*module, target, options, /*ptxOnly=*/false)))
    return failure();
  if (target.isGpu())
    module->walk([&](rt::LaunchOp launch) {
      build.sharedBytes =
          std::max<int64_t>(build.sharedBytes, launch.getScratchBytes());
    });
  SmallVector<StringRef> cpuKernels;
  for (auto kernel : module->getOps<LLVM::LLVMFuncOp>())
    if (!kernel.isExternal())
      cpuKernels.push_back(kernel.getName());
  if (failed(runPasses(
          *module, options.passRunner, "Host code for " + target.name,
          [](OpPassManager &pm) { pm.addPass(createLowerHostPass()); })))
    return failure();

  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> host =
      translateModuleToLLVMIR(*module, llvmContext);
  if (!host)
    return failure();
  module = nullptr;
  for (const LibraryInterface::Function &function : library.functions) {
    llvm::Function *body =
        host->getFunction((kBodyPrefix + function.signature.name).str());
    body->setName(LibraryInterface::getBodySymbol(function, target));
    body->setVisibility(llvm::GlobalValue::HiddenVisibility);
  }

  FailureOr<SmallVector<std::string>> kernels =
      compileCpuKernels(loc, *host, cpuKernels, target);
  if (failed(kernels))
    return failure();
  llvm::append_range(objects, *kernels);
  // A body does a little arithmetic between calls. Optimising that, or only
  // allocating its registers well, takes time quadratic in a model's layers.
  return append(objects,
                generateCode(loc, *host,
                             target.isGpu() ? getPlainHost(options) : target,
                             /*optimizes=*/false));
}

static uint64_t hashObjects(ArrayRef<std::string> objects) {
  llvm::SHA256 hash;
  for (const std::string &object : objects)
    hash.update(object);
  return llvm::support::endian::read64le(hash.final().data());
}

FailureOr<CompiledLibrary>
attn::compileToLibrary(ModuleOp module, const CompileOptions &options) {
  FailureOr<LibraryInterface> library = prepare(module, options);
  if (failed(library))
    return failure();

  SmallVector<std::string> objects;
  SmallVector<LibraryInterface::TargetBuild> builds;
  for (const Target &target : options.targets) {
    if (&target != llvm::find(options.targets, target))
      continue;
    builds.push_back({target});
    if (failed(compileForTarget(module.clone(), *library, builds.back(),
                                options, objects)))
      return failure();
  }

  llvm::LLVMContext llvmContext;
  llvm::Module descriptors("descriptors", llvmContext);
  library->define(descriptors, builds, hashObjects(objects));
  defineBFloat16Rounding(descriptors);
  if (failed(append(objects,
                    generateCode(module.getLoc(), descriptors,
                                 getPlainHost(options), /*optimizes=*/false))))
    return failure();

  FailureOr<std::string> sharedObject = linkSharedObject(
      module.getLoc(), objects, findConstants(module), options.runtimeLibrary);
  if (failed(sharedObject))
    return failure();
  return CompiledLibrary{std::move(*sharedObject), library->printHeader()};
}

FailureOr<std::string> attn::compileToPtx(ModuleOp module,
                                          const CompileOptions &options) {
  if (options.targets.size() != 1 || !options.targets.front().isGpu())
    return emitError(module.getLoc(), "PTX needs exactly one target, a GPU");
  if (failed(prepare(module, options)) ||
      failed(generateKernels(module, options.targets.front(), options,
                             /*ptxOnly=*/true)))
    return failure();
  gpu::BinaryOp binary = *module.getOps<gpu::BinaryOp>().begin();
  return cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject().str();
}

LogicalResult attn::annotate(ModuleOp module, StringRef mesh,
                             ArrayRef<std::string> shardings,
                             const PassRunner &runner) {
  return runPasses(module, runner, "Annotations", [&](OpPassManager &pm) {
    pm.addPass(createImportPass());
    pm.addPass(createAnnotatePass({mesh.str(), llvm::to_vector(shardings)}));
  });
}

FailureOr<std::string> attn::compileToRaisedIr(ModuleOp module,
                                               const PassRunner &runner) {
  if (failed(runPasses(module, runner, "Raising", [](OpPassManager &pm) {
        pm.addPass(createImportPass());
        pm.addPass(createRaisePass());
        pm.addPass(createSymbolDCEPass());
      })))
    return failure();
  std::string text;
  llvm::raw_string_ostream(text) << module << '\n';
  return text;
}

FailureOr<Explanation> attn::explain(ModuleOp module,
                                     const PassRunner &runner) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(AttnDialect::kPartitioned))
      return function.emitError(
          "cannot explain a function that is already "
          "partitioned; pass the program that it is from");
  Explanation explanation;
  SmallVector<std::pair<Location, std::string>, 0> remarks;
  // It handles nothing, so that the caller's handler still sees it all.
  ScopedDiagnosticHandler listener(module.getContext(), [&](Diagnostic &said) {
    if (said.getSeverity() == DiagnosticSeverity::Remark)
      remarks.emplace_back(said.getLocation(), said.str());
    return failure();
  });
  if (failed(runPasses(module, runner, "Sharding", [&](OpPassManager &pm) {
        pm.addPass(createImportPass());
        pm.addPass(createRaisePass());
        pm.addPass(createPropagateShardingPass());
        pm.addPass(createExplainingPartitionPass(explanation));
      })))
    return failure();
  explanation.remarks = std::move(remarks);
  return explanation;
}
