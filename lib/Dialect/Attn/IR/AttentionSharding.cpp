//===- AttentionSharding.cpp - Attention's rule and local form ------------===//

#include "attn/Dialect/Attn/IR/Variant.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Its first factors are the `PairDim`s.
class AttentionRule : public ShardingRule {
public:
  explicit AttentionRule(AttentionOpInterface op);

  /// These append tensors.
  void addLike(ArrayRef<AttentionTensor> models);
  void add(Clause clause, Type type);
  void addClauses() {
    for (auto [kind, value] :
         llvm::zip_equal(clauses.getKinds(), clauses.getValues()))
      add(kind, value.getType());
  }

private:
  /// The K/V heads need no factor, so D takes that number.
  enum : unsigned { B, H, I, J, D, S, P, E };
  static_assert(+S == kSequence && +P == kPage);

  int64_t groupSize;
  Variant variant;
  const Clauses &clauses = variant.clauses;
};
} // namespace

AttentionRule::AttentionRule(AttentionOpInterface op)
    : groupSize(op.getGroupSize()), variant(op) {
  bool isPaged = clauses.get(Clause::Pages) != nullptr;
  factors = {{"batch size"},
             {"number of heads"},
             {"query length"},
             {isPaged ? "page size" : "key length", Factor::Gathered},
             {"head size", Factor::Whole},
             {"number of sequences", Factor::Whole},
             {"number of pages", Factor::Whole},
             {"head size", Factor::Whole}};
  // In self-attention a rank that holds a token's query also holds its key.
  if (!isPaged &&
      getExtent(op.getQuery(), kRowDim) == getExtent(op.getKey(), kRowDim))
    factors[J].splitLike = I;
}

void AttentionRule::addLike(ArrayRef<AttentionTensor> models) {
  FactorDim keyHeads{H, groupSize}, entries{clauses.get(Clause::Pages) ? P : B};
  const SmallVector<FactorDim, 4> dims[] = {{{B}, {H}, {I}, {D}},
                                            {entries, keyHeads, {J}, {D}},
                                            {entries, keyHeads, {J}, {E}},
                                            {{B}, {H}, {I}, {E}},
                                            {{B}, {H}, {I}}};
  for (AttentionTensor model : models)
    tensors.push_back(dims[model]);
}

void AttentionRule::add(Clause clause, Type type) {
  SmallVector<FactorDim, 4> &dims = tensors.emplace_back();
  for (int64_t dim : llvm::seq(cast<ShapedType>(type).getRank())) {
    std::optional<PairDim> along = variant.getPairDim(clause, type, dim);
    dims.push_back(along == kKeyHead ? FactorDim{H, groupSize}
                                     : FactorDim{along ? *along
                                                       : static_cast<unsigned>(
                                                             factors.size())});
    if (!along)
      factors.push_back({"extent", Factor::Whole});
  }
}

ShardingRule SdpaOp::getShardingRule() {
  AttentionRule rule(*this);
  rule.addLike({kQuery, kKey, kValue});
  rule.addClauses();
  rule.addLike({kOut, kLse});
  if (getMaxima())
    rule.addLike(kLse);
  return std::move(rule);
}

ShardingRule SdpaBackwardOp::getShardingRule() {
  AttentionRule rule(*this);
  rule.hasOptionalResults = true;
  rule.addLike({kQuery, kKey, kValue, kOut, kLse, kOut});
  rule.addClauses();
  rule.addLike({kQuery, kKey, kValue});
  for (const Differentiated &each : getDifferentiated(*this)) {
    if (needsNoKeys(each.clause, each.operand.getType()))
      rule.repeatedAlong.emplace_back(rule.tensors.size(), kPairKey);
    auto dims =
        rule.tensors[getClauseOperands().getBeginOperandIndex() + each.index];
    rule.tensors.push_back(dims);
  }
  return std::move(rule);
}

static Clauses getLocalClauses(ImplicitLocOpBuilder &builder,
                               AttentionOpInterface op,
                               ArrayRef<LocalTensor> operands) {
  auto values =
      llvm::map_to_vector(operands.take_back(op.getClauseOperands().size()),
                          std::mem_fn(&LocalTensor::value));
  Clauses clauses(values, op.getClauseNamesAttr());
  clauses.add(Clause::Variant, Variant(op).createOp(builder));
  return clauses;
}

/// `rest` are the arguments of the local op's builder after V.
template <typename LocalOp, typename... Args>
static LocalOp createLocal(ImplicitLocOpBuilder &builder,
                           ArrayRef<LocalTensor> operands,
                           ArrayRef<LocalTensor> results, Args... rest) {
  SmallVector<Type> types;
  for (const LocalTensor &result : results)
    if (result.value)
      types.push_back(result.value.getType());
  const LocalTensor &q = operands[kQuery], &k = operands[kKey];
  return LocalOp::create(builder, types, q.positions[kBatchDim],
                         q.positions[kHeadDim], q.positions[kRowDim],
                         k.positions[kHeadDim], k.positions[kRowDim],
                         q.extents[kRowDim], k.extents[kRowDim], q.value,
                         k.value, operands[kValue].value, rest...);
}

