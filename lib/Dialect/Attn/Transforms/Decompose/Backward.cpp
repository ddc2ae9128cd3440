//===- Backward.cpp - The gradients of attention, in linalg ---------------===//

#include "Steps.h"

#include "Pairs.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::attn;

/// exp(score - lse), which rounding must not take above 1.
static Expr getProbability(Expr score, Expr lse) {
  return select(equal(score, -std::numeric_limits<double>::infinity()),
                score.like(0), minOrNaN(score - lse, 0).apply<math::ExpOp>());
}

/// dout . out - dlse, for each query.
template <typename Op>
static Value computeDeltas(ImplicitLocOpBuilder &builder, Op op,
                           bool withDlse = true) {
  Type type = getElementTypeOrSelf(op.getLse());
  Value init = createLike(builder, op.getLse(), kFeatureDim, type, 0);
  if (withDlse && op.getDlse())
    init = createGeneric(builder, inOrder(op.getDlse()), inOrder(init),
                         [](ArrayRef<Expr> x) { return 0 - x[0]; });
  return createGeneric(
      builder, {inOrder(op.getDout()), inOrder(op.getOut())}, inOrder(init),
      [&](ArrayRef<Expr> x) { return x[2] + x[0].to(type) * x[1].to(type); });
}

/// Sums `term` of the `inputs` in `wide`, into a tensor like `model` that is
/// indexed as `clause` is.
static Value sumInto(ImplicitLocOpBuilder &builder, ArrayRef<Indexed> inputs,
                     Clause clause, Value model,
                     function_ref<Expr(ArrayRef<Expr>)> term) {
  size_t rank = getPairDims(clause).size();
  Indexed sum{createLike(builder, model, rank,
                         getElementTypeOrSelf(inputs.front().tensor), 0),
              {}};
  for (size_t dim : llvm::seq(rank)) {
    std::optional<PairDim> along = getPairDim(clause, model.getType(), dim);
    sum.loops.push_back(along ? int64_t{*along} : Indexed::kFirst);
  }
  return createGeneric(builder, inputs, sum,
                       [&](ArrayRef<Expr> x) { return x.back() + term(x); });
}

static Value roundLike(ImplicitLocOpBuilder &builder, Value wide, Value model) {
  Type element = getElementTypeOrSelf(model);
  if (getElementTypeOrSelf(wide) == element)
    return wide;
  Value init = createLike(
      builder, wide, cast<ShapedType>(wide.getType()).getRank(), element, 0);
  return createGeneric(builder, inOrder(wide), inOrder(init),
                       [&](ArrayRef<Expr> x) { return x[0].to(element); });
}

template <typename Op>
static Value computeSinkGradient(ImplicitLocOpBuilder &builder, Op op,
                                 Value deltas) {
  Value sinks = op.getClauses().get(Clause::Sinks);
  return roundLike(
      builder,
      sumInto(builder,
              {inOrder(deltas), inOrder(op.getLse()), {sinks, {kPairHead}}},
              Clause::Sinks, sinks,
              [](ArrayRef<Expr> x) {
                return 0 - getProbability(x[2].to(x[1].getType()), x[1]) * x[0];
              }),
      sinks);
}

namespace {
class Gradients {
public:
  template <typename Op>
  Gradients(ImplicitLocOpBuilder &builder, Op op)
      : builder(builder), pairs(builder, op), q(op.getQuery()),
        keys(pairs.spread(op.getKey())), dout(op.getDout()),
        products(pairs.multiplyRows(q, keys)),
        deltas(computeDeltas(builder, op)) {
    probabilities =
        pairs.map({inOrder(pairs.createScores(products)), inOrder(op.getLse())},
                  [](ArrayRef<Expr> x) { return getProbability(x[0], x[1]); });
    Value weights =
        pairs.drop(pairs.multiplyRows(dout, pairs.spread(op.getValue())));
    ofScores =
        pairs.map({inOrder(probabilities), inOrder(weights), inOrder(deltas)},
                  [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2]); });
  }

  Value getDeltas() const { return deltas; }
  Value getBias(Value model) {
    return roundLike(builder,
                     sumInto(builder, inOrder(ofScores), Clause::Bias, model,
                             [](ArrayRef<Expr> x) { return x[0]; }),
                     model);
  }
  /// Those of dQ, dK and dV whose `models` are not null.
  FailureOr<SmallVector<Value>> get(ArrayRef<Value> models);

