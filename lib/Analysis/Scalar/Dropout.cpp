//===- Dropout.cpp - Which pairs dropout keeps ----------------------------===//

#include "attn/Analysis/Scalar/Dropout.h"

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

/// MurmurHash3's finalizer, and the lowest bit set.
static Expr scrambleToOdd(Expr x) {
  x = (x ^ (x >> 16)) * static_cast<int32_t>(0x85ebca6b);
  x = (x ^ (x >> 13)) * static_cast<int32_t>(0xc2b2ae35);
  return (x ^ (x >> 16)) | 1;
}

DropoutPattern::DropoutPattern(double dropout, Expr seed, Expr batch, Expr head)
    : dropout(dropout) {
  Type i32 = seed.getBuilder().getI32Type();
  Expr ofBatch = scrambleWide(scrambleWide(seed) + batch);
  keySalt = ofBatch.to(i32);
  querySalt = scrambleWide(ofBatch + head).to(i32);
}

Expr DropoutPattern::getQueryWord(Expr query) const {
  return scrambleToOdd(query ^ querySalt);
}

Expr DropoutPattern::getKeyWord(Expr key) const {
  return scrambleToOdd(key ^ keySalt);
}

Expr DropoutPattern::keeps(Expr queryWord, Expr keyWord) const {
  return static_cast<int64_t>(std::ldexp(dropout, 32)) + INT32_MIN <=
         queryWord * keyWord;
}
