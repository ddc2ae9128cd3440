//===- LinearTerms.h - Values that step evenly across a tile --------------===//
//
// A thread's pairs differ from its first by constant numbers of rows and
// columns. So do `j - i` and what is linear in it. Written as a shared base
// plus a constant, such a value is the same for all pairs on one diagonal, and
// LLVM computes it once for them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_LINEARTERMS_H
#define ATTN_LIB_KERNEL_CORE_LINEARTERMS_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// Follows the ops of a region while it is inlined for one pair.
class LinearTerms {
public:
  /// Unless `mayRound`, floats are computed as they are written.
  explicit LinearTerms(bool mayRound) : mayRound(mayRound) {}

  /// These declare the arguments that differ from pair to pair.
  void addVarying(Value argument) { varying.insert(argument); }
  Expr addPosition(Value argument, Expr base, int64_t offset);

  /// Returns the result of `op` if it is such a term, and else null.
  Expr follow(Operation *op, ArrayRef<Expr> operands);

private:
  /// `base + step * offset`. Without a step, that is 1.
  struct Term {
    Expr evaluate() const;

    Expr base;
    int64_t offset;
    /// Whether it is a position, and so has a difference that fits 32 bits.
    bool isPosition = false;
    std::optional<Expr> step = std::nullopt;
  };

  std::optional<Term> derive(Operation *op, ArrayRef<Expr> operands) const;

  bool mayRound;
  DenseSet<Value> varying;
  DenseMap<Value, Term> terms;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_LINEARTERMS_H
