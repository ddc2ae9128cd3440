//===- Annotations.cpp - Where shardings are kept in the IR ---------------===//

#include "Annotations.h"

#include "attn/Analysis/Structured.h"

using namespace mlir;
using namespace mlir::attn;

static Splits getSplitsOrOpen(Attribute sharding, Type type) {
  if (auto written = dyn_cast_if_present<ShardingAttr>(sharding))
    return Splits(written.getSplits());
  auto tensor = dyn_cast<RankedTensorType>(type);
  return Splits(tensor ? tensor.getRank() : 0,
                SplitAttr::getOpen(type.getContext()));
}

static Attribute findSharding(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    if (!function || !argument.getOwner()->isEntryBlock())
      return nullptr;
    return function.getArgAttr(argument.getArgNumber(), AttnDialect::kSharding);
  }
  auto result = cast<OpResult>(value);
  if (auto pin = dyn_cast<ShardOp>(result.getOwner()))
    return pin.getSharding();
  auto shardings =
      result.getOwner()->getAttrOfType<ArrayAttr>(AttnDialect::kShardings);
  return shardings ? shardings[result.getResultNumber()] : nullptr;
}

Splits attn::readSplits(Value value) {
  return getSplitsOrOpen(findSharding(value), value.getType());
}

Splits attn::readResultSplits(func::FuncOp function, unsigned index) {
  return getSplitsOrOpen(function.getResultAttr(index, AttnDialect::kSharding),
                         function.getResultTypes()[index]);
}

void attn::writeShardings(Operation *op, ArrayRef<Attribute> shardings) {
  if (auto pin = dyn_cast<ShardOp>(op))
    pin.setShardingAttr(cast<ShardingAttr>(shardings.front()));
  else
    op->setAttr(AttnDialect::kShardings,
                ArrayAttr::get(op->getContext(), shardings));
}

SmallVector<Value> attn::getTensorResults(Operation *op) {
  return llvm::filter_to_vector(ValueRange(op->getResults()), [](Value result) {
    return isa<TensorType>(result.getType());
  });
}

SmallVector<Value> attn::getTensors(Operation *op) {
  SmallVector<Value> tensors = getTensorOperands(op);
  llvm::append_range(tensors, getTensorResults(op));
  return tensors;
}

bool attn::usesAxisOf(ArrayRef<SplitAttr> splits, SplitAttr split) {
  return llvm::any_of(
      splits, [&](SplitAttr other) { return other.sharesAxisWith(split); });
}

static bool isAnnotated(ArrayAttr signatureAttributes) {
  return signatureAttributes &&
         llvm::any_of(signatureAttributes.getAsRange<DictionaryAttr>(),
                      [](DictionaryAttr attributes) {
                        return attributes.contains(AttnDialect::kSharding);
                      });
}

bool attn::needsPartitioning(func::FuncOp function) {
  if (function.isExternal() || function->hasAttr(AttnDialect::kPartitioned))
    return false;
  if (isAnnotated(function.getArgAttrsAttr()) ||
      isAnnotated(function.getResAttrsAttr()) ||
      isa<func::ReturnOp>(function.front().front()))
    return true;
  return function
      .walk([](Operation *op) {
        return isa<ShardableOpInterface>(op) ||
                       op->hasAttr(AttnDialect::kShardings)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}
