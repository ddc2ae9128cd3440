//===- Backward.cpp - The gradients of attention, in linalg ---------------===//

#include "Steps.h"

#include "Pairs.h"
#include "attn/Analysis/Scalar/Softmax.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::attn;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// `tensor` has a row for each query. In those that are padding, each element
/// becomes what `replace` makes of it.
static Value replacePadding(ImplicitLocOpBuilder &builder, Value tensor,
                            const Clauses &clauses,
                            function_ref<Expr(Expr)> replace) {
  Value ids = clauses.get(Clause::QuerySegments);
  if (!ids)
    return tensor;
  auto type = cast<ShapedType>(tensor.getType());
  return createGeneric(
      builder, {inOrder(tensor), {ids, {kPairBatch, kPairQuery}}},
      inOrder(createLike(builder, tensor, type.getRank(), type.getElementType(),
                         0)),
      [&](ArrayRef<Expr> x) { return select(x[1] < 0, replace(x[0]), x[0]); });
}

static Value clearPadding(ImplicitLocOpBuilder &builder, Value tensor,
                          const Clauses &clauses) {
  return replacePadding(builder, tensor, clauses,
                        [](Expr x) { return x.like(0); });
}

/// Inside a generic whose first loops run along `lse`.
static Expr readSink(ImplicitLocOpBuilder &builder, const Clauses &clauses,
                     Type type) {
  Value sinks = clauses.get(Clause::Sinks);
  if (!sinks)
    return Expr::real(builder, type, kMinusInfinity);
  Value head = linalg::IndexOp::create(builder, kPairHead);
  return Expr(builder, tensor::ExtractOp::create(builder, sinks, head))
      .to(type);
}

/// What `attn.local_weight_sums` gives.
static Value sumWeights(ImplicitLocOpBuilder &builder, Value scores,
                        Value lse) {
  Value zeros =
      createLike(builder, lse, kFeatureDim, getElementTypeOrSelf(lse), 0);
  return createGeneric(
      builder, {inOrder(scores), inOrder(lse)}, inOrder(zeros),
      [](ArrayRef<Expr> x) {
        return x[2] + select(isCoarse(x[1]),
                             getLogWeight(x[0], x[1]).apply<math::ExpOp>(),
                             x[2].like(0));
      });
}

namespace {
/// What turns scores into probabilities: for each query its `lse`, and the
/// logarithm of the sum that `lse` has lost.
struct Normalizers {
  /// `sums` may be null.
  Normalizers(ImplicitLocOpBuilder &builder, Value given, Value sums,
              const Clauses &clauses);
  Normalizers(Value lse, Value lost) : lse(lse), lost(lost) {}

  /// Rounding must not take it above 1.
  static Expr getProbability(Expr score, Expr lse, Expr lost) {
    return select(equal(score, kMinusInfinity), score.like(0),
                  minOrNaN(score - lse - lost, 0).apply<math::ExpOp>());
  }

  Value lse, lost;
};
} // namespace

Normalizers::Normalizers(ImplicitLocOpBuilder &builder, Value given, Value sums,
                         const Clauses &clauses) {
  Type type = getElementTypeOrSelf(given);
  lse = replacePadding(builder, given, clauses,
                       [&](Expr) { return readSink(builder, clauses, type); });
  lost = createLike(builder, given, kFeatureDim, type, 0);
  if (!sums)
    return;
  lost = createGeneric(
      builder, {inOrder(lse), inOrder(sums)}, inOrder(lost),
      [&](ArrayRef<Expr> x) {
        Expr total = x[1] + getLogWeight(readSink(builder, clauses, type), x[0])
                                .apply<math::ExpOp>();
        return select(isCoarse(x[0]) & (0 < total), total.apply<math::LogOp>(),
                      total.like(0));
      });
}

