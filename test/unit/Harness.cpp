//===- Harness.cpp - What the unit tests share ----------------------------===//

#include "Harness.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

int64_t test::getOwner(SplitAttr split, int64_t parts, int64_t extent,
                       int64_t position) {
  switch (split.getLayout()) {
  case Layout::Open:
  case Layout::Contiguous:
    return position / llvm::divideCeilSigned(extent, parts);
  case Layout::Zigzag: {
    int64_t chunk = position / llvm::divideCeilSigned(extent, 2 * parts);
    return chunk < parts ? chunk : 2 * parts - 1 - chunk;
  }
  case Layout::Striped:
    return position / split.getBlock() % parts;
  case Layout::Balanced:
    llvm_unreachable("only documents tell its owners");
  case Layout::Weighted: {
    SmallVector<int64_t> weights = split.getWeights();
    __int128 total = llvm::sum_of(weights), sum = 0;
    for (auto [part, weight] : llvm::enumerate(weights)) {
      sum += weight;
      if (position < extent * sum / total)
        return part;
    }
  }
  }
  llvm::report_fatal_error("the position is beyond the extent");
}

PositionList test::listPart(SplitAttr split, int64_t parts, int64_t extent,
                            int64_t index) {
  PositionList positions;
  for (int64_t position : llvm::seq(extent))
    if (getOwner(split, parts, extent, position) == index)
      positions.push_back(position);
  return positions;
}

std::string test::toString(Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  return text;
}

AnalysisTest::AnalysisTest() : builder(UnknownLoc::get(&context), &context) {
  context.loadDialect<AttnDialect, func::FuncDialect, memref::MemRefDialect>();
  declareMesh("");
}

Mesh AnalysisTest::declareMesh(const Twine &axes) {
  module = parseSourceString<ModuleOp>(
      ("func.func @f() { return } attn.mesh @mesh <" + axes + ">").str(),
      &context);
  builder.setInsertionPointToStart(
      &cast<func::FuncOp>(module->getBody()->front()).front());
  return Mesh::of(*module);
}

SplitAttr AnalysisTest::parseSplit(const Twine &text) {
  return cast<SplitAttr>(
      parseAttribute(("#attn.split<" + text + ">").str(), &context));
}

MaskAttr AnalysisTest::parseMask(const Twine &text) {
  return cast<MaskAttr>(
      parseAttribute(("#attn.mask<" + text + ">").str(), &context));
}

SmallVector<SplitAttr> AnalysisTest::getSplits(int64_t parts) {
  SmallVector<SplitAttr> splits;
  for (StringRef layout :
       {"", "zigzag", "striped", "striped 2", "striped 3", "striped 8"})
    splits.push_back(parseSplit("{a} " + layout));
  // The second cycle leaves some parts empty.
  for (auto cycle : {std::array{"3", "1", "2"}, std::array{"5", "0", "0"}}) {
    auto weights = llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) {
      return StringRef(cycle[part % cycle.size()]);
    });
    splits.push_back(
        parseSplit("{a} weights [" + llvm::join(weights, ", ") + "]"));
  }
  return splits;
}

Expr AnalysisTest::constant(int64_t number) {
  return Expr::constant(builder, builder.getIndexType(), number);
}

IndexSet<Expr> AnalysisTest::constant(IndexSet<int64_t> set) {
  return {constant(set.start), constant(set.block), constant(set.stride),
          constant(set.count)};
}

/// Upstream folds no load from a constant table, so this reads the table, and
/// folds anew whatever depends on it.
static Attribute foldThroughTables(Value value, ModuleOp module) {
  Operation *op = value.getDefiningOp();
  if (auto table = dyn_cast<memref::GetGlobalOp>(op))
    return module.lookupSymbol<memref::GlobalOp>(table.getName())
        .getConstantInitValue();

  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return foldThroughTables(operand, module);
  });
  if (isa<memref::LoadOp>(op))
    return cast<DenseElementsAttr>(operands[0])
        .getValues<Attribute>()[cast<IntegerAttr>(operands[1]).getInt()];

  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.empty())
    return nullptr;
  if (auto same = dyn_cast<Value>(results.front()))
    return foldThroughTables(same, module);
  return cast<Attribute>(results.front());
}

std::optional<int64_t> AnalysisTest::fold(Expr expr) {
  Attribute number = foldThroughTables(expr, *module);
  return number ? getConstantIntValue(number) : std::nullopt;
}
