//===- Softmax.h - The steps of a softmax over tiles ----------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_SOFTMAX_H
#define ATTN_LIB_KERNEL_ATTENTION_SOFTMAX_H

#include "Kernel/Pairs/Scale.h"

namespace mlir::attn {

/// The softmax-weighted sum of the value rows seen so far, as an accumulator,
/// a reference score near the maximum, and a sum. A row without a key has a sum
/// of 0.
class PartialSoftmax {
public:
  PartialSoftmax(Workgroup &workgroup, int64_t valueSize, ScoreScale scale);

  int64_t getValueSize() const { return valueSize; }
  Tile &getAccumulator() { return *accumulator; }
  void addTo(Carried &carried);

  /// By how much the accumulator lags behind the reference.
  struct Correction {
    Expr isNeeded;
    Rows factors;
  };

  /// A tile takes these three steps. The accumulator is only needed for
  /// `rescale`, which must precede adding the tile's weighted value rows.
  /// @{
  [[nodiscard]] Correction follow(Tile &scores);
  void weigh(Tile &scores);
  void rescale(const Correction &correction);
  /// @}

  /// Ends the tiles. The steps below come after this.
  void gatherSums();

  /// These take the rows of a stored partial softmax, of whose accumulator this
  /// one has the columns from `firstColumn`.
  /// @{
  void store(Matrix stored, Expr firstColumn, Expr rowCount);
  /// Rows from `mergedCount` on are read, but change nothing.
  void merge(Matrix stored, Expr firstColumn, Expr rowCount,
             std::optional<Expr> mergedCount = std::nullopt);
  /// @}

  /// Makes each row the merge of them all.
  void mergeRows();
  /// As if each score had been larger by `offset`, before the scale.
  void addToScores(double offset);
  /// Makes the reference one of scores that have another factor.
  void changeScale(const ScoreScale &other);
  /// Multiplies the reference by the scale's factor, which is 1 from then on.
  void applyFactor();

  /// Normalises the accumulator and returns the log-sum-exp. A sink is the
  /// final score of one more key, whose value is zero. There may be none.
  Rows finish(const Rows &sinks);

private:
  Expr getWeight(Expr score, Expr top);

  int64_t valueSize;
  Workgroup &workgroup;
  ScoreScale scale;
  std::unique_ptr<Tile> accumulator;
  /// The score that has weight 1, before the scale's factor.
  Rows reference;
  /// Over this thread's columns only, until `gatherSums`.
  Rows sum;
};

/// The backward pass's steps. They recompute the softmax from a row's offset,
/// which is its log-sum-exp in the form that the exponent takes.
Expr getOffset(Expr logSumExp);
/// The exponent is what gets masked.
Expr getExponent(Expr product, Expr binaryScale, Expr offset);
Expr getProbability(Workgroup &workgroup, Expr exponent);
/// A term of `attn.local_weight_sums`.
Expr getCoarseWeight(Workgroup &workgroup, Expr score, Expr logSumExp);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_SOFTMAX_H
