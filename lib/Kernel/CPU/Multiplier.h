//===- Multiplier.h - The instruction behind a product --------------------===//
//
// A lane of a product's operand is a *word*. For FMA that is one number of the
// score type. For AVX512-BF16 it is two neighbouring terms of the sum, which
// doubles the rate. Weights are then rounded to bf16, as on a GPU.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_MULTIPLIER_H
#define ATTN_LIB_KERNEL_CPU_MULTIPLIER_H

#include "Kernel/Core/Workgroup.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::cpu {

class Multiplier {
public:
  Multiplier(const Target &target, const KernelShape &shape);

  /// How many terms a word has, and its type.
  int64_t getTerms() const { return pairsTerms ? 2 : 1; }
  Type getWord() const { return word; }

  /// Reads `count` words, whose terms are neighbours in a tensor's row.
  Expr loadWords(Pointer row, int64_t count) const;

  /// \name Only if a word has several terms
  /// @{
  /// Makes words of the lanes of two vectors of scores, or of stored elements.
  Expr pair(Expr first, Expr second) const;
  /// Makes words of neighbouring lanes of scores.
  Expr pairNeighbours(Expr scores) const;
  /// @}

  /// `right` is one word.
  Expr multiplyAdd(Expr left, Expr right, Expr sum) const;

private:
  bool pairsTerms;
  Type word;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_MULTIPLIER_H
