//===- attn-compile.cpp - From an IR file to a shared library -------------===//

#include "Generated.h"
#include "OutputFiles.h"
#include "Signals.h"
#include "Version.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Explain/Explain.h"
#include "attn/Pipeline/Compile.h"
#include "attn/Pipeline/Pipelines.h"
#include "attn/Pipeline/Source.h"
#include "attn/runtime.h"
#include "mlir/IR/AsmState.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"

#include <dlfcn.h>
#include <filesystem>

using namespace mlir;
using namespace mlir::attn;
using ::attn::tools::OutputFiles;
using ::attn::tools::Problem;
namespace cl = llvm::cl;

enum class Emit { Library, Ptx, Mlir };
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
               clEnumValN(Emit::Ptx, "ptx", "All kernels as one PTX file"),
               clEnumValN(Emit::Mlir, "mlir", "The program after raising")));
static cl::opt<Report> report(
    "explain", cl::ValueOptional, cl::cat(category),
    cl::desc("Instead, write what is parallel and what is sent, to OUT or the "
             "standard output"),
    cl::values(clEnumValN(Report::Text, "", ""),
               clEnumValN(Report::Text, "text", "For a terminal (the default)"),
               clEnumValN(Report::Json, "json", "With every rank's figures"),
               clEnumValN(Report::Html, "html", "One page, with pictures")));
static cl::opt<std::string> runtimeLibrary(
    "runtime", cl::value_desc("FILE"), cl::cat(category),
    cl::desc("The libattn_runtime.so to link with, such as an Arm host's"));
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
static cl::opt<int64_t> leastPipelinedBytes(
    "least-pipelined-bytes", cl::init(-1), cl::Hidden, cl::cat(category),
    cl::desc(
        "Internal, for tuning: from which size collectives run in chunks"));

constexpr const char *kErrorPrefix = "attn-compile: error: ";
static llvm::ExitOnError check(kErrorPrefix);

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
  std::optional<std::string> choice =
      llvm::sys::Process::GetEnv("ATTN_BLACKWELL");
  bool wantsBlackwell = choice == "1";
  // An old card beside newer ones, for the display perhaps, is no error.
  SmallVector<Target> targets{check(Target::getForCapability(
      *llvm::max_element(capabilities), wantsBlackwell))};
  for (int each : capabilities)
    if (auto target = llvm::expectedToOptional(
            Target::getForCapability(each, wantsBlackwell)))
      targets.push_back(*target);
  Target own = check(Target::getForCapability(*llvm::max_element(capabilities),
                                              /*mayBeBlackwell=*/true));
  if (!choice && own.kind == Target::Blackwell)
    llvm::errs()
        << "attn-compile: note: the kernels of " << own.name
        << " have only been simulated; ATTN_BLACKWELL=1 chooses them\n";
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
  options.leastPipelinedBytes = leastPipelinedBytes;

  StringRef stem = llvm::sys::path::stem(output);
  options.prefix =
      stem.size() > 3 && stem.starts_with("lib") ? stem.drop_front(3) : stem;

  Dl_info runtime;
  dladdr(dlsym(RTLD_NEXT, "attn_call"), &runtime);
  options.runtimeLibrary =
      runtimeLibrary.empty()
          ? std::filesystem::canonical(runtime.dli_fname)
          : std::filesystem::absolute(runtimeLibrary.getValue());
  return options;
}

using Contents = SmallVector<std::string, 2>;

/// A library comes with its header.
static SmallVector<std::string> listOutputs(bool explains) {
  if (explains)
    return {output.getNumOccurrences() ? output.getValue() : "-"};
  if (emit != Emit::Library)
    return {output};
  SmallString<64> header(output);
  llvm::sys::path::replace_extension(header, "h");
  require(output != "-" && header != output,
          "'" + output + "' cannot be a library; name it like libmodel.so");
  return {output, std::string(header)};
}

static FailureOr<Contents> compile(ModuleOp module,
                                   const CompileOptions &options) {
  Contents contents;
  if (emit != Emit::Library) {
    FailureOr<std::string> text =
        emit == Emit::Ptx ? compileToPtx(module, options)
                          : compileToRaisedIr(module, options.passRunner);
    if (failed(text))
      return failure();
    contents.push_back(
        (emit == Emit::Mlir ? "// Generated by attn-compile.\n" : "") + *text);
    return contents;
  }
  FailureOr<CompiledLibrary> library = compileToLibrary(module, options);
  if (failed(library))
    return failure();
  contents.push_back(std::move(library->sharedObject));
  contents.push_back(std::move(library->header));
  return contents;
}

static FailureOr<Contents> printReport(ModuleOp module,
                                       const PassRunner &runner) {
  FailureOr<Explanation> explanation = explain(module, runner);
  if (failed(explanation))
    return failure();
  auto print = report == Report::Json   ? printJson
               : report == Report::Html ? printHtml
                                        : printText;
  Contents contents(1);
  llvm::raw_string_ostream os(contents.front());
  print(*explanation, os);
  return contents;
}

/// Returns instead of exiting, so that the temporary files are removed.
static int write(OutputFiles &files, const Contents &contents) {
  std::vector<OutputFiles::Writer> writers;
  for (const std::string &content : contents)
    writers.emplace_back([&](std::ostream &stream) { stream << content; });
  Problem problem = files.commit(writers);
  if (problem)
    llvm::errs() << kErrorPrefix << *problem << '\n';
  return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  ::attn::tools::handleSignals();
  cl::HideUnrelatedOptions(category);
  // The options that print IR take the names of passes.
  registerPasses();
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  cl::SetVersionPrinter([](raw_ostream &os) {
    os << ::attn::tools::describeVersion("attn-compile");
  });
  require(cl::ParseCommandLineOptions(
              argc, argv, "Compiles sharded attention\n", &llvm::errs()),
          "invalid command line; see --help");
  bool explains = report.getNumOccurrences(), explainsForGpu = false;
  CompileOptions options;
  if (explains) {
    require(!emit.getNumOccurrences(),
            "--explain and --emit exclude each other");
    // The report is the same for all GPUs, so `cuda` needs none here.
    for (StringRef name : targetNames)
      explainsForGpu |= name == "cuda" || check(Target::parse(name)).isGpu();
  } else {
    require(!targetNames.empty() || emit == Emit::Mlir,
            "--target is missing; see --help");
    require(output.getNumOccurrences(), "-o is missing; see --help");
    options = getOptions();
  }
  OutputFiles files({input}, isGeneratedByCompiler);
  for (const std::string &name : listOutputs(explains))
    if (Problem problem = files.add(name))
      check(llvm::createStringError(*problem));

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  registerStandInDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  DefaultTimingManager timing;
  applyDefaultTimingManagerCLOptions(timing);
  TimingScope total = timing.getRootScope();
  options.passRunner = [&](PassManager &pm, ModuleOp module, StringRef step) {
    TimingScope scope = total.nest(step);
    pm.enableTiming(scope);
    return failed(applyPassManagerCLOptions(pm)) ? failure() : pm.run(module);
  };
  OwningOpRef<ModuleOp> module = check(parseProgram(input, sources, &context));
  if (!module || failed(annotate(*module, mesh, shardings, options.passRunner)))
    return EXIT_FAILURE;
  if (explainsForGpu)
    assumeGpuNodes(*module);
  FailureOr<Contents> contents = explains
                                     ? printReport(*module, options.passRunner)
                                     : compile(*module, options);
  return failed(contents) ? EXIT_FAILURE : write(files, *contents);
}
