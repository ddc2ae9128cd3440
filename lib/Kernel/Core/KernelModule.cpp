//===- KernelModule.cpp - The kernels of one target -----------------------===//

#include "KernelModule.h"

using namespace mlir;
using namespace mlir::attn;

KernelModule::KernelModule(ModuleOp module, const Backend &backend)
    : module(module), backend(backend),
      container(backend.createContainer(module)) {
  if (container.getOp() != module)
    SymbolTable(module).insert(container.getOp());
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
  if (container.getOp() == module)
    return symbol;
  return SymbolRefAttr::get(SymbolTable::getSymbolName(container.getOp()),
                            symbol);
}
