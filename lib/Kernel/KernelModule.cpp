//===- KernelModule.cpp - The kernels of one target -----------------------===//

#include "KernelModule.h"

#include "CPU/Task.h"
#include "Hopper/Block.h"
#include "Hopper/BulkSum.h"
#include "NVIDIA/Plans.h"

using namespace mlir;
using namespace mlir::attn;

KernelModule::KernelModule(ModuleOp module, Target target, ForcedPlans forced)
    : target(target), forced(forced), container(module) {
  if (!target.isGpu())
    return;
  ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
  gpu::GPUModuleOp kernels = nvidia::createKernelModule(builder, target);
  container.insert(kernels);
  container = SymbolTable(kernels);
}

Plan KernelModule::getGpuPlan(const KernelShape &shape) const {
  Plan plan = nvidia::choosePlan(target, shape);
  if (shape.kind == KernelKind::Decoding)
    return forced.decoding.value_or(plan);
  // On sm_90a, f32 and f64 keep their sequential plans.
  bool fits = shape.hasProducts() && shape.kind != KernelKind::BiasGradient &&
              shape.kind != KernelKind::WeightSums &&
              plan.isPipelined() == target.hasHopperKernels();
  return fits ? forced.usual.value_or(plan) : plan;
}

std::unique_ptr<Workgroup>
KernelModule::createWorkgroup(Location loc, const KernelShape &shape) const {
  if (!target.isGpu())
    return cpu::createTask(loc, target, shape);
  Plan plan = getGpuPlan(shape);
  if (plan.isPipelined())
    return std::make_unique<hopper::Block>(loc, plan, shape.element);
  return std::make_unique<nvidia::Block>(loc, plan, shape.element);
}

static void declareCallees(LLVM::LLVMFuncOp kernel, SymbolTable &module) {
  kernel.walk([&](LLVM::CallOp call) {
    StringRef name = *call.getCallee();
    if (module.lookup(name))
      return;
    OpBuilder detached(kernel.getContext());
    module.insert(LLVM::LLVMFuncOp::create(detached, kernel.getLoc(), name,
                                           call.getCalleeFunctionType()));
  });
}

SymbolRefAttr KernelModule::insert(StringRef name,
                                   OwningOpRef<LLVM::LLVMFuncOp> kernel) {
  auto known = container.getOp()->getRegion(0).getOps<LLVM::LLVMFuncOp>();
  auto twin = llvm::find_if(known, [&](LLVM::LLVMFuncOp other) {
    return OperationEquivalence::isRegionEquivalentTo(
        &other.getBody(), &kernel->getBody(),
        OperationEquivalence::IgnoreLocations);
  });
  FlatSymbolRefAttr symbol;
  if (twin != known.end()) {
    symbol = SymbolRefAttr::get(*twin);
  } else {
    declareCallees(*kernel, container);
    kernel->setName(name);
    symbol = SymbolRefAttr::get(container.insert(kernel.release()));
  }
  if (!target.isGpu())
    return symbol;
  return SymbolRefAttr::get(SymbolTable::getSymbolName(container.getOp()),
                            symbol);
}

std::optional<SumFormat>
KernelModule::getSumFormat(const KernelShape &shape) const {
  if (!target.isGpu())
    return SumFormat{.isOrdered = true};
  if (!nvidia::usesTensorCores(shape.element))
    return std::nullopt;
  Plan plan = getGpuPlan(shape);
  return plan.isPipelined() ? hopper::BulkSum::getFormat(plan, shape)
                            : SumFormat();
}

bool KernelModule::fitsBothKeyGradients(const KernelShape &shape) const {
  return !target.isGpu() || nvidia::fitsBothKeyGradients(shape);
}
