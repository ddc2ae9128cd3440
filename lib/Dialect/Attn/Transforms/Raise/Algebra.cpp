//===- Algebra.cpp - Traced scalars as polynomials ------------------------===//

#include "Algebra.h"

#include "Softmax.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;
using Terms = Algebra::Terms;

/// A factor with more terms stays whole, so that no product explodes.
constexpr size_t kMaxTerms = 64;
/// Constants were rounded to f32, and so were their products.
constexpr double kTolerance = 1e-6;

static Terms getConstant(double number) {
  return number == 0 ? Terms() : Terms{{{}, number}};
}

template <typename Map>
Terms Algebra::name(Map &known, const typename Map::key_type &key,
                    Unknown unknown) {
  auto [entry, isNew] = known.try_emplace(key, unknowns.size());
  if (isNew)
    unknowns.push_back(unknown);
  return {{{{entry->second, 1}}, 1}};
}

Terms Algebra::name(Value scalar) {
  return name(scalars, scalar,
              {tracer.variesAlong(scalar, kPairKey),
               /*isFlag=*/scalar.getType().isInteger(1)});
}

bool Algebra::variesAlongKeys(const Terms &terms) const {
  return llvm::any_of(llvm::make_first_range(terms), [&](const Monomial &term) {
    return llvm::any_of(llvm::make_first_range(term), [&](size_t unknown) {
      return unknowns[unknown].variesAlongKeys;
    });
  });
}

Terms Algebra::add(Terms sum, const Terms &other, double factor) {
  for (const auto &[monomial, coefficient] : other) {
    double term = coefficient * factor;
    if (std::abs(sum[monomial] += term) <= std::abs(term) * 0x1p-40)
      sum.erase(monomial);
  }
  return sum;
}

Terms Algebra::multiply(const Terms &left, const Terms &right) {
  auto limit = [&](const Terms &terms) {
    return terms.size() <= kMaxTerms
               ? terms
               : name(wholes, terms, {variesAlongKeys(terms)});
  };
  Terms product, others = limit(right);
  for (const auto &[one, factor] : limit(left)) {
    for (const auto &[other, coefficient] : others) {
      Monomial both = one;
      for (auto [unknown, power] : other) {
        int64_t &sum = both[unknown];
        sum = unknowns[unknown].isFlag ? 1 : sum + power;
        if (sum == 0)
          both.erase(unknown);
      }
      product = add(std::move(product), {{both, coefficient}}, factor);
    }
  }
  return product;
}

Terms Algebra::invert(const Terms &terms) {
  bool isMonomial =
      terms.size() == 1 &&
      llvm::none_of(llvm::make_first_range(terms.begin()->first),
                    [&](size_t unknown) { return unknowns[unknown].isFlag; });
  Terms divisor =
      isMonomial ? terms : name(wholes, terms, {variesAlongKeys(terms)});
  Monomial inverse = divisor.begin()->first;
  for (int64_t &power : llvm::make_second_range(inverse))
    power = -power;
  return {{inverse, 1 / divisor.begin()->second}};
}

Terms Algebra::sumAlongKeys(const Terms &terms) {
  Terms sum;
  for (const auto &[monomial, coefficient] : terms) {
    Monomial varying, shared;
    for (auto factor : monomial)
      (unknowns[factor.first].variesAlongKeys ? varying : shared)
          .insert(factor);
    sum = add(std::move(sum),
              multiply({{shared, coefficient}},
                       name(sums, varying, {/*variesAlongKeys=*/false})));
  }
  return sum;
}

Terms Algebra::choose(Value condition, const Terms &ifTrue,
                      const Terms &ifFalse) {
  if (auto negation = condition.getDefiningOp<XOrIOp>();
      negation && matchPattern(negation.getRhs(), m_One()))
    return choose(negation.getLhs(), ifFalse, ifTrue);
  return add(ifFalse, multiply(name(condition), add(ifTrue, ifFalse, -1)));
}

