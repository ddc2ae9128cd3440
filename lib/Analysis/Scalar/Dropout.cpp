//===- Dropout.cpp - Which pairs dropout keeps ----------------------------===//

#include "attn/Analysis/Scalar/Dropout.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;
using namespace mlir::attn;

/// A step of SplitMix64.
static Expr scrambleWide(Expr x) {
  x = x + static_cast<int64_t>(0x9e3779b97f4a7c15);
  x = (x ^ (x >> 30)) * static_cast<int64_t>(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * static_cast<int64_t>(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

/// The middle of MurmurHash3's finalizer, which leaves the upper bits well
/// mixed.
static Expr mix(Expr x) {
  x = x * static_cast<int32_t>(0x85ebca6b);
  return (x ^ (x >> 13)) * static_cast<int32_t>(0xc2b2ae35);
}

static Expr scramble(Expr x) {
  x = mix(x);
  return x ^ (x >> 16);
}

DropoutPattern::DropoutPattern(double dropout, Expr seed, Expr batch, Expr head)
    : dropout(dropout) {
  Type i32 = seed.getBuilder().getI32Type();
  Expr keys = scrambleWide(scrambleWide(seed) + batch * kMaxHeads + head);
  queryKey = keys.to(i32);
  keyKey = (keys >> 32).to(i32);
}

Expr DropoutPattern::keeps(Expr query, Expr key) const {
  Expr number = mix(scramble(query ^ queryKey) ^ scramble(key ^ keyKey));
  return static_cast<int64_t>(std::ldexp(dropout, 32)) + INT32_MIN <= number;
}
