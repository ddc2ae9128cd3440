//===- CacheOps.cpp - Writing into a K/V cache ----------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

template <typename UpdateOp>
static LogicalResult verifyUpdate(UpdateOp op) {
  auto cache = cast<ShapedType>(op.getCache().getType()),
       rows = cast<ShapedType>(op.getRows().getType()),
       starts = cast<ShapedType>(op.getStarts().getType());
  if (cache.getRank() != kFeatureDim + 1)
    return op.emitOpError("expects a cache like [B, G, C, D], but got ")
           << cache;
  SmallVector<int64_t> rowShape(cache.getShape());
  rowShape[kRowDim] = ShapedType::kDynamic;
  if (failed(verifyCompatibleShape(rows.getShape(), rowShape)) ||
      rows.getElementType() != cache.getElementType())
    return op.emitOpError("cannot write rows of ") << rows << " into " << cache;
  if (failed(verifyCompatibleDims(
          {cache.getDimSize(kBatchDim), rows.getDimSize(kBatchDim),
           starts.getRank() == 1 ? starts.getDimSize(0) : 0})) ||
      starts.getRank() != 1 ||
      !(starts.getElementType().isSignlessInteger(32) ||
        starts.getElementType().isSignlessInteger(64)))
    return op.emitOpError("expects an i32 or i64 start for each batch entry, "
                          "but got ")
           << starts;
  return success();
}

LogicalResult UpdateCacheOp::verify() { return verifyUpdate(*this); }

LogicalResult LocalUpdateCacheOp::verify() { return verifyUpdate(*this); }

ShardingRule UpdateCacheOp::getShardingRule() {
  enum : unsigned { B, G, C, D, S };
  ShardingRule rule;
  rule.factors = {{"batch size"},
                  {"number of heads"},
                  {"capacity"},
                  {"head size"},
                  {"number of rows", Factor::Whole}};
  rule.tensors = {
      {{B}, {G}, {C}, {D}}, {{B}, {G}, {S}, {D}}, {{B}}, {{B}, {G}, {C}, {D}}};
  rule.updatesFirstOperand = true;
  return rule;
}

FailureOr<SmallVector<Value>>
UpdateCacheOp::buildLocal(OpBuilder &builder, ArrayRef<LocalTensor> operands,
                          ArrayRef<LocalTensor>) {
  const LocalTensor &cache = operands[0];
  return SmallVector<Value>(
      LocalUpdateCacheOp::create(builder, getLoc(), cache.value.getType(),
                                 cache.positions[kRowDim], operands[1].value,
                                 operands[2].value, cache.value,
                                 cache.extents[kRowDim])
          .getResults());
}