/// dout . out - dlse, for each query.
template <typename Op>
static Value computeDeltas(ImplicitLocOpBuilder &builder, Op op,
                           bool withDlse = true) {
  Type type = getElementTypeOrSelf(op.getLse());
  Clauses clauses = op.getClauses();
  Value products = createGeneric(
      builder, {inOrder(op.getDout()), inOrder(op.getOut())},
      inOrder(createLike(builder, op.getLse(), kFeatureDim, type, 0)),
      [&](ArrayRef<Expr> x) { return x[2] + x[0].to(type) * x[1].to(type); });
  products = clearPadding(builder, products, clauses);
  if (!withDlse || !op.getDlse())
    return products;
  Value dlse = replacePadding(builder, op.getDlse(), clauses, getPaddingDlse);
  return createGeneric(
      builder, {inOrder(products), inOrder(dlse)},
      inOrder(createLike(builder, op.getLse(), kFeatureDim, type, 0)),
      [](ArrayRef<Expr> x) { return x[0] - x[1]; });
}

/// Sums `term` of the `inputs` in `wide`, into a tensor like `model` that is
/// indexed as `clause` is.
static Value sumInto(ImplicitLocOpBuilder &builder, ArrayRef<Indexed> inputs,
                     Clause clause, Value model,
                     function_ref<Expr(ArrayRef<Expr>)> term) {
  size_t rank = countDims(clause);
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

static Value computeSinkGradient(ImplicitLocOpBuilder &builder, Value sinks,
                                 const Normalizers &rows, Value deltas) {
  return roundLike(builder,
                   sumInto(builder,
                           {inOrder(deltas),
                            inOrder(rows.lse),
                            inOrder(rows.lost),
                            {sinks, {kPairHead}}},
                           Clause::Sinks, sinks,
                           [](ArrayRef<Expr> x) {
                             return 0 -
                                    Normalizers::getProbability(
                                        x[3].to(x[1].getType()), x[1], x[2]) *
                                        x[0];
                           }),
                   sinks);
}

namespace {
struct Statistics {
  /// In what `attn.local_statistics` gives.
  enum Column { kLse, kLost, kDelta };

  Normalizers rows;
  Value deltas;
};
} // namespace

template <typename Op>
static Statistics getStatistics(ImplicitLocOpBuilder &builder, Op op,
                                Value scores) {
  Value sums = op.getClauses().get(Clause::WeightSums);
  if constexpr (std::is_same_v<Op, SdpaBackwardOp>)
    if (Variant(op).needsWeightSums())
      sums = sumWeights(builder, scores, op.getLse());
  return {{builder, op.getLse(), sums, op.getClauses()},
          computeDeltas(builder, op)};
}

/// Inside a generic whose first loops run along the rows of `tensor`.
static Expr readColumn(ImplicitLocOpBuilder &builder, Value tensor,
                       Value column) {
  SmallVector<Value> indices;
  for (int64_t loop : llvm::seq<int64_t>(kFeatureDim))
    indices.push_back(linalg::IndexOp::create(builder, loop));
  indices.push_back(column);
  return {builder, tensor::ExtractOp::create(builder, tensor, indices)};
}

static Statistics getStatistics(ImplicitLocOpBuilder &builder,
                                LocalSdpaTermsOp op, Value) {
  Value all = op.getStatistics();
  auto get = [&](Statistics::Column column) {
    Value init =
        createLike(builder, all, kFeatureDim, getElementTypeOrSelf(all), 0);
    return createGeneric(builder, {}, inOrder(init), [&](ArrayRef<Expr>) {
      return readColumn(builder, all,
                        arith::ConstantIndexOp::create(builder, column));
    });
  };
  return {{get(Statistics::kLse), get(Statistics::kLost)},
          get(Statistics::kDelta)};
}

namespace {
class Gradients {
public:
  template <typename Op>
  Gradients(ImplicitLocOpBuilder &builder, Op op)
      : builder(builder), pairs(builder, op),
        q(clearPadding(builder, op.getQuery(), op.getClauses())),
        keys(pairs.spreadKeys()),
        dout(clearPadding(builder, op.getDout(), op.getClauses())),
        products(pairs.multiplyRows(q, keys)),
        scores(pairs.createScores(products)),
        statistics(getStatistics(builder, op, scores)) {
    auto [rows, deltas] = statistics;
    probabilities =
        pairs.map({inOrder(scores), inOrder(rows.lse), inOrder(rows.lost)},
                  [](ArrayRef<Expr> x) {
                    return Normalizers::getProbability(x[0], x[1], x[2]);
                  });
    Value weights = pairs.drop(pairs.multiplyRows(dout, pairs.spreadValues()));
    ofScores =
        pairs.map({inOrder(probabilities), inOrder(weights), inOrder(deltas)},
                  [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2]); });
  }

  Value getSinks(Value sinks) {
    return computeSinkGradient(builder, sinks, statistics.rows,
                               statistics.deltas);
  }
  Value getBias(Value model) {
    return roundLike(builder,
                     sumInto(builder, inOrder(ofScores), Clause::Bias, model,
                             [](ArrayRef<Expr> x) { return x[0]; }),
                     model);
  }
  FailureOr<Value> getCapture(size_t capture, Value model) {
    FailureOr<Value> sum = pairs.sumIntoCapture(products, ofScores, capture);
    return failed(sum) ? sum : roundLike(builder, *sum, model);
  }

  /// Those of dQ, dK and dV whose `models` are not null.
  FailureOr<SmallVector<Value>> get(ArrayRef<Value> models,
                                    bool isScaled = true);

private:
  ImplicitLocOpBuilder &builder;
  Pairs pairs;
  Value q, keys, dout, products, scores;
  Statistics statistics;
  Value probabilities, ofScores;
};
} // namespace

