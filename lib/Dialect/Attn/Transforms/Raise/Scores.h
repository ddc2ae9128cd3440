//===- Scores.h - What a softmax is taken of ------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H

#include "Conditions.h"
#include "Softmax.h"

namespace mlir::attn {

/// Whether adding a score to this number leaves it as it is, even in f64.
inline bool absorbsScores(double number) { return number <= -0x1p100; }

/// A traced score, in the terms of `attn.sdpa`.
struct Scores {
  /// What a mask of a very low finite number becomes: conditions, like one of
  /// -inf, or a part of the score as it is written.
  enum class FiniteMasks { Exclude, Keep };

  /// `product` is the leaf for q.k. `extents` are by coordinate.
  Scores(Tracer &tracer, Value score, Value product,
         ArrayRef<OpFoldResult> extents, FiniteMasks finiteMasks);

  Value product;
  double scale = 1;
  std::optional<double> softcap;
  /// A function of `product` that is more than a scale and a softcap, and what
  /// is added then. Either may be null.
  Value function, addend;
  /// The i1s that must hold besides the mask.
  SmallVector<Value> conditions;
  /// That of the mask.
  Window window;

  /// The final scores that the program has where the mask and the conditions
  /// exclude a pair.
  SmallVector<double> fills;
  /// Whether some of them replace the score, and how many terms add them.
  bool selectsFills = false;
  int64_t addedMasks = 0;

private:
  /// Returns the part of `score` that depends on the product, which the score
  /// has `factor` times.
  Value peel(Value score, double &factor);
  void add(Value term, double factor);
  /// The score `number` times `factor`, if that excludes a pair.
  std::optional<double> getFill(double number, Type type, double factor) const;
  /// Adds that to the `fills`, if `scalar` is such a number.
  bool takeFill(Value scalar, double factor);
  /// Returns what is left of a term that is such a number or one other.
  Value takeFillsOfTable(Value term, double factor);
  /// Whether a 16-bit sum with `term` loses what the op's wider scores would
  /// keep.
  bool roundsScoresAway(Operation *sum, Value term);
  void require(Value condition, bool expected);
  /// Requires the inputs of `condition` that decide it alone, and returns what
  /// is left of it, or null.
  Value requireInputs(Value condition, bool expected);
  bool narrowWindow(Value condition, bool expected);

  /// Shared subexpressions would make taking terms apart exponential.
  bool mayTakeApart() { return --budget > 0; }

  Tracer &tracer;
  ArrayRef<OpFoldResult> extents;
  FiniteMasks finiteMasks;
  int64_t budget = 256;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H
