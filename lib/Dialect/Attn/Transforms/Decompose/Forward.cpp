//===- Forward.cpp - The softmax and its merge, in linalg -----------------===//

#include "Steps.h"

#include "Pairs.h"
#include "attn/Analysis/Scalar/Softmax.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::attn;

constexpr size_t kRowsRank = kFeatureDim, kOutRank = kFeatureDim + 1;

namespace {
/// A partial softmax, whose reference is a final score.
struct Partial {
  Value top, sum, accumulator;
};
} // namespace

static Expr exponential(Expr x) { return x.apply<math::ExpOp>(); }
static Expr larger(Expr a, Expr b) {
  return a.apply<arith::MaximumFOp>(Value(b));
}

static Partial attend(ImplicitLocOpBuilder &builder, AttentionOpInterface op) {
  Pairs pairs(builder, op);
  Value q = op.getQuery(),
        scores = pairs.createScores(pairs.multiplyRows(q, pairs.spreadKeys()));
  Type type = getElementTypeOrSelf(scores);
  Value top = createGeneric(
      builder, inOrder(scores),
      inOrder(createLike(builder, q, kRowsRank, type, getLowestFinite(type))),
      [](ArrayRef<Expr> x) { return larger(x[0], x[1]); });
  Value weights =
      pairs.map({inOrder(scores), inOrder(top)},
                [](ArrayRef<Expr> x) { return exponential(x[0] - x[1]); });
  Value sum = createGeneric(builder, inOrder(weights),
                            inOrder(createLike(builder, q, kRowsRank, type, 0)),
                            [](ArrayRef<Expr> x) { return x[0] + x[1]; });
  return {top, sum,
          pairs.weigh(pairs.drop(weights), pairs.spreadValues(),
                      /*alongKeys=*/true)};
}

/// Gives `out` and `lse` in the types of `op`'s results.
static SmallVector<Value> finish(ImplicitLocOpBuilder &builder,
                                 const Partial &partial, Value sinks,
                                 Operation *op) {
  Type type = getElementTypeOrSelf(partial.top);
  Value lse = createLike(builder, partial.top, kRowsRank, type, 0);
  Value out = createLike(builder, partial.accumulator, kOutRank,
                         getElementTypeOrSelf(op->getResult(0)), 0);
  auto getTotal = [&](Expr top, Expr sum) {
    if (!sinks)
      return std::tuple(top, sum, top.like(1));
    Value head = linalg::IndexOp::create(builder, kHeadDim);
    Expr sink =
        Expr(builder, tensor::ExtractOp::create(builder, sinks, head)).to(type);
    Expr highest = larger(top, sink), weight = exponential(top - highest);
    return std::tuple(highest, sum * weight + exponential(sink - highest),
                      weight);
  };
  SmallVector<Indexed> inputs{inOrder(partial.top), inOrder(partial.sum)};
  lse = createGeneric(builder, inputs, inOrder(lse), [&](ArrayRef<Expr> x) {
    auto [top, total, weight] = getTotal(x[0], x[1]);
    return top + total.template apply<math::LogOp>();
  });
  inputs.push_back(inOrder(partial.accumulator));
  out = createGeneric(builder, inputs, inOrder(out), [&](ArrayRef<Expr> x) {
    auto [top, total, weight] = getTotal(x[0], x[1]);
    return select(equal(total, 0), total, x[2] * weight / total)
        .to(x[3].getType());
  });
  return {out, lse};
}

static double getUsable(double factor) {
  return keepsOrder(factor) ? factor : 1;
}

