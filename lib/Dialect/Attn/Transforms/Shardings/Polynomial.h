//===- Polynomial.h - An integer in terms of unknown extents --------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_POLYNOMIAL_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_POLYNOMIAL_H

#include "mlir/Support/LLVM.h"

#include <map>
#include <vector>

namespace mlir::attn {

class Polynomial {
public:
  /// An unknown integer. An extent is from 0 to `kMaxExtent`.
  struct Symbol {
    auto operator<=>(const Symbol &) const = default;

    int64_t number;
    bool isExtent;
  };

  Polynomial(int64_t constant = 0);
  Polynomial(Symbol symbol) : terms{{{symbol}, 1}} {}

  auto operator<=>(const Polynomial &) const = default;

  /// \name These give nothing that overflows or has very many terms.
  /// @{
  std::optional<Polynomial> add(const Polynomial &other, int64_t times) const;
  std::optional<Polynomial> multiply(const Polynomial &other) const;
  /// Nothing unless `divisor` is one term, and leaves no remainder.
  std::optional<Polynomial> divide(const Polynomial &divisor) const;
  std::optional<Polynomial> substitute(Symbol from, const Polynomial &to) const;
  /// @}

  std::optional<int64_t> getConstant() const;
  std::optional<Symbol> getSymbol() const;
  /// The highest number of a symbol, or -1.
  int64_t findLatest() const;
  /// No value lies outside of these.
  std::pair<double, double> getBounds() const;

private:
  /// Sorted.
  using Factors = std::vector<Symbol>;

  LogicalResult addTerm(Factors factors, int64_t coefficient, int64_t times);

  /// No coefficient is 0.
  std::map<Factors, int64_t> terms;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_POLYNOMIAL_H
