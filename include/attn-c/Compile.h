//===- Compile.h - The whole compiler, from C -------------------*- C++ -*-===//

#ifndef ATTN_C_COMPILE_H
#define ATTN_C_COMPILE_H

#include "attn-c/Dialect.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Adds all that `attnCompileLibrary` needs in the module's context.
MLIR_CAPI_EXPORTED void
attnRegisterCompilerDialects(MlirDialectRegistry registry);

/// Compiles a copy of `module` for `targets`, such as "sm_90a,cpu", and passes
/// the bytes of a shared library to `onLibrary` and its C header to `onHeader`.
/// Function `@f` becomes `PREFIX_f`. `runtimeLibrary` is the path of
/// libattn_runtime.so. Linking resets the process's `llvm::cl` options.
MLIR_CAPI_EXPORTED MlirLogicalResult attnCompileLibrary(
    MlirModule module, MlirStringRef targets, MlirStringRef prefix,
    MlirStringRef runtimeLibrary, MlirStringCallback onLibrary,
    MlirStringCallback onHeader, void *userData);

#ifdef __cplusplus
}
#endif

#endif // ATTN_C_COMPILE_H
