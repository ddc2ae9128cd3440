//===- Softmax.cpp - The steps of a softmax over tiles --------------------===//

#include "Softmax.h"

#include "Elementary.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// The columns of a stored partial softmax. The accumulator starts at the row
/// alignment of every target.
enum StoredColumn { kReference, kSum, kAccumulator = 4 };

static Expr larger(Expr a, Expr b) { return max(a, b); }

/// Where a row's reference starts: from -inf, a row without a key would compute
/// -inf minus -inf. No score lies below this and above -inf.
static Expr getLowestFinite(Expr model) {
  return getElementTypeOrSelf(model).isF64()
             ? model.like(std::numeric_limits<double>::lowest())
             : model.like(std::numeric_limits<float>::lowest());
}

void attn::maskFrom(Tile &scores, const Rows &end) {
  scores.update([&](Expr score, Element at) {
    return select(at.isLeftOf(end[at.slot]), score, score.like(kMinusInfinity));
  });
}

void attn::maskBefore(Tile &scores, const Rows &begin) {
  scores.update([&](Expr score, Element at) {
    return select(at.isLeftOf(begin[at.slot]), score.like(kMinusInfinity),
                  score);
  });
}

ScoreScale::ScoreScale(double scale) : factor(scale), remainder(1) {
  // The factor must keep the order of the scores and -inf, even in f32.
  if (!(scale > 1e-30 && scale < 1e30))
    std::swap(factor, remainder);
}

void ScoreScale::prepare(Tile &products) const {
  if (remainder != 1)
    products.update([&](Expr product, Element) { return product * remainder; });
}

PartialSoftmax::PartialSoftmax(Workgroup &workgroup, int64_t valueSize,
                               ScoreScale scale)
    : valueSize(valueSize), workgroup(workgroup), scale(scale),
      accumulator(workgroup.createTile(valueSize)) {
  accumulator->fill(0);
  for (Expr row : workgroup.getRowIndices()) {
    Expr model = row.like(0).to(workgroup.getScoreType());
    reference.push_back(getLowestFinite(model));
    sum.push_back(model.like(0));
  }
}

void PartialSoftmax::addTo(Carried &carried) {
  accumulator->addTo(carried);
  carried.append({&reference, &sum});
}

Expr PartialSoftmax::getWeight(Expr score, Expr top) {
  return workgroup.exp2((score - top) * scale.getBinaryFactor());
}

PartialSoftmax::Correction PartialSoftmax::follow(Tile &scores) {
  // Any reference gives the same softmax, so it only follows the maximum once
  // weights would exceed 2^8. Most tiles then rescale nothing.
  double slack = 8 / scale.getBinaryFactor();
  Rows tops = workgroup.foldAcrossThreads(
      scores.foldOwnColumns(reference, larger), larger);
  Rows isOutgrown, factors;
  for (auto [top, old, total] : llvm::zip_equal(tops, reference, sum)) {
    isOutgrown.push_back(slack < top - old);
    Expr next = select(isOutgrown.back(), top, old);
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
    Expr offset = top * -scale.getBinaryFactor();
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
        getExponent(score, scale.getFactor(), offsets[at.slot]));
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

int64_t PartialSoftmax::getStoredColumns(int64_t valueSize) {
  return llvm::alignTo(kAccumulator + valueSize, kAccumulator);
}

void PartialSoftmax::store(Matrix destination, Expr rowCount) {
  workgroup.storeRows(reference, destination.sliceColumns(kReference, 1),
                      rowCount);
  workgroup.storeRows(sum, destination.sliceColumns(kSum, 1), rowCount);
  accumulator->store(destination.sliceColumns(kAccumulator, valueSize),
                     rowCount);
}

void PartialSoftmax::merge(Matrix stored, Expr firstColumn, Expr rowCount) {
  Rows otherReference =
      workgroup.loadRows(stored.sliceColumns(kReference, 1), rowCount);
  Rows otherSum = workgroup.loadRows(stored.sliceColumns(kSum, 1), rowCount);
  std::unique_ptr<Tile> other = workgroup.createTile(valueSize);
  other->load(
      stored.sliceColumns(firstColumn + int64_t{kAccumulator}, valueSize),
      rowCount);

  Rows ownWeight, otherWeight;
  auto mix = [&](Expr own, Expr theirs, unsigned slot) {
    return multiplyAdd(own, ownWeight[slot], theirs * otherWeight[slot]);
  };
  for (unsigned slot : llvm::seq<unsigned>(reference.size())) {
    Expr top = max(reference[slot], otherReference[slot]);
    ownWeight.push_back(getWeight(reference[slot], top));
    otherWeight.push_back(getWeight(otherReference[slot], top));
    reference[slot] = top;
    sum[slot] = mix(sum[slot], otherSum[slot], slot);
  }
  accumulator->update([&](Expr value, Element at) {
    return mix(value, other->get(at), at.slot);
  });
}

Rows PartialSoftmax::finish() {
  Rows inverse, logSumExp;
  for (auto [top, total] : llvm::zip_equal(reference, sum)) {
    Expr isEmpty = equal(total, 0);
    inverse.push_back(select(isEmpty, total, 1 / total));
    logSumExp.push_back(select(isEmpty, top.like(kMinusInfinity),
                               top * scale.getFactor() + polynomialLog(total)));
  }
  accumulator->update(
      [&](Expr value, Element at) { return value * inverse[at.slot]; });
  return logSumExp;
}

Expr attn::getOffset(Expr logSumExp) {
  return select(equal(logSumExp, kMinusInfinity), logSumExp.like(0),
                logSumExp * -llvm::numbers::log2e);
}

Expr attn::getExponent(Expr product, double scale, Expr offset) {
  return multiplyAdd(product, product.like(scale * llvm::numbers::log2e),
                     offset);
}

Expr attn::getProbability(Workgroup &workgroup, Expr exponent) {
  // The rounding of huge scores could make it overflow.
  return workgroup.exp2(minOrNaN(exponent, 0));
}

Expr attn::getScoreGradient(Expr probability, Expr probabilityGradient,
                            Expr delta) {
  return probability * (probabilityGradient - delta);
}
