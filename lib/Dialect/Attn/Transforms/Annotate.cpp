//===- Annotate.cpp - A mesh and shardings from the command line ----------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Annotations.h"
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

static LogicalResult addSharding(ModuleOp module, StringRef entry) {
  auto error = [&] {
    return emitError(module.getLoc(), "the sharding '") << entry << "' ";
  };
  FlatSymbolRefAttr mesh = Mesh::of(module).getSymbol();
  if (!mesh)
    return error() << "needs a mesh";
  auto [pattern, splits] = entry.split('=');
  constexpr size_t kMaxAlternatives = 1 << 16;
  auto names = llvm::GlobPattern::create(pattern.trim(), kMaxAlternatives);
  if (!names)
    return error() << "has invalid names: "
                   << llvm::toString(names.takeError());
  std::string problem;
  bool isOnlyStage = splits.ltrim().starts_with("on");
  auto given = cast_if_present<ShardingAttr>(
      parseSplits(mesh, ((isOnlyStage ? "[] " : "") + splits).str(), problem));
  if (!given)
    return error() << "is not like arg0=[{dp}, ?]: " << problem;
  auto combine = [&](ArrayRef<SplitAttr> oldSplits, StageAttr oldStage) {
    return ShardingAttr::getChecked(error, module.getContext(), mesh,
                                    isOnlyStage ? oldSplits : given.getSplits(),
                                    given.getStage() ? given.getStage()
                                                     : oldStage);
  };

  bool isUsed = false;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || function.isExternal())
      continue;
    for (BlockArgument argument : function.getArguments()) {
      auto named = argument.getLoc()->findInstanceOf<NameLoc>();
      if (!names->match("arg" + std::to_string(argument.getArgNumber())) &&
          !(named && names->match(named.getName())))
        continue;
      ShardingAttr sharding =
          combine(readSplits(argument), readStage(argument));
      if (!sharding)
        return failure();
      function.setArgAttr(argument.getArgNumber(), AttnDialect::kSharding,
                          sharding);
      isUsed = true;
    }
    for (unsigned index : llvm::seq(function.getNumResults())) {
      if (!names->match("result" + std::to_string(index)))
        continue;
      ShardingAttr sharding = combine(readResultSplits(function, index),
                                      readResultStage(function, index));
      if (!sharding)
        return failure();
      function.setResultAttr(index, AttnDialect::kSharding, sharding);
      isUsed = true;
    }
  }
  return isUsed ? success() : error() << "names no argument or result";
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
