//===- AttnDialect.cpp - The dialect and its annotations ------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Syntax.h"
#include "Verifiers.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

/// On memrefs, the op reads its inputs and writes its destinations.
static void getDestinationStyleEffects(
    DestinationStyleOpInterface op,
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    if (!op.isDpsInit(&operand) || readsDestination(op))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

#include "attn/Dialect/Attn/IR/AttnDialect.cpp.inc"
#include "attn/Dialect/Attn/IR/AttnInterfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "attn/Dialect/Attn/IR/AttnTypes.cpp.inc"

#define GET_OP_CLASSES
#include "attn/Dialect/Attn/IR/AttnOps.cpp.inc"

namespace {
struct AttnInliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void AttnDialect::initialize() {
  addInterfaces<AttnInliner>();
  registerAttributes();
  registerBytecode();
  addTypes<IndexSetType, TransferType, VariantType>();
  addOperations<
#define GET_OP_LIST
#include "attn/Dialect/Attn/IR/AttnOps.cpp.inc"
      >();
}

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

LogicalResult AttnDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (auto mesh = dyn_cast<MeshOp>(op)) {
    if (attribute.getName() == kLinks)
      return verifyLinks(mesh, attribute.getValue());
    if (attribute.getName() == kFlops || attribute.getName() == kMemoryLimit)
      return verifyAmount(mesh, attribute);
  }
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
  if (attribute.getName() == AttnDialect::kSharding)
    return verifySharding(emitError, function, attribute.getValue(), type);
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
