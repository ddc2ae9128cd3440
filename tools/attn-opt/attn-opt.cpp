//===- attn-opt.cpp - mlir-opt with the attn dialect ----------------------===//

#include "OutputFiles.h"
#include "Signals.h"
#include "Version.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Pipeline/Pipelines.h"
#include "attn/Pipeline/Source.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using ::attn::tools::OutputFiles;
using ::attn::tools::Problem;

/// The first words of the lines that are not indented, except for aliases.
static llvm::StringSet<> findOutermostWords(StringRef text) {
  llvm::StringSet<> words;
  for (StringRef line : llvm::split(text, '\n'))
    if (!line.empty() && !StringRef(" #!{}^%").contains(line.front()))
      words.insert(line.starts_with("//") ? line : line.split(' ').first);
  return words;
}

/// A mark would make a file differ from the standard output. So an earlier
/// output is known by its form: bytecode, or text that ends in an empty line
/// and has nothing outside its modules that `result` lacks, such as a comment.
static bool isGenerated(const std::filesystem::path &path, StringRef result) {
  auto file = llvm::MemoryBuffer::getFile(path.string());
  if (!file)
    return false;
  StringRef earlier = (*file)->getBuffer();
  if (earlier == result || isBytecode(**file))
    return true;
  llvm::StringSet<> usual = findOutermostWords(result),
                    found = findOutermostWords(earlier);
  usual.insert_range(
      ArrayRef<StringRef>{"module", "\"builtin.module\"()", "// -----"});
  return earlier.ends_with("\n\n") && !found.empty() &&
         llvm::all_of(found.keys(),
                      [&](StringRef word) { return usual.contains(word); });
}

static int fail(const Twine &message) {
  llvm::errs() << "attn-opt: error: " << message << '\n';
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  mlir::attn::registerDialects(registry);
  mlir::attn::registerStandInDialects(registry);
  mlir::attn::registerPasses();

  llvm::cl::SetVersionPrinter([](raw_ostream &os) {
    os << ::attn::tools::describeVersion("attn-opt");
  });
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "attn-opt\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  // Unlike mlir-opt, leave an earlier output file as it is on failure.
  llvm::InitLLVM init(argc, argv);
  ::attn::tools::handleSignals();
  auto source = mlir::attn::readSource(input);
  if (!source)
    return fail(llvm::toString(source.takeError()));
  auto run = [&](raw_ostream &os) {
    return asMainReturnCode(
        MlirOptMain(os, std::move(*source), registry, config));
  };
  if (output == "-") {
    int status = run(llvm::outs());
    llvm::outs().flush();
    std::error_code error = llvm::outs().error();
    llvm::outs().clear_error();
    return error ? fail("-: cannot write the file: " + error.message())
                 : status;
  }

  std::string result;
  llvm::raw_string_ostream os(result);
  OutputFiles files({input}, [&](const std::filesystem::path &path) {
    return isGenerated(path, result);
  });
  if (Problem problem = files.add(output))
    return fail(*problem);
  if (run(os) != EXIT_SUCCESS)
    return EXIT_FAILURE;
  Problem problem =
      files.commit({[&](std::ostream &stream) { stream << result; }});
  return problem ? fail(*problem) : EXIT_SUCCESS;
}
