//===- Softmax.cpp - The steps of a softmax over tiles --------------------===//

#include "Softmax.h"

#include "Kernel/Core/Elementary.h"
#include "attn/Analysis/Scalar/Softmax.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

static Expr larger(Expr a, Expr b) { return max(a, b); }

static Expr getLowestLike(Expr model) {
  return model.like(getLowestFinite(getElementTypeOrSelf(model)));
}

PartialSoftmax::PartialSoftmax(Workgroup &workgroup, int64_t valueSize,
                               ScoreScale scale)
    : valueSize(valueSize), workgroup(workgroup), scale(scale),
      accumulator(workgroup.createSum(valueSize)) {
  accumulator->fill(0);
  for (Expr row : workgroup.getRowIndices()) {
    Expr model = row.like(0).to(workgroup.getScoreType());
    reference.push_back(getLowestLike(model));
    sum.push_back(model.like(0));
  }
}

void PartialSoftmax::addTo(Carried &carried) {
  accumulator->addTo(carried);
  carried.append({&reference, &sum});
}

Expr PartialSoftmax::getWeight(Expr score, Expr top) {
  return workgroup.exp2((score - top) * scale.binaryFactor);
}

PartialSoftmax::Correction PartialSoftmax::follow(Tile &scores) {
  // Any reference gives the same softmax, so it only follows the maximum once
  // weights would exceed 2^8. Most tiles then rescale nothing.
  Rows tops = workgroup.foldAcrossThreads(
      scores.foldOwnColumns(reference, larger), larger);
  Rows isOutgrown, factors;
  for (auto [top, old, total] : llvm::zip_equal(tops, reference, sum)) {
    isOutgrown.push_back(scale.slack < top - old);
    Expr next = select(isOutgrown.back(),
                       scale.headroom ? top - *scale.headroom : top, old);
    factors.push_back(getWeight(old, next));
    total = total * factors.back();
    old = next;
  }
  return {workgroup.inAnyRow(isOutgrown), factors};
}

void PartialSoftmax::weigh(Tile &scores) {
  // One multiply-add makes the exponent, but leaves the rounding error of the
  // scaled reference in it. Where that could matter, the reference is
  // subtracted first.
  constexpr double kHuge = 1024;
  Rows isHuge, offsets;
  for (Expr top : reference) {
    Expr offset = (top * scale.binaryFactor).apply<arith::NegFOp>();
    isHuge.push_back((offset < -kHuge) | (kHuge < offset));
    offsets.push_back(select(isHuge.back(), offset.like(0), offset));
  }
  Carried carried;
  scores.addTo(carried);
  when(workgroup.inAnyRow(isHuge), carried, [&] {
    scores.update([&](Expr score, Element at) {
      return score - select(isHuge[at.slot], reference[at.slot], score.like(0));
    });
  });
  scores.updateAndSum(sum, [&](Expr score, Element at) {
    return workgroup.exp2(
        getExponent(score, scale.binaryFactor, offsets[at.slot]));
  });
}

void PartialSoftmax::rescale(const Correction &correction) {
  Carried carried;
  accumulator->addTo(carried);
  when(correction.isNeeded, carried, [&] {
    accumulator->update([&](Expr value, Element at) {
      return value * correction.factors[at.slot];
    });
  });
}

void PartialSoftmax::gatherSums() {
  sum = workgroup.foldAcrossThreads(sum, std::plus<Expr>());
}

void PartialSoftmax::store(Matrix stored, Expr firstColumn, Expr rowCount) {
  when(equal(firstColumn, 0), [&] {
    workgroup.storeRows(reference, stored.sliceColumns(kReferenceColumn, 1),
                        rowCount);
    workgroup.storeRows(sum, stored.sliceColumns(kSumColumn, 1), rowCount);
  });
  accumulator->store(
      stored.sliceColumns(firstColumn + kAccumulatorColumn, valueSize),
      rowCount);
}

