//===- attn-lsp-server.cpp - A language server for editors ----------------===//

#include "attn/Pipeline/Pipelines.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

using namespace mlir;

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  attn::registerDialects(registry);
  return failed(MlirLspServerMain(argc, argv, registry));
}
