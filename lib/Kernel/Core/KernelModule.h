//===- KernelModule.h - The kernels of one target -------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_KERNELMODULE_H
#define ATTN_LIB_KERNEL_CORE_KERNELMODULE_H

#include "Backend.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::attn {

class KernelModule {
public:
  KernelModule(ModuleOp module, const Backend &backend);

  const Backend &getBackend() const { return backend; }

  /// Adds `kernel` unless an equal one is there, and returns the one to launch.
  SymbolRefAttr insert(StringRef name, OwningOpRef<LLVM::LLVMFuncOp> kernel);

private:
  ModuleOp module;
  const Backend &backend;
  SymbolTable container;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_KERNELMODULE_H