void PartialSoftmax::merge(Matrix stored, Expr firstColumn, Expr rowCount,
                           std::optional<Expr> mergedCount) {
  Rows otherReference =
      workgroup.loadRows(stored.sliceColumns(kReferenceColumn, 1), rowCount);
  Rows otherSum =
      workgroup.loadRows(stored.sliceColumns(kSumColumn, 1), rowCount);
  std::unique_ptr<Tile> other = workgroup.createTile(valueSize);
  other->load(stored.sliceColumns(firstColumn + kAccumulatorColumn, valueSize),
              rowCount);

  Rows ownWeight, otherWeight;
  auto mix = [&](Expr own, Expr added, unsigned slot) {
    return multiplyAdd(own, ownWeight[slot], added * otherWeight[slot]);
  };
  for (unsigned slot : llvm::seq<unsigned>(reference.size())) {
    Expr isMerged = mergedCount ? workgroup.getRowIndices()[slot] < *mergedCount
                                : workgroup.getBoolean(true);
    otherSum[slot] = select(isMerged, otherSum[slot], sum[slot].like(0));
    // Without a key, it may be a row of zeros.
    Expr theirs = select(equal(otherSum[slot], 0), getLowestLike(sum[slot]),
                         otherReference[slot]);
    Expr top = max(reference[slot], theirs);
    ownWeight.push_back(getWeight(reference[slot], top));
    otherWeight.push_back(
        select(isMerged, getWeight(theirs, top), top.like(0)));
    reference[slot] = top;
    sum[slot] = mix(sum[slot], otherSum[slot], slot);
  }
  accumulator->update([&](Expr value, Element at) {
    return mix(value, other->get(at), at.slot);
  });
}

void PartialSoftmax::mergeRows() {
  assert(reference.size() == 1 && "a thread has one row");
  Expr top = workgroup.foldAcrossRows(reference.front(), larger);
  Expr weight = getWeight(reference.front(), top);
  auto addUp = [&](Expr value) {
    return workgroup.foldAcrossRows(value * weight, std::plus<Expr>());
  };
  reference = {top};
  sum = {addUp(sum.front())};
  accumulator->update([&](Expr value, Element) { return addUp(value); });
}

void PartialSoftmax::addToScores(double offset) {
  if (offset != 0)
    for (Expr &top : reference)
      top = top + offset;
}

void PartialSoftmax::changeScale(const ScoreScale &other) {
  for (Expr &top : reference)
    top = max(top * (scale.factor / other.factor), getLowestLike(top));
  scale = other;
}

void PartialSoftmax::applyFactor() {
  for (Expr &top : reference)
    top = max(top * scale.factor, getLowestLike(top));
  scale.binaryFactor = scale.factor.like(llvm::numbers::log2e);
  scale.factor = scale.factor.like(1);
}

Rows PartialSoftmax::finish(const Rows &sinks) {
  Rows inverse, logSumExp;
  for (auto [slot, rowReference, rowSum] : llvm::enumerate(reference, sum)) {
    Expr top = rowReference * scale.factor, total = rowSum,
         weight = top.like(1);
    if (!sinks.empty()) {
      // A merge in the scale of the final scores, which the sink is in.
      Expr own = select(equal(total, 0), getLowestLike(top), top);
      top = max(own, sinks[slot]);
      auto weigh = [&](Expr score) {
        return workgroup.exp2((score - top) * llvm::numbers::log2e);
      };
      weight = weigh(own);
      total = multiplyAdd(total, weight, weigh(sinks[slot]));
    }
    Expr isEmpty = equal(total, 0);
    inverse.push_back(select(isEmpty, total, weight / total));
    logSumExp.push_back(
        select(isEmpty, top.like(kMinusInfinity), top + polynomialLog(total)));
  }
  accumulator->update(
      [&](Expr value, Element at) { return value * inverse[at.slot]; });
  return logSumExp;
}

Expr attn::getOffset(Expr logSumExp) {
  // A row's scores may all be the lowest finite number.
  return select(equal(logSumExp, kMinusInfinity), logSumExp.like(0),
                minOrNaN(logSumExp * -llvm::numbers::log2e,
                         0 - getLowestLike(logSumExp)));
}

Expr attn::getExponent(Expr product, Expr binaryScale, Expr offset) {
  return multiplyAdd(product, broadcastLike(binaryScale, product),
                     broadcastLike(offset, product));
}

Expr attn::getCoarseWeight(Workgroup &workgroup, Expr score, Expr logSumExp) {
  return workgroup.exp2(getLogWeight(score, logSumExp) * llvm::numbers::log2e);
}

Expr attn::getProbability(Workgroup &workgroup, Expr exponent) {
  // The rounding of huge scores could make it overflow.
  return workgroup.exp2(minOrNaN(exponent, 0));
}
