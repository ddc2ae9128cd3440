//===- Algebra.h - Traced scalars as polynomials --------------------------===//
//
// Each framework differentiates a softmax into other ops. Multiplied out, all
// give the same terms. Whatever is no sum, product or quotient is an unknown of
// its own, so two scalars with the same terms differ only by rounding.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_ALGEBRA_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_ALGEBRA_H

#include "Tracer.h"

#include <map>

namespace mlir::attn {

class Algebra {
public:
  /// The power of each unknown, which may be negative.
  using Monomial = std::map<size_t, int64_t>;
  /// The coefficient of each monomial, which is not 0.
  using Terms = std::map<Monomial, double>;

  explicit Algebra(Tracer &tracer) : tracer(tracer) {}

  Terms expand(Value scalar);
  /// Nothing if `scalar` depends on `variable` through an op that is not known.
  std::optional<Terms> differentiate(Value scalar, Value variable);

  static Terms add(Terms sum, const Terms &other, double factor = 1);
  Terms multiply(const Terms &left, const Terms &right);
  Terms invert(const Terms &terms);
  Terms sumAlongKeys(const Terms &terms);

  /// The number that `terms` are times `model`, if there is one.
  static std::optional<double> findRatio(const Terms &terms,
                                         const Terms &model);

private:
  struct Unknown {
    bool variesAlongKeys;
    /// It is 0 or 1, and so equals its square.
    bool isFlag = false;
  };

  /// The unknown that `known` has for `key`, or else a new one.
  template <typename Map>
  Terms name(Map &known, const typename Map::key_type &key, Unknown unknown);
  Terms name(Value scalar);
  bool variesAlongKeys(const Terms &terms) const;
  Terms choose(Value condition, const Terms &ifTrue, const Terms &ifFalse);
  std::optional<Terms> expandOp(Value scalar);

  Tracer &tracer;
  SmallVector<Unknown> unknowns;
  DenseMap<Value, size_t> scalars;
  std::map<Monomial, size_t> sums;
  std::map<Terms, size_t> wholes;
  DenseMap<Value, Terms> expansions;
  DenseMap<std::pair<Value, Value>, std::optional<Terms>> derivatives;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_ALGEBRA_H
