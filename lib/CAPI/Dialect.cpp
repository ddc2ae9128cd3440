//===- Dialect.cpp - The dialect and its passes, from C -------------------===//

#include "attn-c/Dialect.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Registration.h"

#include <mutex>

using namespace mlir;
using namespace mlir::attn;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Attn, attn, AttnDialect)

void attnRegisterDialects(MlirDialectRegistry registry) {
  registerShardingDialects(*unwrap(registry));
}

void attnRegisterPasses() {
  static std::once_flag registered;
  std::call_once(registered, registerShardingPassesAndPipeline);
}

void attnBuildShardingPipeline(MlirOpPassManager pm, unsigned flags) {
  ShardingPipelineOptions options;
  options.raise = (flags & AttnRaise) != 0;
  options.allFunctions = (flags & AttnAllFunctions) != 0;
  options.decompose = (flags & AttnDecompose) != 0;
  buildShardingPipelineWith(*unwrap(pm), options);
}

bool attnAttributeIsASharding(MlirAttribute attribute) {
  return isa_and_present<ShardingAttr>(unwrap(attribute));
}

static ArrayRef<StringAttr> getAxes(MlirAttribute sharding,
                                    intptr_t dimension) {
  return cast<ShardingAttr>(unwrap(sharding)).getSplits()[dimension].getAxes();
}

intptr_t attnShardingGetNumAxes(MlirAttribute sharding, intptr_t dimension) {
  return std::ssize(getAxes(sharding, dimension));
}

MlirStringRef attnShardingGetAxis(MlirAttribute sharding, intptr_t dimension,
                                  intptr_t position) {
  return wrap(getAxes(sharding, dimension)[position].getValue());
}