/// `model` has the shape of the accumulator.
static Partial merge(ImplicitLocOpBuilder &builder, Value stack, Value model,
                     double factor) {
  Type type = getElementTypeOrSelf(stack);
  // Emits a generic over the stack, whose loop comes after those of `init`.
  auto fold =
      [&](Value init, Value top,
          function_ref<Expr(Expr, function_ref<Expr(Expr)>, ArrayRef<Expr>)>
              body) {
        int64_t entries = cast<ShapedType>(init.getType()).getRank();
        SmallVector<Indexed> inputs{
            {stack, {entries, kBatchDim, kHeadDim, kRowDim, Indexed::kFirst}}};
        static_assert(kReferenceColumn == 0);
        if (top)
          inputs.push_back(inOrder(top));
        return createGeneric(
            builder, inputs, inOrder(init), [&](ArrayRef<Expr> x) {
              auto read = [&](Expr column) {
                auto indices = llvm::map_to_vector(
                    ArrayRef(inputs.front().loops).drop_back(),
                    [&](int64_t loop) -> Value {
                      return linalg::IndexOp::create(builder, loop);
                    });
                indices.push_back(column);
                return Expr(builder,
                            tensor::ExtractOp::create(builder, stack, indices));
              };
              Expr sum = read(
                  Expr::constant(builder, builder.getIndexType(), kSumColumn));
              return body(select(equal(sum, 0), sum.like(getLowestFinite(type)),
                                 x[0] * getUsable(factor)),
                          read, x.drop_front());
            });
      };
  Value top =
      fold(createLike(builder, model, kRowsRank, type, getLowestFinite(type)),
           nullptr,
           [](Expr own, auto, ArrayRef<Expr> x) { return larger(own, x[0]); });
  auto addUp = [&](size_t rank, int64_t firstColumn) {
    return fold(createLike(builder, model, rank, type, 0), top,
                [&](Expr own, auto read, ArrayRef<Expr> x) {
                  Expr column = Expr::constant(builder, builder.getIndexType(),
                                               firstColumn);
                  if (rank == kOutRank)
                    column = column + Expr(builder, linalg::IndexOp::create(
                                                        builder, kFeatureDim));
                  return x[1] + exponential(own - x[0]) * read(column);
                });
  };
  return {top, addUp(kRowsRank, kSumColumn),
          addUp(kOutRank, kAccumulatorColumn)};
}

static Value pack(ImplicitLocOpBuilder &builder, const Partial &partial,
                  Value init, double factor) {
  int64_t size =
      cast<ShapedType>(partial.accumulator.getType()).getShape().back();
  constexpr int64_t kStack = kOutRank;
  return createGeneric(
      builder, {inOrder(partial.top), inOrder(partial.sum)},
      {init, {kStack, kBatchDim, kHeadDim, kRowDim, kFeatureDim}},
      [&](ArrayRef<Expr> x) {
        auto indices =
            llvm::map_to_vector(llvm::seq(kOutRank), [&](size_t loop) -> Value {
              return linalg::IndexOp::create(builder, loop);
            });
        Expr column(builder, indices.back());
        indices.back() = clampTo(column - kAccumulatorColumn, size - 1);
        Expr element(builder, tensor::ExtractOp::create(
                                  builder, partial.accumulator, indices));
        return select(equal(column, kReferenceColumn), x[0] / getUsable(factor),
                      select(equal(column, kSumColumn), x[1], element));
      });
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder, SdpaOp op) {
  Partial partial = attend(builder, op);
  SmallVector<Value> results =
      finish(builder, partial, op.getClauses().get(Clause::Sinks), op);
  if (op.getMaxima())
    results.push_back(createGeneric(
        builder, {inOrder(partial.top), inOrder(partial.sum)},
        inOrder(createEmptyLike(builder, partial.top,
                                getElementTypeOrSelf(partial.top))),
        [](ArrayRef<Expr> x) {
          return select(equal(x[1], 0),
                        x[0].like(-std::numeric_limits<double>::infinity()),
                        x[0]);
        }));
  return results;
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalSdpaOp op) {
  return finish(builder, attend(builder, op),
                op.getClauses().get(Clause::Sinks), op);
}

static double getFactor(AttentionOpInterface op) {
  return Variant(op).getScoreFactor(op.getScaleOrDefault());
}

/// Attention over the op's keys and those that `before` has met.
static Partial attendAfter(ImplicitLocOpBuilder &builder,
                           AttentionOpInterface op, Value before) {
  Partial own = attend(builder, op);
  Value both = tensor::ConcatOp::create(
      builder, /*dim=*/0,
      ValueRange{before, pack(builder, own, before, getFactor(op))});
  return merge(builder, both, own.accumulator, getFactor(op));
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalSdpaPartialOp op) {
  Value stack = op.getPartial();
  return {pack(builder,
               op.getAccumulate() ? attendAfter(builder, op, stack)
                                  : attend(builder, op),
               stack, getFactor(op))};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalSdpaFinishOp op) {
  return finish(builder, attendAfter(builder, op, op.getPartial()),
                op.getClauses().get(Clause::Sinks), op);
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder, MergeOp op) {
  return finish(builder,
                merge(builder, op.getPartial(), op.getOut(),
                      op.getScale().convertToDouble()),
                op.getSinks(), op);
}
