//===- AttentionSharding.cpp - Attention's rule and local form ------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
enum AttentionTensor : unsigned { Q, K, V, Out, Lse };
} // namespace

/// The rule of an op whose tensors are shaped like `models`.
template <typename AttentionOp>
static ShardingRule getRule(AttentionOp op, ArrayRef<AttentionTensor> models) {
  enum : unsigned { B, H, I, J, D, E };
  ShardingRule rule;
  rule.factors = {{"batch size"},
                  {"number of heads"},
                  {"query length"},
                  {"key length", Factor::Gathered},
                  {"head size", Factor::Whole},
                  {"head size", Factor::Whole}};
  // In self-attention a rank that holds a token's query also holds its key.
  if (op.getQuery().getType().getDimSize(kRowDim) ==
      op.getKey().getType().getDimSize(kRowDim))
    rule.factors[J].splitLike = I;

  FactorDim keyHeads{H, getGroupSize(op)};
  const SmallVector<FactorDim, 4> dims[] = {{{B}, {H}, {I}, {D}},
                                            {{B}, keyHeads, {J}, {D}},
                                            {{B}, keyHeads, {J}, {E}},
                                            {{B}, {H}, {I}, {E}},
                                            {{B}, {H}, {I}}};
  for (AttentionTensor model : models)
    rule.tensors.push_back(dims[model]);
  return rule;
}

ShardingRule SdpaOp::getShardingRule() {
  return getRule(*this, {Q, K, V, Out, Lse});
}

ShardingRule SdpaBackwardOp::getShardingRule() {
  SmallVector<AttentionTensor> models{Q, K, V, Out, Lse, Out};
  if (getDlse())
    models.push_back(Lse);
  models.append({Q, K, V});
  ShardingRule rule = getRule(*this, models);
  rule.hasOptionalResults = true;
  return rule;
}

/// `tensors` are the local op's operands after V.
template <typename LocalOp, typename AttentionOp, typename... Tensors>
static LocalOp createLocal(OpBuilder &builder, AttentionOp op,
                           ArrayRef<LocalTensor> operands,
                           ArrayRef<LocalTensor> results, Tensors... tensors) {
  SmallVector<Type> types;
  for (const LocalTensor &result : results)
    if (result.value)
      types.push_back(result.value.getType());
  const LocalTensor &q = operands[Q], &k = operands[K];
  return LocalOp::create(
      builder, op.getLoc(), types, q.positions[kBatchDim],
      q.positions[kHeadDim], q.positions[kRowDim], k.positions[kHeadDim],
      k.positions[kRowDim], q.extents[kRowDim], k.extents[kRowDim], q.value,
      k.value, operands[V].value, tensors..., getGroupSize(op),
      APFloat(getScaleOrDefault(op)), op.getMaskAttr());
}

FailureOr<SmallVector<Value>>
SdpaOp::buildLocal(OpBuilder &builder, ArrayRef<LocalTensor> operands,
                   ArrayRef<LocalTensor> results) {

  auto local = createLocal<LocalSdpaOp>(builder, *this, operands, results,
                                        results[0].value, results[1].value);
  return SmallVector<Value>(local->getResults());
}

FailureOr<SmallVector<Value>>
SdpaBackwardOp::buildLocal(OpBuilder &builder, ArrayRef<LocalTensor> operands,
                           ArrayRef<LocalTensor> results) {

  Value dout = operands[getDoutMutable().getOperandNumber()].value;
  Value dlse = getDlse() ? operands.back().value : nullptr;
  auto local = createLocal<LocalSdpaBackwardOp>(
      builder, *this, operands, results, operands[Out].value,
      operands[Lse].value, dout, dlse, results[Q].value, results[K].value,
      results[V].value);
  local.setDeterministic(getDeterministic());

  auto next = local->result_begin();
  return llvm::map_to_vector(results, [&](const LocalTensor &result) {
    return result.value ? Value(*next++) : Value();
  });
}
