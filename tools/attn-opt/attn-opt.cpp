//===- attn-opt.cpp - mlir-opt with the attn dialect ----------------------===//

#include "attn/Conversion/Output.h"
#include "attn/Pipeline/Pipelines.h"
#include "attn/Pipeline/Source.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  attn::registerDialects(registry);
  attn::registerPasses();

  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "attn-opt\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  // Unlike mlir-opt, leave an earlier output file as it is on failure.
  llvm::InitLLVM init(argc, argv);
  llvm::ExitOnError check("attn-opt: error: ");
  std::unique_ptr<llvm::MemoryBuffer> source = check(attn::readSource(input));
  std::string result;
  llvm::raw_string_ostream buffer(result);
  if (failed(MlirOptMain(
          output == "-" ? static_cast<raw_ostream &>(llvm::outs()) : buffer,
          std::move(source), registry, config)))
    return EXIT_FAILURE;
  check(attn::writeOutput(output, result));
}
