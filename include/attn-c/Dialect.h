//===- Dialect.h - The dialect and its passes, from C -----------*- C++ -*-===//

#ifndef ATTN_C_DIALECT_H
#define ATTN_C_DIALECT_H

// As in MLIR's C API, no function takes ownership of an argument, and errors
// are diagnostics of the context.

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Attn, attn);

/// Adds the attn dialect and the upstream dialects that its passes work on.
MLIR_CAPI_EXPORTED void attnRegisterDialects(MlirDialectRegistry registry);

/// Lets `mlirParsePassPipeline` find the sharding passes and
/// `attn-shard-pipeline`. It may be called more than once.
MLIR_CAPI_EXPORTED void attnRegisterPasses(void);

/// The options of `attn-shard-pipeline`, to be joined with `|`.
enum AttnShardingFlags {
  AttnRaise = 1,
  AttnAllFunctions = 2,
  AttnDecompose = 4,
};

/// Adds `attn-shard-pipeline` to a pass manager for modules.
MLIR_CAPI_EXPORTED void attnBuildShardingPipeline(MlirOpPassManager pm,
                                                  unsigned flags);

MLIR_CAPI_EXPORTED bool attnAttributeIsASharding(MlirAttribute attribute);

/// How many mesh axes split a dimension of the tensor, and their names, the
/// most major first.
MLIR_CAPI_EXPORTED intptr_t attnShardingGetNumAxes(MlirAttribute sharding,
                                                   intptr_t dimension);
MLIR_CAPI_EXPORTED MlirStringRef attnShardingGetAxis(MlirAttribute sharding,
                                                     intptr_t dimension,
                                                     intptr_t position);

#ifdef __cplusplus
}
#endif

#endif // ATTN_C_DIALECT_H
