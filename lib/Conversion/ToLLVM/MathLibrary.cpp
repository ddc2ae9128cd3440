//===- MathLibrary.cpp - The functions that regions call ------------------===//

#include "MathLibrary.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult linkLibdevice(Location loc, llvm::Module &module) {
  std::string path =
      llvm::sys::Process::GetEnv("ATTN_LIBDEVICE").value_or(LIBDEVICE);
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return emitError(loc, "cannot read ")
           << path << " (set ATTN_LIBDEVICE to a libdevice.10.bc): "
           << problem.getMessage();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  auto hideCopies = [](llvm::Module &linked, const llvm::StringSet<> &copies) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
      return !copies.contains(value.getName());
    });
  };
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded, hideCopies))
    return emitError(loc, "cannot link ") << path;
  return success();
}

LogicalResult attn::linkMathLibrary(Location loc, llvm::Module &module,
                                    const Target &target) {
  bool isCalled = false;
  for (llvm::Function &function : module) {
    StringRef name = function.getName();
    if (!function.isDeclaration() || !name.consume_front(kMathLibraryPrefix))
      continue;
    isCalled = true;
    function.setName((target.isGpu() ? "__nv_" : "") + name.str());
    // Nothing reads errno, so a call may leave a loop or be dropped.
    function.setDoesNotAccessMemory();
    function.setDoesNotThrow();
    function.setWillReturn();
  }
  return isCalled && target.isGpu() ? linkLibdevice(loc, module) : success();
}
