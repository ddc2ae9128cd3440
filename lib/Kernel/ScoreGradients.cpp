//===- ScoreGradients.cpp - From two products to P and dS -----------------===//

#include "ScoreGradients.h"

#include "Softmax.h"

using namespace mlir;
using namespace mlir::attn;

/// What P multiplies to give a score's gradient. `delta` is dout . out - dlse.
static Expr getDifference(const TilePairs &pairs, Expr gradient, Expr delta,
                          Element at) {
  return pairs.drop(gradient, at) * pairs.getAttention().getDropoutScale() -
         delta;
}

void ScoreGradients::computeProbabilities(Statistic getOffset) {
  scores.update([&](Expr product, Element at) {
    return getExponent(pairs.getScore(product, at).value,
                       pairs.getAttention().getScoreFactor(), getOffset(at));
  });
  mask(scores, pairs);
  scores.update([&](Expr exponent, Element at) {
    Expr probability = getProbability(workgroup, exponent);
    return gradients ? probability : pairs.drop(probability, at);
  });
}

void ScoreGradients::finish(Statistic getDelta) {
  gradients->update([&](Expr gradient, Element at) {
    Expr probability = scores.get(at);
    if (keepsProbabilities && pairs.getAttention().variant.dropout != 0)
      scores.set(at, pairs.drop(probability, at));
    return probability * getDifference(pairs, gradient, getDelta(at), at);
  });
}

void ScoreGradients::computeBoth(Statistic getOffset, Statistic getDelta,
                                 bool wantsSlope) {
  const LocalAttention &attention = pairs.getAttention();
  bool hasSlope = wantsSlope && attention.hasSlope();
  scores.update([&](Expr product, Element at) {
    TilePairs::Score score = pairs.getScore(product, at, hasSlope);
    if (hasSlope)
      gradients->set(at, score.slope * getDifference(pairs, gradients->get(at),
                                                     getDelta(at), at));
    return getExponent(score.value, attention.getScoreFactor(), getOffset(at));
  });
  mask(scores, pairs);
  gradients->update([&](Expr gradient, Element at) {
    Expr probability = getProbability(workgroup, scores.get(at));
    if (keepsProbabilities)
      scores.set(at, pairs.drop(probability, at));
    Expr result = probability *
                  (hasSlope ? gradient
                            : getDifference(pairs, gradient, getDelta(at), at));
    // A region's slope may be anything where the pair is masked.
    return hasSlope && attention.scoreWithSlope
               ? select(equal(probability, 0), probability, result)
               : result;
  });
}
