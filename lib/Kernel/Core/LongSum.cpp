//===- LongSum.cpp - Sums whose error does not grow with their length -----===//

#include "LongSum.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kRunLength = 16;

static void addCompensated(Expr &sum, Expr &excess, Expr term) {
  Expr corrected = term - excess, next = sum + corrected;
  excess = (next - sum) - corrected;
  // An infinite sum stays so, and must not turn into NaN through its excess.
  excess = select(excess.apply<math::AbsFOp>() <
                      std::numeric_limits<double>::infinity(),
                  excess, excess.like(0));
  sum = next;
}

void attn::loopWithSums(Expr count, SmallVectorImpl<Expr> &values,
                        ArrayRef<bool> isSum, function_ref<void(Expr)> body) {
  Expr zero = count.like(0);
  if (!llvm::is_contained(isSum, true))
    return loop(zero, count, {&values}, body);

  auto excesses =
      llvm::map_to_vector(values, [](Expr value) { return value.like(0); });
  loop(zero, divideUp(count, kRunLength), {&values, &excesses}, [&](Expr run) {
    SmallVector<Expr> sums(values.begin(), values.end());
    // Only the negative zero leaves every term as it is.
    for (auto [value, isSummed] : llvm::zip_equal(values, isSum))
      if (isSummed)
        value = value.like(-0.0);
    Expr first = run * kRunLength;
    loop(first, min(first + kRunLength, count), {&values}, body);
    for (size_t index : llvm::seq(values.size())) {
      if (!isSum[index])
        continue;
      addCompensated(sums[index], excesses[index], values[index]);
      values[index] = sums[index];
    }
  });
}
