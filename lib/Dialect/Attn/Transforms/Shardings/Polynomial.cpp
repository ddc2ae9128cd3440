//===- Polynomial.cpp - An integer in terms of unknown extents ------------===//

#include "Polynomial.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>

using namespace mlir;
using namespace mlir::attn;

/// The most terms, and the most factors in one.
constexpr size_t kMaxSize = 8;

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0)
    terms[{}] = constant;
}

LogicalResult Polynomial::addTerm(Factors factors, int64_t coefficient,
                                  int64_t times) {
  llvm::sort(factors);
  std::optional<int64_t> sum =
      llvm::checkedMulAdd(coefficient, times, terms[factors]);
  if (!sum)
    return failure();
  if (*sum == 0)
    terms.erase(factors);
  else
    terms[factors] = *sum;
  return success(terms.size() <= kMaxSize && factors.size() <= kMaxSize);
}

std::optional<Polynomial> Polynomial::add(const Polynomial &other,
                                          int64_t times) const {
  Polynomial sum = *this;
  for (const auto &[factors, coefficient] : other.terms)
    if (failed(sum.addTerm(factors, coefficient, times)))
      return std::nullopt;
  return sum;
}

std::optional<Polynomial> Polynomial::multiply(const Polynomial &other) const {
  Polynomial product;
  for (const auto &[own, coefficient] : terms) {
    for (const auto &[factors, times] : other.terms) {
      Factors both = own;
      llvm::append_range(both, factors);
      if (failed(product.addTerm(std::move(both), coefficient, times)))
        return std::nullopt;
    }
  }
  return product;
}

std::optional<Polynomial> Polynomial::divide(const Polynomial &divisor) const {
  if (divisor.terms.size() != 1)
    return std::nullopt;
  const auto &[common, times] = *divisor.terms.begin();
  Polynomial quotient;
  for (const auto &[factors, coefficient] : terms) {
    if (times < 0 || coefficient % times != 0 ||
        !std::ranges::includes(factors, common))
      return std::nullopt;
    Factors rest;
    std::ranges::set_difference(factors, common, std::back_inserter(rest));
    quotient.terms[rest] = coefficient / times;
  }
  return quotient;
}

std::optional<Polynomial> Polynomial::substitute(Symbol from,
                                                 const Polynomial &to) const {
  std::optional<Polynomial> sum = 0;
  for (const auto &[factors, coefficient] : terms) {
    std::optional<Polynomial> product = 1;
    for (Symbol factor : factors)
      if (product)
        product = product->multiply(factor == from ? to : factor);
    if (!product || !(sum = sum->add(*product, coefficient)))
      return std::nullopt;
  }
  return sum;
}

std::optional<int64_t> Polynomial::getConstant() const {
  if (findLatest() >= 0)
    return std::nullopt;
  return terms.empty() ? 0 : terms.begin()->second;
}

std::optional<Polynomial::Symbol> Polynomial::getSymbol() const {
  if (terms.size() != 1 || terms.begin()->first.size() != 1 ||
      terms.begin()->second != 1)
    return std::nullopt;
  return terms.begin()->first.front();
}

int64_t Polynomial::findLatest() const {
  int64_t latest = -1;
  for (const Factors &factors : llvm::make_first_range(terms))
    if (!factors.empty())
      latest = std::max(latest, factors.back().number);
  return latest;
}

std::pair<double, double> Polynomial::getBounds() const {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  double least = 0, most = 0;
  for (const auto &[factors, coefficient] : terms) {
    if (!llvm::all_of(factors, std::mem_fn(&Symbol::isExtent)))
      return {-kAny, kAny};
    double extreme = coefficient * std::pow(kMaxExtent, factors.size());
    least += factors.empty() ? extreme : std::min(extreme, 0.0);
    most += factors.empty() ? extreme : std::max(extreme, 0.0);
  }
  return {least, most};
}
