//===- attn-compile.cpp - From an IR file to a shared library -------------===//

#include "attn/Conversion/Output.h"
#include "attn/Explain/Explain.h"
#include "attn/Pipeline/Compile.h"
#include "attn/Pipeline/Pipelines.h"
#include "attn/Pipeline/Source.h"
#include "attn/runtime.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

#include <dlfcn.h>
#include <filesystem>

using namespace mlir;
using namespace mlir::attn;
namespace cl = llvm::cl;

enum class Emit { Library, Ptx };
enum class Report { Text, Json, Html };

static cl::OptionCategory category("attn-compile options");
static cl::opt<std::string> input(cl::Positional, cl::Required,
                                  cl::desc("FILE"), cl::cat(category));
static cl::opt<std::string>
    output("o", cl::value_desc("OUT"), cl::cat(category),
           cl::desc("The library; its C header is OUT with the extension .h"));
static cl::list<std::string>
    targetNames("target", cl::CommaSeparated, cl::cat(category),
                cl::desc("cpu, cuda (the GPUs present), sm_80, sm_86, ..."));
static cl::opt<Emit> emit(
    "emit", cl::desc("What to write"), cl::cat(category),
    cl::values(clEnumValN(Emit::Library, "library", "A library (the default)"),
               clEnumValN(Emit::Ptx, "ptx", "All kernels as one PTX file")));
static cl::opt<Report> report(
    "explain", cl::ValueOptional, cl::cat(category),
    cl::desc("Instead, write what is parallel and what is sent, to OUT or the "
             "standard output"),
    cl::values(clEnumValN(Report::Text, "", ""),
               clEnumValN(Report::Text, "text", "For a terminal (the default)"),
               clEnumValN(Report::Json, "json", "With every rank's figures"),
               clEnumValN(Report::Html, "html", "One page, with pictures")));
static cl::opt<std::string> mesh("mesh", cl::value_desc("AXES"),
                                 cl::cat(category),
                                 cl::desc("Adds a mesh, such as dp=2,tp=4"));
static cl::list<std::string> shardings(
    "shard", cl::value_desc("NAMES=SPLITS"), cl::cat(category),
    cl::desc("Annotates arguments and results, such as 'arg{1,2}=[{}, {tp}]'"));
static cl::list<int64_t> plan(
    "plan", cl::CommaSeparated, cl::Hidden, cl::cat(category),
    cl::desc("Internal, for tuning: a GPU tile's rows,columns,warps[,stages]"));
static cl::list<int64_t> decodingPlan(
    "decoding-plan", cl::CommaSeparated, cl::Hidden, cl::cat(category),
    cl::desc("Internal, for tuning: a decoding tile's rows,columns,warps"));

static llvm::ExitOnError check("attn-compile: error: ");

static void require(bool condition, const Twine &message) {
  if (!condition)
    check(llvm::createStringError(message));
}

static SmallVector<Target> getPresentGpus() {
  auto succeed = [](attn_status status) {
    require(status == ATTN_OK, attn_last_error());
  };
  int count = 0, capability = 0;
  succeed(attn_gpu_count(&count));
  require(count > 0, "target 'cuda' needs a GPU and its driver; without them, "
                     "name an architecture such as sm_86");
  SmallVector<int> capabilities;
  for (int gpu : llvm::seq(count)) {
    succeed(attn_gpu_capability(gpu, &capability));
    capabilities.push_back(capability);
  }
  // An old card beside newer ones, for the display perhaps, is no error.
  SmallVector<Target> targets{
      check(Target::getForCapability(*llvm::max_element(capabilities)))};
  for (int each : capabilities)
    if (auto target = llvm::expectedToOptional(Target::getForCapability(each)))
      targets.push_back(*target);
  return targets;
}

static CompileOptions getOptions() {
  CompileOptions options;
  for (StringRef name : targetNames)
    for (const Target &target :
         name == "cuda" ? getPresentGpus()
                        : SmallVector<Target>{check(Target::parse(name))})
      if (!llvm::is_contained(options.targets, target))
        options.targets.push_back(target);
  options.plan.assign(plan.begin(), plan.end());
  options.decodingPlan.assign(decodingPlan.begin(), decodingPlan.end());

  StringRef stem = llvm::sys::path::stem(output);
  options.prefix =
      stem.size() > 3 && stem.starts_with("lib") ? stem.drop_front(3) : stem;

  Dl_info runtime;
  dladdr(dlsym(RTLD_NEXT, "attn_call"), &runtime);
  options.runtimeLibrary = std::filesystem::canonical(runtime.dli_fname);
  return options;
}

static void requireWritable(StringRef path) {
  require(!path.empty(), "the name of the output file is empty");
  require(!llvm::sys::fs::is_directory(path), "'" + path + "' is a folder");
  require(!llvm::sys::fs::equivalent(path, input),
          "'" + path + "' is the input");
}

static LogicalResult compile(ModuleOp module, const CompileOptions &options) {
  // A copy, because the linker resets all command-line options.
  std::string path = output;
  requireWritable(path);
  if (emit == Emit::Ptx) {
    FailureOr<std::string> ptx = compileToPtx(module, options);
    if (succeeded(ptx))
      check(writeOutput(path, *ptx));
    return ptx;
  }

  SmallString<64> header(path);
  llvm::sys::path::replace_extension(header, "h");
  require(path != "-" && header != path,
          "'" + path + "' cannot be a library; name it like libmodel.so");
  requireWritable(header);
  FailureOr<CompiledLibrary> library = compileToLibrary(module, options);
  if (succeeded(library))
    check(writeOutput(path, library->sharedObject,
                      [&] { return writeOutput(header, library->header); }));
  return library;
}

static LogicalResult writeReport(ModuleOp module) {
  std::string path = output.getNumOccurrences() ? output.getValue() : "-";
  requireWritable(path);
  FailureOr<Explanation> explanation = explain(module);
  if (failed(explanation))
    return failure();
  auto print = report == Report::Json   ? printJson
               : report == Report::Html ? printHtml
                                        : printText;
  std::string text;
  llvm::raw_string_ostream os(text);
  print(*explanation, os);
  check(writeOutput(path, text));
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  require(cl::ParseCommandLineOptions(
              argc, argv, "Compiles sharded attention\n", &llvm::errs()),
          "invalid command line; see --help");
  bool explains = report.getNumOccurrences();
  CompileOptions options;
  if (explains) {
    require(!emit.getNumOccurrences(),
            "--explain and --emit exclude each other");
    // The report is the same for all targets, so `cuda` needs no GPU here.
    for (StringRef name : targetNames)
      if (name != "cuda")
        check(Target::parse(name));
  } else {
    require(!targetNames.empty(), "--target is missing; see --help");
    require(output.getNumOccurrences(), "-o is missing; see --help");
    options = getOptions();
  }

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(check(readSource(input)), SMLoc());
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module || failed(annotate(*module, mesh, shardings)) ||
      failed(explains ? writeReport(*module) : compile(*module, options)))
    return EXIT_FAILURE;
  return EXIT_SUCCESS;
}
