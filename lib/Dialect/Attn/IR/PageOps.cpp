//===- PageOps.cpp - Writing into a paged cache ---------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "attn/Support/Expr.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kAny = ShapedType::kDynamic;

/// `tensor` may be null. With `broadcasts`, any extent may be 1.
static LogicalResult verifyLike(Operation *op, StringRef name, Value tensor,
                                SmallVector<int64_t> shape, Type element,
                                bool broadcasts = false) {
  if (!tensor)
    return success();
  auto type = cast<ShapedType>(tensor.getType());
  for (auto [wanted, given] : llvm::zip(shape, type.getShape()))
    if (broadcasts && given == 1)
      wanted = 1;
  if (failed(verifyCompatibleShape(type.getShape(), shape)) ||
      type.getElementType() != element)
    return op->emitOpError("expects ")
           << name << " like " << RankedTensorType::get(shape, element)
           << ", but got " << type;
  return success();
}

template <typename UpdateOp>
static LogicalResult verifyUpdate(UpdateOp op) {
  auto pool = cast<ShapedType>(op.getPool().getType());
  if (pool.getRank() != kFeatureDim + 1)
    return op.emitOpError("expects a pool like [P, G, C, D], but got ") << pool;
  Builder builder(op.getContext());
  Type i32 = builder.getI32Type(), f32 = builder.getF32Type(),
       element = getElementTypeOrSelf(op.getRows());
  bool quantizes = isEightBit(pool.getElementType()) &&
                   isSupportedReal(element) && !element.isF64();
  if (op.getHeadScales() && op.getTokenScales())
    return op.emitOpError("cannot have both head_scales and token_scales");
  if ((op.getHeadScales() || op.getTokenScales()) && !quantizes)
    return op.emitOpError("takes scales only to round its rows to eight bits");
  if (failed(verifyLike(op, "a table", op.getTable(), {kAny, kAny}, i32)))
    return failure();

  int64_t sequences = getExtent(op.getTable(), kBatchDim),
          heads = pool.getDimSize(kHeadDim);
  return failure(
      failed(verifyLike(op, "rows", op.getRows(),
                        {op.getOffsets() ? 1 : sequences, heads, kAny,
                         pool.getDimSize(kFeatureDim)},
                        quantizes ? element : pool.getElementType())) ||
      failed(verifyLike(op, "starts", op.getStarts(), {sequences}, i32)) ||
      failed(verifyLike(op, "offsets", op.getOffsets(),
                        {sequences == kAny ? kAny : sequences + 1}, i32)) ||
      failed(verifyLike(op, "head_scales", op.getHeadScales(),
                        {sequences, heads}, f32, /*broadcasts=*/true)) ||
      failed(verifyLike(op, "token_scales", op.getTokenScales(),
                        SmallVector<int64_t>(pool.getShape().drop_back()),
                        f32)));
}

LogicalResult UpdatePagesOp::verify() {
  auto getType = [](Value value) { return value ? value.getType() : Type(); };
  if (getType(getTokenScales()) != getType(getNewScales()))
    return emitOpError("gives a second result exactly for token_scales, and "
                       "of their type");
  return verifyUpdate(*this);
}

LogicalResult LocalUpdatePagesOp::verify() { return verifyUpdate(*this); }

ShardingRule UpdatePagesOp::getShardingRule() {
  enum : unsigned { P, G, C, D, S };
  ShardingRule rule;
  rule.factors = {{"number of pages", Factor::Whole},
                  {"number of heads"},
                  {"page size"},
                  {"head size", Factor::Whole},
                  {"number of sequences", Factor::Whole}};
  auto addOwn = [&](StringRef name = "extent") {
    rule.factors.push_back({name, Factor::Whole});
    return FactorDim{static_cast<unsigned>(rule.factors.size() - 1)};
  };
  rule.tensors = {{{P}, {G}, {C}, {D}},
                  {getOffsets() ? addOwn() : FactorDim{S}, {G}, addOwn(), {D}},
                  {{S}},
                  {{S}, addOwn()}};
  if (getOffsets())
    rule.tensors.push_back({addOwn()});
  if (Value scales = getHeadScales())
    rule.tensors.push_back(
        {getExtent(scales, kBatchDim) == 1 ? addOwn() : FactorDim{S},
         getExtent(scales, kHeadDim) == 1 ? addOwn() : FactorDim{G}});
  if (getTokenScales())
    rule.tensors.push_back({{P}, {G}, {C}});
  rule.tensors.push_back({{P}, {G}, {C}, {D}});
  if (getTokenScales())
    rule.tensors.push_back({{P}, {G}, {C}});
  rule.updatesFirstOperand = true;
  return rule;
}

FailureOr<SmallVector<Value>>
UpdatePagesOp::buildLocal(OpBuilder &outer, ArrayRef<LocalTensor> operands,
                          ArrayRef<LocalTensor> results) {
  for (AttentionDim dim : {kBatchDim, kFeatureDim})
    if (results.front().storedSplits[dim].isSplit())
      return emitOpError("cannot write into a pool that is split along its ")
             << (dim == kBatchDim ? "pages" : "head size")
             << "; split its heads, or the rows of each page";
  ImplicitLocOpBuilder builder(getLoc(), outer);
  const LocalTensor &pool = operands[0], &rows = operands[1],
                    &starts = operands[2], &table = operands[3];
  const LocalTensor *next = &table + 1;
  if (getOffsets()) {
    Expr count = Expr(builder, table.extents.front()) + 1;
    CheckOp::create(builder, "the number of offsets", next->extents.front(),
                    count, count);
    CheckOp::create(builder, "the batch size under offsets",
                    rows.extents[kBatchDim], count.like(1), count.like(1));
  }
  auto take = [&](Value whole) { return whole ? next++->value : Value(); };
  Value offsets = take(getOffsets()), headScales = take(getHeadScales()),
        tokenScales = take(getTokenScales());
  SmallVector<Type> types{pool.value.getType()};
  if (tokenScales)
    types.insert(types.begin(), tokenScales.getType());
  auto local = LocalUpdatePagesOp::create(
      builder, types, pool.positions[kRowDim], pool.extents[kRowDim],
      rows.value, starts.value, table.value, offsets, headScales, tokenScales,
      pool.value);
  return llvm::to_vector_of<Value>(llvm::reverse(local.getResults()));
}
