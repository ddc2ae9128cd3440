//===- DialectAttributes.cpp - The dialect's attributes on other ops ------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult verifyResultShardings(Operation *op, Attribute value) {
  auto shardings = dyn_cast<ArrayAttr>(value);
  if (!shardings || shardings.size() != op->getNumResults())
    return op->emitOpError("expects a list of ")
           << op->getNumResults() << " shardings, one for each result, but got "
           << value;
  for (auto [sharding, type] : llvm::zip_equal(shardings, op->getResultTypes()))
    if ((isa<TensorType>(type) || !isa<UnitAttr>(sharding)) &&
        failed(verifySharding([&] { return op->emitError(); }, op, sharding,
                              type)))
      return failure();
  return success();
}

static LogicalResult verifyLinks(MeshOp op, Attribute value) {
  auto links = dyn_cast<DictionaryAttr>(value);
  if (!links || !llvm::all_of(links, [](NamedAttribute link) {
        return isa<LinkAttr>(link.getValue());
      }))
    return op.emitOpError(
               "expects links like {cp = #attn.link<pcie>}, but got ")
           << value;
  return verifyMeshAxes([&] { return op.emitOpError("links: "); }, op,
                        /*mesh=*/nullptr,
                        llvm::map_to_vector(links, [](NamedAttribute link) {
                          return link.getName();
                        }));
}

/// An integer or a real number from 1 to 2^62.
static LogicalResult verifyAmount(MeshOp op, NamedAttribute attribute) {
  double amount = getAmount(attribute.getValue()).value_or(0);
  if (amount >= 1 && amount <= 0x1p62)
    return success();
  return op.emitOpError("expects '")
         << attribute.getName().getValue()
         << "' to be a number from 1 to the limit of 2^62, but got "
         << attribute.getValue();
}

static LogicalResult verifyMicroBatches(MeshOp op, Attribute value) {
  auto count = dyn_cast<IntegerAttr>(value);
  if (!count || !count.getType().isSignlessInteger(64))
    return op.emitOpError("expects a number of micro-batches, but got ")
           << value;
  if (llvm::is_contained(op.getAxisNames().getAsValueRange<StringAttr>(),
                         AttnDialect::kMicroAxis))
    return op.emitOpError("has micro-batches, so no other axis can be named '")
           << AttnDialect::kMicroAxis << "'";
  return verifyPositiveUpTo([&] { return op.emitError(); },
                            "the number of micro-batches", count.getInt(),
                            kMaxMicroBatches);
}

static LogicalResult verifyRanksPerNode(MeshOp op, Attribute value) {
  auto count = dyn_cast<IntegerAttr>(value);
  if (!count || !count.getType().isSignlessInteger(64))
    return op.emitOpError("expects a number of ranks in a node, but got ")
           << value;
  return verifyPositiveUpTo([&] { return op.emitError(); },
                            "the number of ranks in a node", count.getInt(),
                            kMaxRanks);
}

LogicalResult AttnDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (auto mesh = dyn_cast<MeshOp>(op)) {
    if (attribute.getName() == kLinks)
      return verifyLinks(mesh, attribute.getValue());
    if (attribute.getName() == kFlops || attribute.getName() == kMemoryLimit)
      return verifyAmount(mesh, attribute);
    if (attribute.getName() == kRanksPerNode)
      return verifyRanksPerNode(mesh, attribute.getValue());
    if (attribute.getName() == kMicroBatches)
      return verifyMicroBatches(mesh, attribute.getValue());
  }
  if (attribute.getName() == kStages && isa<RegionBranchOpInterface>(op))
    return success();
  if (attribute.getName() == kShardings && !isa<ShardOp>(op))
    return verifyResultShardings(op, attribute.getValue());
  if (attribute.getName() == kPartitioned && isa<FunctionOpInterface>(op) &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  return op->emitOpError("cannot have the attribute '")
         << attribute.getName().getValue() << "' = " << attribute.getValue();
}

static LogicalResult verifyTypicalShape(EmitErrorFn emitError, Type type,
                                        Attribute value) {
  auto shape = dyn_cast<DenseI64ArrayAttr>(value);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!shape || !tensor ||
      failed(verifyCompatibleShape(shape.asArrayRef(), tensor.getShape())))
    return emitError() << "expected an array<i64: ...> with a typical shape of "
                       << type << ", but got " << value;
  return success(llvm::all_of(shape.asArrayRef(), [&](int64_t extent) {
    return succeeded(
        verifyPositiveUpTo(emitError, "a typical extent", extent, kMaxExtent));
  }));
}

