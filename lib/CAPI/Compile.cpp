//===- Compile.cpp - The whole compiler, from C ---------------------------===//

#include "attn-c/Compile.h"

#include "attn/Pipeline/Compile.h"
#include "attn/Pipeline/Pipelines.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

using namespace mlir;
using namespace mlir::attn;

void attnRegisterCompilerDialects(MlirDialectRegistry registry) {
  registerAllDialects(*unwrap(registry));
  registerAllExtensions(*unwrap(registry));
  registerDialects(*unwrap(registry));
}

MlirLogicalResult attnCompileLibrary(MlirModule module, MlirStringRef targets,
                                     MlirStringRef prefix,
                                     MlirStringRef runtimeLibrary,
                                     MlirStringCallback onLibrary,
                                     MlirStringCallback onHeader,
                                     void *userData) {
  CompileOptions options;
  options.prefix = unwrap(prefix);
  options.runtimeLibrary = unwrap(runtimeLibrary);
  for (StringRef name : llvm::split(unwrap(targets), ',')) {
    llvm::Expected<Target> target = Target::parse(name);
    if (!target)
      return wrap(
          emitError(unwrap(module).getLoc(), toString(target.takeError())));
    options.targets.push_back(*target);
  }
  OwningOpRef<ModuleOp> copy = unwrap(module).clone();
  FailureOr<CompiledLibrary> library = compileToLibrary(*copy, options);
  if (failed(library))
    return mlirLogicalResultFailure();
  onLibrary(wrap(StringRef(library->sharedObject)), userData);
  onHeader(wrap(StringRef(library->header)), userData);
  return mlirLogicalResultSuccess();
}