std::optional<Terms> Algebra::expandOp(Value scalar) {
  if (std::optional<double> number = getNumber(scalar))
    return std::isfinite(*number) ? std::optional(getConstant(*number))
                                  : std::nullopt;
  Operation *op = scalar.getDefiningOp();
  if (!tracer.isTraced(op))
    return std::nullopt;
  auto get = [&](unsigned operand) { return expand(op->getOperand(operand)); };
  if (isa<NegFOp>(op))
    return add({}, get(0), -1);
  if (isa<AddFOp, SubFOp>(op))
    return add(get(0), get(1), isa<AddFOp>(op) ? 1 : -1);
  if (isa<MulFOp, DivFOp>(op))
    return multiply(get(0), isa<MulFOp>(op) ? get(1) : invert(get(1)));
  if (isa<math::PowFOp>(op) && getNumber(op->getOperand(1)) == 2.0)
    return multiply(get(0), get(0));
  if (isa<SelectOp>(op))
    return choose(op->getOperand(0), get(1), get(2));

  TypedAttr initial;
  Value term = tracer.traceTerm<AddFOp>(scalar, initial);
  if (!term || !matchPattern(initial, m_AnyZeroFloat()))
    return std::nullopt;
  auto fold = tracer.getLeaf(scalar)->tensor.getDefiningOp<linalg::LinalgOp>();
  return countLongReductions(fold) == 0 ? expand(term)
                                        : sumAlongKeys(expand(term));
}

Terms Algebra::expand(Value scalar) {
  scalar = skipFloatCasts(scalar);
  if (auto known = expansions.find(scalar); known != expansions.end())
    return known->second;
  std::optional<Terms> terms = expandOp(scalar);
  return expansions[scalar] = terms ? *terms : name(scalar);
}

std::optional<Terms> Algebra::differentiate(Value scalar, Value variable) {
  scalar = skipFloatCasts(scalar);
  if (scalar == variable || !tracer.dependsOn(scalar, variable))
    return getConstant(scalar == variable);
  if (auto known = derivatives.find({scalar, variable});
      known != derivatives.end())
    return known->second;

  Operation *op = scalar.getDefiningOp();
  SmallVector<Terms, 2> slopes;
  for (Value operand : op->getOperands().drop_front(isa<SelectOp>(op))) {
    std::optional<Terms> slope = differentiate(operand, variable);
    if (!slope)
      return derivatives[{scalar, variable}] = std::nullopt;
    slopes.push_back(std::move(*slope));
  }
  auto get = [&](unsigned operand) { return expand(op->getOperand(operand)); };
  std::optional<Terms> result;
  if (isa<NegFOp>(op))
    result = add({}, slopes[0], -1);
  else if (isa<AddFOp, SubFOp>(op))
    result = add(slopes[0], slopes[1], isa<AddFOp>(op) ? 1 : -1);
  else if (isa<MulFOp>(op))
    result = add(multiply(slopes[0], get(1)), multiply(get(0), slopes[1]));
  else if (isa<DivFOp>(op) && slopes[1].empty())
    result = multiply(slopes[0], invert(get(1)));
  else if (isa<SelectOp>(op))
    result = choose(op->getOperand(0), slopes[0], slopes[1]);
  else if (isa<math::TanhOp>(op))
    result = multiply(slopes[0], add(getConstant(1),
                                     multiply(name(scalar), name(scalar)), -1));
  return derivatives[{scalar, variable}] = result;
}

std::optional<double> Algebra::findRatio(const Terms &terms,
                                         const Terms &model) {
  if (terms.empty() || terms.size() != model.size())
    return std::nullopt;
  double ratio = terms.begin()->second / model.begin()->second;
  bool isMultiple = llvm::equal(terms, model, [&](auto &own, auto &other) {
    return own.first == other.first &&
           std::abs(own.second / other.second / ratio - 1) <= kTolerance;
  });
  return isMultiple ? std::optional(ratio) : std::nullopt;
}