static LogicalResult verifySignatureAttribute(EmitErrorFn emitError,
                                              Operation *function, Type type,
                                              NamedAttribute attribute) {
  if (attribute.getName() == AttnDialect::kSharding) {
    if (failed(verifySharding(emitError, function, attribute.getValue(), type)))
      return failure();
    // Elsewhere its part is empty, which that of a scalar cannot be.
    auto sharding = cast<ShardingAttr>(attribute.getValue());
    if (sharding.getStage() && sharding.getSplits().empty())
      return emitError() << type
                         << " has no dimension, so every stage holds it";
    return success();
  }
  if (attribute.getName() != AttnDialect::kWholeType)
    return emitError() << "unknown attribute '"
                       << attribute.getName().getValue() << "'; expected '"
                       << AttnDialect::kSharding << "'";

  auto local = dyn_cast<ShapedType>(type);
  auto typeAttr = dyn_cast<TypeAttr>(attribute.getValue());
  auto whole =
      typeAttr ? dyn_cast<RankedTensorType>(typeAttr.getValue()) : nullptr;
  if (!local || !local.hasRank() || !whole ||
      local.getRank() != whole.getRank() ||
      local.getElementType() != whole.getElementType())
    return emitError() << type << " cannot be a part of "
                       << attribute.getValue();
  return success();
}

std::optional<unsigned> attn::getAliasedResult(Operation *function,
                                               unsigned argument) {
  auto result =
      cast<FunctionOpInterface>(function).getArgAttrOfType<IntegerAttr>(
          argument, AttnDialect::kAliasesResult);
  if (!result)
    return std::nullopt;
  return result.getValue().getLimitedValue(UINT_MAX);
}

static LogicalResult verifyAlias(EmitErrorFn emitError,
                                 FunctionOpInterface function,
                                 unsigned argument, Attribute value) {
  std::optional<unsigned> result = getAliasedResult(function, argument);
  if (!result || *result >= function.getNumResults())
    return emitError() << "expected the number of one of the "
                       << function.getNumResults() << " results, but got "
                       << value;
  Type type = function.getArgumentTypes()[argument],
       resultType = function.getResultTypes()[*result];
  if (!isa<ShapedType>(type) || type != resultType)
    return emitError() << type << " cannot share its buffer with result "
                       << *result << ", of " << resultType;
  for (unsigned other : llvm::seq(argument))
    if (getAliasedResult(function, other) == result)
      return emitError() << "result " << *result
                         << " already has the buffer of argument " << other;
  return success();
}

std::optional<unsigned> attn::findDocumentsArgument(Operation *op) {
  auto function = cast<FunctionOpInterface>(op);
  for (unsigned argument : llvm::seq(function.getNumArguments()))
    if (function.getArgAttr(argument, AttnDialect::kDocuments))
      return argument;
  return std::nullopt;
}

static LogicalResult verifyDocuments(EmitErrorFn emitError,
                                     FunctionOpInterface function,
                                     unsigned argument, Attribute value) {
  auto type = dyn_cast<ShapedType>(function.getArgumentTypes()[argument]);
  if (!type || !type.hasRank() || type.getRank() != 1 ||
      !type.getElementType().isSignlessInteger(32))
    return emitError() << "the offsets of documents are a vector of i32, not "
                       << function.getArgumentTypes()[argument];
  if (unsigned first = *findDocumentsArgument(function); first != argument)
    return emitError() << "argument " << first << " has the documents already";
  if (getAliasedResult(function, argument))
    return emitError() << "the documents have no buffer to share with a result";
  auto typical = dyn_cast<DenseI64ArrayAttr>(value);
  auto isOffset = [](int64_t offset) {
    return offset >= 0 && offset <= INT32_MAX;
  };
  if (typical ? llvm::is_sorted(typical.asArrayRef()) &&
                    llvm::all_of(typical.asArrayRef(), isOffset)
              : isa<UnitAttr>(value))
    return success();
  return emitError() << "expected no value, or an array<i64: ...> with typical "
                        "offsets that rise from 0 to at most "
                     << INT32_MAX << ", but got " << value;
}

LogicalResult AttnDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  // A broken body is reported after the attributes, so it may lack arguments.
  bool hasArgument =
      !function.isExternal() && index < function.front().getNumArguments();
  Location loc =
      hasArgument ? function.front().getArgument(index).getLoc() : op->getLoc();
  auto error = [&] { return emitError(loc) << "argument " << index << ": "; };
  Type type = function.getArgumentTypes()[index];
  if (attribute.getName() == kAliasesResult)
    return verifyAlias(error, function, index, attribute.getValue());
  if (attribute.getName() == kDocuments)
    return verifyDocuments(error, function, index, attribute.getValue());
  if (attribute.getName() == kTypicalShape)
    return verifyTypicalShape(error, type, attribute.getValue());
  return verifySignatureAttribute(error, op, type, attribute);
}

LogicalResult AttnDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned index, NamedAttribute attribute) {
  return verifySignatureAttribute(
      [&] { return emitError(op->getLoc()) << "result " << index << ": "; }, op,
      cast<FunctionOpInterface>(op).getResultTypes()[index], attribute);
}
