//===- LocalClauses.h - Clauses for the steps of a rank's attention -------===//
//
// A step's clauses hold the same positions as its Q and K, so kernels know
// nothing of rings or branches. A rank has all keys of a clause if it meets
// them in a ring, and nothing of a clause ever travels with a block.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_LOCALCLAUSES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_LOCALCLAUSES_H

#include "Ring.h"

namespace mlir::attn {

class LocalClauses {
public:
  /// `operands` are the last of the op, under the problem's splits.
  LocalClauses(const LocalProblem &problem, const Variant &variant,
               ArrayRef<Shard> operands);

  /// Returns the clauses for all rows that the rank holds.
  const Clauses &getAll() const { return all; }
  const Shard &getShard(Clause clause) const;
  /// Adds the clause `weight_sums` to `getAll` and to all later steps.
  void addWeightSums(Value sums) { all.add(Clause::WeightSums, sums); }
  /// A step takes the sinks only along with sums of weights, or if it
  /// `finishes` the softmax.
  Clauses select(const Selection &selection, const KeyBlock &block,
                 bool finishes = false) const;

  /// \name The gradient of the bias
  /// @{
  /// An uninitialised tensor for one step.
  Value createBiasTerms(const Selection &selection,
                        const KeyBlock &block) const;
  Value addBiasTerms(Value sum, Value terms, const Selection &selection,
                     const KeyBlock &block) const;
  /// Gives `sum` in the elements of `layout`.
  Value round(Value sum, const Shard &layout) const;
  /// @}

private:
  /// The dimensions of which a step has only some positions.
  struct Narrowing {
    SmallVector<int64_t> dims;
    SmallVector<Value> subsets, sets;
  };

  Narrowing narrow(Clause clause, const Shard &shard,
                   const Selection &selection, const KeyBlock &block) const;
  Value createEmpty(const Shard &shard, const Narrowing &narrowing,
                    Type element) const;

  const LocalProblem &problem;
  LocalBuilder &builder;
  ArrayRef<Shard> operands;
  /// Which clause each of `operands` is.
  SmallVector<Clause> kinds;
  Clauses all;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_LOCALCLAUSES_H
