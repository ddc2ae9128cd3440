//===- AttnDialect.cpp - The dialect and its ops --------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Syntax.h"
#include "Verifiers.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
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
    if (!op.isDpsInit(&operand) || readsDestination(operand))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

#include "attn/Dialect/Attn/IR/AttentionInterfaces.cpp.inc"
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

/// Is registered in place of `Op`, whose generated code would drop a property
/// that it does not know.
template <typename Op>
struct WithKnownProperties : Op {
  using Op::Op;

  static TypeID resolveTypeID() { return TypeID::get<Op>(); }

  template <typename Properties>
  static LogicalResult setPropertiesFromAttr(Properties &properties,
                                             Attribute given,
                                             EmitErrorFn emitError) {
    if (failed(verifyPropertyNames(emitError, given, Op::getAttributeNames())))
      return failure();
    return Op::setPropertiesFromAttr(properties, given, emitError);
  }
};
} // namespace

void AttnDialect::initialize() {
  addInterfaces<AttnInliner>();
  registerAttributes();
  registerBytecode();
  addTypes<IndexSetType, TransferType, VariantType>();
  auto addAll = [&]<typename... Ops>() {
    addOperations<WithKnownProperties<Ops>...>();
  };
  addAll.operator()<
#define GET_OP_LIST
#include "attn/Dialect/Attn/IR/AttnOps.cpp.inc"
      >();
}
