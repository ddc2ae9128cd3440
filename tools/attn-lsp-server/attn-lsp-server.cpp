//===- attn-lsp-server.cpp - A language server for editors ----------------===//

#include "Version.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Pipeline/Pipelines.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

using namespace mlir;

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  mlir::attn::registerDialects(registry);
  mlir::attn::registerStandInDialects(registry);
  llvm::cl::SetVersionPrinter([](raw_ostream &os) {
    os << ::attn::tools::describeVersion("attn-lsp-server");
  });
  return failed(MlirLspServerMain(argc, argv, registry));
}