private:
  ImplicitLocOpBuilder &builder;
  Pairs pairs;
  Value q, keys, dout, products, deltas, probabilities, ofScores;
};
} // namespace

FailureOr<SmallVector<Value>> Gradients::get(ArrayRef<Value> models) {
  FailureOr<Value> slopes =
      models[0] || models[1] ? pairs.createSlopes(products) : Value();
  if (failed(slopes))
    return failure();
  SmallVector<Indexed> inputs{inOrder(ofScores)};
  if (*slopes)
    inputs.push_back(inOrder(*slopes));
  // A region's slope may be anything where the pair is masked.
  Value ofProducts = pairs.map(inputs, [&](ArrayRef<Expr> x) {
    return *slopes ? select(equal(x[0], 0), x[0], x[0] * x[1])
                   : x[0] * pairs.getScale();
  });
  auto gather = [&](Value weights, Value rows, Value model) {
    Value zeros = createLike(builder, model, kFeatureDim + 1,
                             getElementTypeOrSelf(weights), 0);
    return pairs.gather(pairs.weigh(weights, rows, /*alongKeys=*/false), zeros);
  };
  SmallVector<Value> results{
      models[0] ? pairs.weigh(ofProducts, keys, /*alongKeys=*/true) : nullptr,
      models[1] ? gather(ofProducts, q, models[1]) : nullptr,
      models[2] ? gather(pairs.drop(probabilities), dout, models[2]) : nullptr};
  for (auto [result, model] : llvm::zip_equal(results, models))
    result = model ? roundLike(builder, result, model) : nullptr;
  return results;
}

FailureOr<SmallVector<Value>> attn::decompose(ImplicitLocOpBuilder &builder,
                                              SdpaBackwardOp op) {
  Gradients gradients(builder, op);
  FailureOr<SmallVector<Value>> results =
      gradients.get(llvm::map_to_vector(llvm::seq(3U), [&](unsigned index) {
        return op->getResult(index).use_empty() ? Value()
                                                : op->getOperand(index);
      }));
  if (failed(results))
    return failure();
  for (Clause clause : getDifferentiated(op.getClauses()))
    results->push_back(
        clause == Clause::Bias
            ? gradients.getBias(op.getClauses().get(clause))
            : computeSinkGradient(builder, op, gradients.getDeltas()));
  return results;
}

FailureOr<SmallVector<Value>> attn::decompose(ImplicitLocOpBuilder &builder,
                                              LocalSdpaBackwardOp op) {
  FailureOr<SmallVector<Value>> results =
      Gradients(builder, op)
          .get({op.getDquery(), op.getDkey(), op.getDvalue()});
  if (succeeded(results))
    llvm::erase(*results, Value());
  return results;
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalBiasBackwardOp op) {
  return {Gradients(builder, op).getBias(op.getDbias())};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalRowBackwardOp op) {
  Value deltas = computeDeltas(builder, op), model = op.getGradient();
  if (cast<ShapedType>(model.getType()).getRank() == 1)
    return {computeSinkGradient(builder, op, deltas)};
  // The sum of a row's dS is dout . out less the keys' share of the delta.
  SmallVector<Indexed> inputs{
      inOrder(computeDeltas(builder, op, /*withDlse=*/false)), inOrder(deltas),
      inOrder(op.getLse())};
  Value sinks = op.getClauses().get(Clause::Sinks);
  if (sinks)
    inputs.push_back({sinks, {kPairHead}});
  Value sum =
      sumInto(builder, inputs, Clause::Bias, model, [&](ArrayRef<Expr> x) {
        Expr share = getProbability(x[2], x[2]);
        if (sinks)
          share = share - getProbability(x[3].to(x[2].getType()), x[2]);
        return x[0] - share * x[1];
      });
  return {roundLike(builder, sum, model)};
}
