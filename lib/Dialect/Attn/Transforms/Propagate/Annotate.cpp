//===- Annotate.cpp - A mesh and shardings from the command line ----------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/GlobPattern.h"

namespace mlir::attn {
#define GEN_PASS_DEF_ANNOTATEPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static LogicalResult addMesh(ModuleOp module, StringRef axes) {
  auto error = [&] {
    return emitError(module.getLoc(), "the mesh '") << axes << "' ";
  };
  if (Mesh::of(module).getSymbol())
    return error() << "is given, but the module has one";
  OpBuilder builder(module.getContext());
  SmallVector<StringRef> names;
  SmallVector<int64_t> sizes;
  IntegerAttr microBatches;
  for (StringRef axis : llvm::split(axes, ',')) {
    auto [name, text] = axis.split('=');
    int64_t size = 0;
    if (name.trim().empty() || text.trim().getAsInteger(10, size))
      return error() << "is not like dp=2,tp=4";
    if (name.trim() == AttnDialect::kMicroAxis && !microBatches) {
      microBatches = builder.getI64IntegerAttr(size);
      continue;
    }
    names.push_back(name.trim());
    sizes.push_back(size);
  }
  auto mesh = MeshOp::create(builder, module.getLoc(), "mesh",
                             builder.getStrArrayAttr(names), sizes);
  if (microBatches)
    mesh->setAttr(AttnDialect::kMicroBatches, microBatches);
  SymbolTable(module).insert(mesh, module.getBody()->begin());
  return success();
}

static Attribute parseSplits(FlatSymbolRefAttr mesh, StringRef splits,
                             std::string &problem) {
  ScopedDiagnosticHandler handler(
      mesh.getContext(),
      [&](Diagnostic &diagnostic) { problem = diagnostic.str(); });
  std::string text;
  llvm::raw_string_ostream(text)
      << "#attn.sharding<" << mesh << ", " << splits << ">";
  return parseAttribute(text, mesh.getContext());
}

namespace {
/// A glob over the names of arguments and results. It remembers which of the
/// alternatives in its braces have matched.
class NamePattern {
public:
  static llvm::Expected<NamePattern> parse(StringRef text);

  bool match(StringRef name);
  bool hasMatched() const { return isUsed; }
  std::optional<StringRef> findUnusedAlternative() const;

private:
  struct Alternative {
    StringRef text;
    /// With `text` in place of its braces. `pattern` points into it.
    std::unique_ptr<std::string> glob;
    llvm::GlobPattern pattern;
  };

  llvm::GlobPattern whole;
  bool isUsed = false;
  SmallVector<Alternative, 0> unused;
};
} // namespace

/// The next of `wanted` that is neither escaped nor in a class like `[,]`.
static size_t findSyntax(StringRef glob, StringRef wanted, size_t from) {
  for (; from < glob.size() && !wanted.contains(glob[from]); ++from) {
    if (glob[from] == '\\')
      ++from;
    else if (glob[from] == '[')
      from = glob.find(']', from + 2);
  }
  return from;
}

llvm::Expected<NamePattern> NamePattern::parse(StringRef text) {
  constexpr size_t kMaxAlternatives = 1 << 16;
  NamePattern names;
  if (llvm::Error error = llvm::GlobPattern::create(text, kMaxAlternatives)
                              .moveInto(names.whole))
    return error;
  for (size_t open = findSyntax(text, "{", 0); open < text.size();
       open = findSyntax(text, "{", open + 1)) {
    size_t close = findSyntax(text, "}", open);
    for (size_t start = open + 1, end; start <= close; start = end + 1) {
      end = findSyntax(text, ",}", start);
      StringRef alternative = text.slice(start, end);
      auto glob = std::make_unique<std::string>(
          (text.take_front(open) + alternative + text.substr(close + 1)).str());
      llvm::GlobPattern pattern =
          llvm::cantFail(llvm::GlobPattern::create(*glob, kMaxAlternatives));
      names.unused.push_back({alternative, std::move(glob), pattern});
    }
  }
  return names;
}

bool NamePattern::match(StringRef name) {
  if (!whole.match(name))
    return false;
  llvm::erase_if(unused, [&](const Alternative &alternative) {
    return alternative.pattern.match(name);
  });
  return isUsed = true;
}

std::optional<StringRef> NamePattern::findUnusedAlternative() const {
  if (unused.empty())
    return std::nullopt;
  return unused.front().text;
}

static LogicalResult addSharding(ModuleOp module, StringRef entry) {
  auto error = [&] {
    return emitError(module.getLoc(), "the sharding '") << entry << "' ";
  };
  FlatSymbolRefAttr mesh = Mesh::of(module).getSymbol();
  if (!mesh)
    return error() << "needs a mesh";
  auto [pattern, splits] = entry.split('=');
  llvm::Expected<NamePattern> names = NamePattern::parse(pattern.trim());
  if (!names)
    return error() << "has invalid names: "
                   << llvm::toString(names.takeError());
  std::string problem;
  bool isOnlyStage = splits.ltrim().starts_with("on");
  auto given = cast_if_present<ShardingAttr>(
      parseSplits(mesh, ((isOnlyStage ? "[] " : "") + splits).str(), problem));
  if (!given)
    return error() << "is not like arg0=[{dp}, ?]: " << problem;

  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || function.isExternal())
      continue;
    auto annotate = [&](NamedAttrList &attributes,
                        ArrayRef<SplitAttr> oldSplits,
                        StageAttr oldStage) -> LogicalResult {
      // Its body has the old sharding built in.
      if (function->hasAttr(AttnDialect::kPartitioned))
        return emitError(function.getLoc(), "the sharding '")
               << entry << "' cannot change @" << function.getName()
               << ", which is already partitioned; pass the program that it "
                  "is from";
      auto sharding = ShardingAttr::getChecked(
          error, module.getContext(), mesh,
          isOnlyStage ? oldSplits : given.getSplits(),
          given.getStage() ? given.getStage() : oldStage);
      if (sharding)
        attributes.set(AttnDialect::kSharding, sharding);
      return success(sharding != nullptr);
    };
    SignatureEditor signature(function);
    for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
      bool isNamed = names->match("arg" + std::to_string(index));
      if (auto named = argument.getLoc()->findInstanceOf<NameLoc>())
        isNamed |= names->match(named.getName());
      if (isNamed &&
          failed(annotate(signature.arguments[index], readSplits(argument),
                          readStage(argument))))
        return failure();
    }
    for (unsigned index : llvm::seq(function.getNumResults()))
      if (names->match("result" + std::to_string(index)) &&
          failed(annotate(signature.results[index],
                          readResultSplits(function, index),
                          readResultStage(function, index))))
        return failure();
  }
  if (!names->hasMatched())
    return error() << "names no argument or result";
  if (std::optional<StringRef> unused = names->findUnusedAlternative())
    return error() << "names no argument or result with its alternative '"
                   << *unused << "'";
  return success();
}

namespace {
struct AnnotatePass : attn::impl::AnnotatePassBase<AnnotatePass> {
  using Base::Base;
  void runOnOperation() override {
    if ((!meshAxes.empty() && failed(addMesh(getOperation(), meshAxes))) ||
        llvm::any_of(shardings, [&](StringRef entry) {
          return failed(addSharding(getOperation(), entry));
        }))
      signalPassFailure();
  }
};
} // namespace