FailureOr<SmallVector<Value>> Gradients::get(ArrayRef<Value> models,
                                             bool isScaled) {
  FailureOr<Value> slopes =
      models[0] || models[1] ? pairs.createSlopes(products) : Value();
  if (failed(slopes))
    return failure();
  SmallVector<Indexed> inputs{inOrder(ofScores)};
  if (*slopes)
    inputs.push_back(inOrder(*slopes));
  // A region's slope may be anything where the pair is masked.
  Value ofProducts = pairs.map(inputs, [&](ArrayRef<Expr> x) {
    Expr term = *slopes ? select(equal(x[0], 0), x[0], x[0] * x[1]) : x[0];
    return isScaled ? term * pairs.getScale() : term;
  });
  auto gather = [&](Value weights, Value ofQueries, Value model) {
    Value zeros = createLike(builder, model, kFeatureDim + 1,
                             getElementTypeOrSelf(weights), 0);
    return pairs.gather(pairs.weigh(weights, ofQueries, /*alongKeys=*/false),
                        zeros);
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
  for (auto [each, result] :
       llvm::zip_equal(getDifferentiated(op), op.getClauseGradients())) {
    FailureOr<Value> gradient =
        result.use_empty()            ? Value()
        : each.clause == Clause::Bias ? gradients.getBias(each.operand)
        : each.clause == Clause::Sinks
            ? gradients.getSinks(each.operand)
            : gradients.getCapture(each.capture, each.operand);
    if (failed(gradient))
      return failure();
    results->push_back(*gradient);
  }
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
                                   LocalStatisticsOp op) {
  auto [rows, deltas] = getStatistics(builder, op, /*scores=*/nullptr);
  SmallVector<Value> results{createGeneric(
      builder, {inOrder(rows.lse), inOrder(rows.lost), inOrder(deltas)},
      inOrder(op.getStatistics()), [&](ArrayRef<Expr> x) {
        Expr column(builder, linalg::IndexOp::create(builder, kFeatureDim));
        return select(
            equal(column, int64_t{Statistics::kLse}), x[0],
            select(equal(column, int64_t{Statistics::kLost}), x[1], x[2]));
      })};
  if (op.getSum())
    results.push_back(createFilled(builder, op.getSum(), 0));
  return results;
}

/// The part of `padded` that has the extents of `model`.
static tensor::ExtractSliceOp dropPadding(ImplicitLocOpBuilder &builder,
                                          Value padded, Value model) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), model);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0)),
      strides(sizes.size(), builder.getIndexAttr(1));
  return tensor::ExtractSliceOp::create(builder, padded, offsets, sizes,
                                        strides);
}

