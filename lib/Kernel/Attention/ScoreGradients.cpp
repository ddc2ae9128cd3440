//===- ScoreGradients.cpp - From two products to P and dS -----------------===//

#include "ScoreGradients.h"

#include "Softmax.h"

using namespace mlir;
using namespace mlir::attn;

/// What P multiplies to give a score's gradient.
static Expr getDifference(const TilePairs &pairs, Expr gradient,
                          StatisticReader read, Element at) {
  Expr delta = read(Statistic::Delta, at);
  double factor = pairs.getAttention().getDropoutScale();
  return factor == 1 ? pairs.drop(gradient, at) - delta
                     : multiplyAdd(pairs.drop(gradient, at),
                                   gradient.like(factor), delta * -1);
}

static Expr toExponent(const TilePairs &pairs, Expr score, StatisticReader read,
                       Element at) {
  // Scores that are shifted are free ones, and so have no factor.
  if (pairs.getAttention().shiftsScores())
    score = score - read(Statistic::Shift, at);
  return getExponent(score, pairs.getScale().binaryWhole,
                     read(Statistic::Offset, at));
}

void ScoreGradients::computeProbabilities(StatisticReader read) {
  scores.update([&](Expr product, Element at) {
    return toExponent(pairs, pairs.getScore(product, at).value, read, at);
  });
  allowed.mask(scores, pairs);
  scores.update([&](Expr exponent, Element at) {
    Expr probability = getProbability(workgroup, exponent);
    return gradients ? probability : pairs.drop(probability, at);
  });
}

void ScoreGradients::finish(StatisticReader read) {
  gradients->update([&](Expr gradient, Element at) {
    Expr probability = scores.get(at);
    if (keepsProbabilities && pairs.getAttention().variant.dropout != 0)
      scores.set(at, pairs.drop(probability, at));
    return probability * getDifference(pairs, gradient, read, at);
  });
}

void ScoreGradients::computeBoth(StatisticReader read, bool wantsSlope) {
  const LocalAttention &attention = pairs.getAttention();
  bool hasSlope = wantsSlope && attention.hasSlope();
  scores.update([&](Expr product, Element at) {
    TilePairs::Score score = pairs.getScore(product, at, hasSlope);
    if (hasSlope)
      gradients->set(
          at, score.slope * getDifference(pairs, gradients->get(at), read, at));
    return toExponent(pairs, score.value, read, at);
  });
  allowed.mask(scores, pairs);
  gradients->update([&](Expr gradient, Element at) {
    Expr probability = getProbability(workgroup, scores.get(at));
    if (keepsProbabilities)
      scores.set(at, pairs.drop(probability, at));
    Expr result =
        probability *
        (hasSlope ? gradient : getDifference(pairs, gradient, read, at));
    // A region's slope may be anything where the pair is masked.
    return hasSlope && attention.scoreWithSlope
               ? select(equal(probability, 0), probability, result)
               : result;
  });
}
