//===- Shardy.cpp - Meshes and shardings of Shardy ------------------------===//

#include "Foreign.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::attn;

constexpr StringLiteral kShardySharding = "sdy.sharding";

namespace {
/// Reads the text of one attribute, which Shardy has printed or parsed.
class Reader {
public:
  Reader(Attribute attribute, Location loc)
      : text(printAttribute(attribute)), rest(text), loc(loc) {
    rest = rest.drop_until([](char letter) { return letter == '<'; });
  }
  Reader(const Reader &) = delete;

  bool take(StringRef word) {
    return (rest = rest.ltrim()).consume_front(word);
  }
  /// Null if none comes next.
  StringAttr takeString();
  StringRef takeSymbol();
  bool takeNumber(int64_t &number) {
    return !(rest = rest.ltrim()).consumeInteger(10, number);
  }
  InFlightDiagnostic refuse(const Twine &what) {
    return emitError(loc, "cannot express ") << what << " in " << text;
  }

private:
  std::string text;
  StringRef rest;
  Location loc;
};

class ShardyTranslator {
public:
  explicit ShardyTranslator(ModuleOp module) : module(module) {}

  LogicalResult run();

private:
  /// All meshes that have axes must be the same.
  LogicalResult readMesh(Reader &reader, Location loc);
  /// Null if the module has no mesh, so that nothing can be split.
  FailureOr<ShardingAttr> readSharding(Reader &reader, Location loc);
  LogicalResult translate(NamedAttrList &attributes, Location loc);
  LogicalResult translate(FunctionOpInterface function);
  LogicalResult translate(Operation *op);

  ModuleOp module;
  MeshOp mesh;
};
} // namespace

StringAttr Reader::takeString() {
  if (!(rest = rest.ltrim()).starts_with("\""))
    return nullptr;
  // A quote inside a string is printed as a number.
  StringRef literal = rest.take_front(rest.find('"', 1) + 1);
  rest = rest.drop_front(literal.size());
  return dyn_cast_if_present<StringAttr>(
      parseAttribute(literal, loc.getContext()));
}

StringRef Reader::takeSymbol() {
  if (!take("@"))
    return {};
  StringRef name = rest.take_until([](char letter) { return letter == ','; });
  rest = rest.drop_front(name.size());
  return name;
}

LogicalResult ShardyTranslator::readMesh(Reader &reader, Location loc) {
  SmallVector<Attribute> names;
  SmallVector<int64_t> sizes;
  if (!reader.take("<") || !reader.take("["))
    return reader.refuse("the mesh");
  while (StringAttr name = reader.takeString()) {
    names.push_back(name);
    if (!reader.take("=") || !reader.takeNumber(sizes.emplace_back()))
      return reader.refuse("an axis");
    reader.take(",");
  }
  if (!reader.take("]") || !reader.take(">"))
    return reader.refuse("an order of devices");
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  ArrayAttr axes = builder.getArrayAttr(names);
  if (names.empty() || (mesh && mesh.getAxisNames() == axes &&
                        mesh.getAxisSizes() == ArrayRef(sizes)))
    return success();
  if (!module.getOps<MeshOp>().empty())
    return reader.refuse("a second mesh");
  mesh = MeshOp::create(builder, loc, "mesh", axes, sizes);
  return success();
}

FailureOr<ShardingAttr> ShardyTranslator::readSharding(Reader &reader,
                                                       Location loc) {
  MLIRContext *context = module.getContext();
  if (!reader.take("<"))
    return reader.refuse("the sharding");
  if (!reader.take("mesh"))
    reader.takeSymbol();
  else if (failed(readMesh(reader, loc)))
    return failure();
  if (!reader.take(",") || !reader.take("["))
    return reader.refuse("the sharding");

  SmallVector<SplitAttr> splits;
  for (; reader.take("{"); reader.take(",")) {
    SmallVector<StringAttr> axes;
    for (; StringAttr axis = reader.takeString(); reader.take(",")) {
      if (reader.take(":"))
        return reader.refuse("a sub-axis");
      axes.push_back(axis);
    }
    // A dimension that may be split further need not be.
    bool isOpen = reader.take("?") && axes.empty();
    if (!reader.take("}"))
      return reader.refuse("a dimension");
    if (int64_t priority = 0;
        reader.take("p") && (!reader.takeNumber(priority) || priority != 0))
      return reader.refuse("a priority");
    splits.push_back(
        isOpen ? SplitAttr::getOpen(context)
               : SplitAttr::getChecked([&] { return emitError(loc); }, context,
                                       ArrayRef(axes), Layout::Contiguous,
                                       int64_t{1}, ArrayRef<int64_t>()));
    if (!splits.back())
      return failure();
  }
  reader.take("]");
  reader.take(",");
  if (reader.take("replicated")) {
    // No open dimension may get those axes, and closing them all ensures that.
    llvm::replace(splits, SplitAttr::getOpen(context),
                  SplitAttr::getWhole(context));
    while (reader.take("=") || reader.take("{") || reader.takeString() ||
           reader.take(",") || reader.take("}"))
      ;
  }
  if (!reader.take(">"))
    return reader.refuse(reader.take("unreduced") ? "unreduced axes"
                                                  : "the sharding");
  if (!mesh && llvm::any_of(splits, std::mem_fn(&SplitAttr::isSplit)))
    return reader.refuse("axes without a mesh");
  if (!mesh)
    return ShardingAttr();
  auto sharding =
      ShardingAttr::getChecked([&] { return emitError(loc); }, context,
                               FlatSymbolRefAttr::get(mesh.getSymNameAttr()),
                               ArrayRef(splits), StageAttr());
  if (!sharding)
    return failure();
  return sharding;
}

