//===- Import.cpp - What exporters leave beside linalg --------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Foreign.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"

namespace mlir::attn {
#define GEN_PASS_DEF_IMPORTPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

std::string attn::explainRefusal(StringRef opName) {
  StringRef hint =
      StringSwitch<StringRef>(opName)
          .Cases({"tm_tensor.sort", "tm_tensor.topk", "stablehlo.sort",
                  "chlo.top_k", "chlo.ragged_dot"},
                 "mixtures of experts are out of scope, and sampling belongs "
                 "after the call")
          .Case("tm_tensor.attention",
                "decompose scaled_dot_product_attention in the export, as "
                "attnc.from_torch does")
          .Cases({"stablehlo.case", "stablehlo.if"},
                 "compute both branches and choose with jnp.where")
          .Case("sdy.manual_computation",
                "in place of shard_map, write the program on whole tensors")
          .Default("compute that part outside the exported function");
  return ("is not supported; " + hint).str();
}

std::string attn::printAttribute(Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  return text;
}

/// Gives `function` the body of `@main` in `source`.
static LogicalResult define(func::FuncOp function, StringRef source,
                            Location loc) {
  std::string problem;
  OwningOpRef<ModuleOp> module;
  {
    ScopedDiagnosticHandler listener(
        loc.getContext(), [&](Diagnostic &error) { problem = error.str(); });
    module = parseSourceString<ModuleOp>(source, loc.getContext());
  }
  if (!module)
    return emitError(loc, problem);
  auto main = module->lookupSymbol<func::FuncOp>("main");
  if (!main || main.getFunctionType() != function.getFunctionType())
    return emitError(loc, "the attribute ")
           << kSourceAttribute << " must have a @main of the type "
           << function.getFunctionType();
  main.walk([&](Operation *op) { op->setLoc(loc); });
  function.getBody().takeBody(main.getBody());
  return success();
}

static LogicalResult defineFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<std::tuple<func::FuncOp, StringAttr, Location>> definitions;
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      if (auto source = dyn_cast_if_present<StringAttr>(
              op->removeDiscardableAttr(kSourceAttribute)))
        definitions.emplace_back(function, source, op->getLoc());
    if (op->getName().getStringRef() != "stablehlo.composite")
      return;
    auto attributes = op->getAttrOfType<DictionaryAttr>("composite_attributes");
    auto callee = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
    if (attributes && callee)
      if (auto source = attributes.getAs<StringAttr>(kSourceAttribute))
        if (auto function = symbols.lookup<func::FuncOp>(callee.getValue()))
          definitions.emplace_back(function, source, op->getLoc());
  });
  for (auto [function, source, loc] : definitions)
    if (failed(define(function, source, loc)))
      return failure();
  return success();
}

static void eraseUnusedFunctions(ModuleOp module) {
  for (bool hasErased = true; std::exchange(hasErased, false);) {
    SymbolTableCollection tables;
    SymbolUserMap users(tables, module);
    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      if (function.isPrivate() && users.useEmpty(function)) {
        function.erase();
        hasErased = true;
      }
    }
  }
}

/// The lowering to linalg has chosen each op for its operands' sign, and only
/// signatures and the ops that it left still have one.
static void forgetSigns(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  module.walk([&](Operation *op) {
    replacer.replaceElementsIn(op, /*replaceAttrs=*/isa<func::FuncOp>(op),
                               /*replaceLocs=*/false, /*replaceTypes=*/true);
  });
  module.walk([](UnrealizedConversionCastOp cast) {
    if (cast.getOperandTypes() != cast.getResultTypes())
      return;
    cast.replaceAllUsesWith(cast.getOperands());
    cast.erase();
  });
}

static bool isForeign(Operation *op) {
  return llvm::is_contained({"chlo", "stablehlo", "tm_tensor"},
                            op->getName().getDialectNamespace());
}

static LogicalResult translate(Operation *op) {
  bool isTorch = op->getName().getDialectNamespace() == "tm_tensor";
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Translation values =
      (isTorch ? translateTorchOp : translateStableHloOp)(builder, op);
  if (values) {
    op->replaceAllUsesWith(*values);
    op->erase();
    return success();
  }
  // A compiler that has the op's dialect may lower it later.
  std::string reason = llvm::toString(values.takeError());
  return op->isRegistered() ? success() : op->emitOpError(reason);
}

/// Inner ops come first, and a terminator is its parent's business.
static SmallVector<Operation *> listOps(ModuleOp module, StringRef prefix) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isForeign(op) && op->getName().getStringRef().starts_with(prefix) &&
        !(op->getNumResults() == 0 && isForeign(op->getParentOp()) &&
          op == &op->getBlock()->back()))
      ops.push_back(op);
  });
  return ops;
}

static LogicalResult import(ModuleOp module) {
  auto translateAll = [](ArrayRef<Operation *> ops) {
    return llvm::all_of(ops, [](auto op) { return succeeded(translate(op)); });
  };
  bool isLowered = module->hasAttr("mhlo.num_partitions") ||
                   !listOps(module, "stablehlo.").empty();
  if (failed(defineFunctions(module)) ||
      !translateAll(listOps(module, "stablehlo.composite")))
    return failure();
  // What only a replaced decomposition called may hold anything.
  if (isLowered)
    eraseUnusedFunctions(module);
  if (failed(translateShardy(module)) || !translateAll(listOps(module, "")))
    return failure();
  if (isLowered && listOps(module, "").empty())
    forgetSigns(module);
  restoreConcatenations(module);
  return success();
}

namespace {
struct ImportPass : attn::impl::ImportPassBase<ImportPass> {
  void runOnOperation() override {
    if (failed(import(getOperation())))
      signalPassFailure();
  }
};
} // namespace