FailureOr<SmallVector<Value>>
SdpaOp::buildLocal(OpBuilder &outer, ArrayRef<LocalTensor> operands,
                   ArrayRef<LocalTensor> results) {
  if (getMaxima())
    return emitOpError("has no one local op that gives its largest scores");
  ImplicitLocOpBuilder builder(getLoc(), outer);
  Clauses clauses = getLocalClauses(builder, *this, operands);
  auto local = createLocal<LocalSdpaOp>(
      builder, operands, results, results[0].value, results[1].value,
      getGroupSize(), APFloat(getScaleOrDefault()), getMaskAttr(),
      clauses.getValues(), clauses.getNames(), getDeterministic());
  return SmallVector<Value>(local->getResults());
}

/// For a rank that holds all keys of its queries.
static Value createWeightSums(ImplicitLocOpBuilder &builder, SdpaBackwardOp op,
                              ArrayRef<LocalTensor> operands,
                              const Clauses &clauses) {
  const LocalTensor &q = operands[kQuery], &k = operands[kKey],
                    &lse = operands[kLse];
  auto type = cast<RankedTensorType>(lse.value.getType());
  SmallVector<Value> sizes;
  for (auto [extent, set] : llvm::zip_equal(type.getShape(), lse.positions))
    if (ShapedType::isDynamic(extent))
      sizes.push_back(CountOp::create(builder, set));
  Value empty = tensor::EmptyOp::create(builder, type, sizes);
  return LocalWeightSumsOp::create(
             builder, type, q.positions[kBatchDim], q.positions[kHeadDim],
             q.positions[kRowDim], k.positions[kHeadDim], k.positions[kRowDim],
             q.extents[kRowDim], k.extents[kRowDim], q.value, k.value,
             lse.value, empty, clauses.getValues(), op.getGroupSize(),
             APFloat(op.getScaleOrDefault()), op.getMaskAttr(),
             clauses.getNames())
      ->getResult(0);
}

FailureOr<SmallVector<Value>>
SdpaBackwardOp::buildLocal(OpBuilder &outer, ArrayRef<LocalTensor> operands,
                           ArrayRef<LocalTensor> results) {
  ImplicitLocOpBuilder builder(getLoc(), outer);
  Clauses clauses = getLocalClauses(builder, *this, operands);
  // Their part is in `lse` already, but not in the sums of weights.
  Clauses ofPairs = clauses.without(Clause::Sinks);
  if (Variant(clauses).needsWeightSums()) {
    clauses.add(Clause::WeightSums,
                createWeightSums(builder, *this, operands,
                                 ofPairs.without(Clause::DLse)));
    ofPairs = clauses;
  }
  Value out = operands[kOut].value, lse = operands[kLse].value,
        dout = operands[kOutGradient].value;
  APFloat scale(getScaleOrDefault());
  auto local = createLocal<LocalSdpaBackwardOp>(
      builder, operands, results.take_front(kOut), out, lse, dout,
      ofPairs.getValues(), results[kQuery].value, results[kKey].value,
      results[kValue].value, getGroupSize(), scale, getMaskAttr(),
      getDeterministic(), ofPairs.getNames());

  auto next = local->result_begin();
  auto values = llvm::map_to_vector(
      results.take_front(kOut), [&](const LocalTensor &result) {
        return result.value ? Value(*next++) : Value();
      });
  for (auto [each, result] :
       llvm::zip_equal(getDifferentiated(*this), results.drop_front(kOut))) {
    if (!result.value)
      values.push_back(nullptr);
    else if (needsNoKeys(each.clause, each.operand.getType()))
      values.push_back(
          createRowGradient(builder, out, lse, dout, clauses, result.value));
    else if (each.clause == Clause::Capture)
      values.push_back(createLocal<LocalCaptureBackwardOp>(
                           builder, operands, result, out, lse, dout,
                           result.value, each.capture, getDeterministic(),
                           ofPairs.getValues(), getGroupSize(), scale,
                           getMaskAttr(), ofPairs.getNames())
                           ->getResult(0));
    else
      values.push_back(createLocal<LocalBiasBackwardOp>(
                           builder, operands, result, out, lse, dout,
                           result.value, ofPairs.getValues(), getGroupSize(),
                           scale, getMaskAttr(), ofPairs.getNames())
                           ->getResult(0));
  }
  return values;
}