LogicalResult ShardyTranslator::translate(NamedAttrList &attributes,
                                          Location loc) {
  if (auto old =
          dyn_cast_if_present<StringAttr>(attributes.get("mhlo.sharding"));
      old && old != "{replicated}")
    return emitError(loc, "cannot express the GSPMD sharding ")
           << old << "; export with Shardy, as JAX does by default";
  Attribute given = attributes.erase(kShardySharding);
  if (!given)
    return success();
  Reader reader(given, loc);
  FailureOr<ShardingAttr> sharding = readSharding(reader, loc);
  if (succeeded(sharding) && *sharding)
    attributes.set(AttnDialect::kSharding, *sharding);
  return sharding;
}

LogicalResult ShardyTranslator::translate(FunctionOpInterface function) {
  auto translateAll = [&](ArrayAttr given,
                          function_ref<void(ArrayRef<DictionaryAttr>)> set) {
    if (!given)
      return success();
    SmallVector<DictionaryAttr> all;
    for (NamedAttrList attributes : given.getAsRange<DictionaryAttr>()) {
      if (failed(translate(attributes, function.getLoc())))
        return failure();
      all.push_back(attributes.getDictionary(module.getContext()));
    }
    set(all);
    return success();
  };
  return success(
      succeeded(
          translateAll(function.getAllArgAttrs(),
                       [&](auto all) { function.setAllArgAttrs(all); })) &&
      succeeded(translateAll(function.getAllResultAttrs(), [&](auto all) {
        function.setAllResultAttrs(all);
      })));
}

LogicalResult ShardyTranslator::translate(Operation *op) {
  if (auto function = dyn_cast<FunctionOpInterface>(op))
    return translate(function);
  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  auto pin = [&](Reader &reader, Value tensor) {
    FailureOr<ShardingAttr> sharding = readSharding(reader, op->getLoc());
    if (succeeded(sharding) && *sharding &&
        isa<RankedTensorType>(tensor.getType())) {
      builder.setInsertionPointAfter(op);
      auto pinned = ShardOp::create(builder, tensor, *sharding);
      tensor.replaceAllUsesExcept(pinned, pinned);
    }
    return succeeded(sharding);
  };
  StringRef name = op->getName().getStringRef();
  if ((name == "sdy.sharding_constraint" || name == "sdy.reshard") &&
      op->getNumOperands() == 1 && op->getNumResults() == 1) {
    Reader reader(op->getAttr("sharding"), op->getLoc());
    if (!pin(reader, op->getResult(0)))
      return failure();
    op->replaceAllUsesWith(op->getOperands());
    op->erase();
    return success();
  }
  if (op->getName().getDialectNamespace() == "sdy")
    return op->emitOpError(explainRefusal(name));
  Attribute perResult = op->removeDiscardableAttr(kShardySharding);
  if (!perResult)
    return success();
  Reader reader(perResult, op->getLoc());
  reader.take("<[");
  return success(llvm::all_of(op->getResults(), [&](Value result) {
    reader.take(",");
    return pin(reader, result);
  }));
}

LogicalResult ShardyTranslator::run() {
  for (Operation &op : llvm::make_early_inc_range(module.getOps())) {
    if (op.getName().getStringRef() != "sdy.mesh")
      continue;
    if (Reader reader(op.getAttr("mesh"), op.getLoc());
        failed(readMesh(reader, op.getLoc())))
      return failure();
    op.erase();
  }
  // An op with a region is named before what it holds.
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  return success(llvm::all_of(
      ops, [&](Operation *op) { return succeeded(translate(op)); }));
}

LogicalResult attn::translateShardy(ModuleOp module) {
  return ShardyTranslator(module).run();
}
