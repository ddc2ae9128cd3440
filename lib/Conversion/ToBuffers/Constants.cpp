//===- Constants.cpp - The data of constant tensors -----------------------===//

#include "attn/Conversion/ToBuffers/Constants.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::attn;

ConstantData::ConstantData(ElementsAttr constant) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
    stored = llvm::toStringRef(resource.getData());
  else if (constant.getElementType().isInteger(1))
    flags.assign(constant.value_begin<bool>(), constant.value_end<bool>());
  else
    stored = llvm::toStringRef(cast<DenseElementsAttr>(constant).getRawData());
  hash = static_cast<int64_t>(llvm::xxh3_64bits(getBytes()));
}

std::string ConstantData::getSymbol() const {
  return "constant." + llvm::utohexstr(hash);
}

static bool hasData(Attribute constant) {
  auto dense = dyn_cast_if_present<DenseIntOrFPElementsAttr>(constant);
  return dense ? !dense.isSplat()
               : isa_and_present<DenseResourceElementsAttr>(constant);
}

SmallVector<ConstantData, 0> attn::findConstants(Operation *root) {
  SmallVector<ConstantData, 0> constants;
  llvm::StringSet<> symbols;
  root->walk([&](Operation *op) {
    Attribute value = op->getAttr("value");
    if (!hasData(value))
      return;
    ConstantData data(cast<ElementsAttr>(value));
    if (symbols.insert(data.getSymbol()).second)
      constants.push_back(std::move(data));
  });
  return constants;
}

void attn::hideLargeConstants(ModuleOp module) {
  constexpr size_t kLargeBytes = 1 << 16;
  DenseMap<Attribute, TypedAttr> hidden;
  module.walk([&](arith::ConstantOp op) {
    auto dense = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
    if (!dense || dense.getRawData().size() < kLargeBytes ||
        !isSupportedElement(dense.getElementType()) ||
        dense.getElementType().isInteger(1))
      return;
    TypedAttr &resource = hidden[dense];
    if (!resource)
      resource = DenseResourceElementsAttr::get(
          dense.getType(), "constant." + std::to_string(hidden.size()),
          UnmanagedAsmResourceBlob::allocateWithAlign(dense.getRawData(),
                                                      alignof(uint64_t)));
    op.setValueAttr(resource);
  });
}
