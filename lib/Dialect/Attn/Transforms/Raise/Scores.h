//===- Scores.h - What a softmax is taken of ------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H

#include "Tracer.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// The value of a floating-point constant, through any conversions.
std::optional<double> getNumber(Value scalar);

/// The score whose softmax along the keys is `weight`, or null.
Value matchSoftmax(Tracer &tracer, Value weight);

/// A traced score, in the terms of `attn.sdpa`.
struct Scores {
  /// `product` is the leaf for q.k.
  Scores(Tracer &tracer, Value score, Value product);

  /// Null if it would allow everything.
  MaskAttr getMask(MLIRContext *context) const;

  double scale = 1;
  std::optional<double> softcap;
  /// A function of `product` that is more than a scale and a softcap, and what
  /// is added then. Either may be null.
  Value function, addend;
  /// The i1s that must hold besides the mask.
  SmallVector<Value> conditions;

private:
  /// Returns the part of `score` that depends on the product, which the score
  /// has `factor` times.
  Value peel(Value score, double &factor);
  void add(Value term, double factor);
  void require(Value condition, bool expected);
  bool narrowWindow(arith::CmpIOp compare, bool expected);

  /// Shared subexpressions would make taking terms apart exponential.
  bool mayTakeApart() { return --budget > 0; }

  Tracer &tracer;
  Value product;
  int64_t budget = 256;
  int64_t left = MaskAttr::kOpen, right = MaskAttr::kOpen;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SCORES_H