FailureOr<SmallVector<Value>> attn::decompose(ImplicitLocOpBuilder &builder,
                                              LocalSdpaTermsOp op) {
  FailureOr<SmallVector<Value>> results =
      Gradients(builder, op)
          .get({op.getDquery(), op.getDkey(), op.getDvalue()},
               /*isScaled=*/false);
  if (failed(results))
    return failure();
  llvm::erase(*results, Value());
  for (auto [terms, sum] : llvm::zip_equal(*results, op.getDpsInitsMutable())) {
    if (!readsDestination(sum))
      continue;
    tensor::ExtractSliceOp part = dropPadding(builder, sum.get(), terms);
    Value added = createGeneric(builder, inOrder(terms), inOrder(part),
                                [](ArrayRef<Expr> x) { return x[0] + x[1]; });
    terms = tensor::InsertSliceOp::create(
        builder, added, sum.get(), part.getMixedOffsets(), part.getMixedSizes(),
        part.getMixedStrides());
  }
  return results;
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   FinishGradientOp op) {
  SmallVector<Indexed> inputs{
      inOrder(dropPadding(builder, op.getSum(), op.getGradient()))};
  if (op.getFactor())
    inputs.push_back(inOrder(op.getFactor()));
  return {createGeneric(
      builder, inputs, inOrder(op.getGradient()), [&](ArrayRef<Expr> x) {
        Expr scaled = x[0] * op.getScale().convertToDouble();
        return (op.getFactor() ? scaled * x[1] : scaled).to(x.back().getType());
      })};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalWeightSumsOp op) {
  Pairs pairs(builder, op);
  Value products = pairs.multiplyRows(op.getQuery(), pairs.spreadKeys());
  return {sumWeights(builder, pairs.createScores(products), op.getLse())};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalBiasBackwardOp op) {
  return {Gradients(builder, op).getBias(op.getDbias())};
}

FailureOr<SmallVector<Value>> attn::decompose(ImplicitLocOpBuilder &builder,
                                              LocalCaptureBackwardOp op) {
  FailureOr<Value> gradient =
      Gradients(builder, op).getCapture(op.getCapture(), op.getGradient());
  if (failed(gradient))
    return failure();
  return SmallVector<Value>{*gradient};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalRowBackwardOp op) {
  Value deltas = computeDeltas(builder, op), model = op.getGradient();
  Clauses clauses = op.getClauses();
  Normalizers rows(builder, op.getLse(), clauses.get(Clause::WeightSums),
                   clauses);
  if (cast<ShapedType>(model.getType()).getRank() == 1)
    return {
        computeSinkGradient(builder, clauses.get(Clause::Sinks), rows, deltas)};
  // The sum of a row's dS is dout . out less the keys' share of the delta.
  SmallVector<Indexed> inputs{
      inOrder(computeDeltas(builder, op, /*withDlse=*/false)), inOrder(deltas),
      inOrder(rows.lse), inOrder(rows.lost)};
  Value sum =
      sumInto(builder, inputs, Clause::Bias, model, [&](ArrayRef<Expr> x) {
        Expr sink = readSink(builder, clauses, x[2].getType());
        Expr share = select(equal(x[2], kMinusInfinity), x[2].like(0),
                            1 - Normalizers::getProbability(sink, x[2], x[3]));
        return x[0] - share * x[1];
      });
  return {roundLike(builder, sum, model)};
}
