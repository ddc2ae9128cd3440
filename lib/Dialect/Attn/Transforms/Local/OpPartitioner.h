//===- OpPartitioner.h - One rank's share of an op ------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_OPPARTITIONER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_OPPARTITIONER_H

#include "Dialect/Attn/Transforms/Shardings/Factors.h"
#include "LocalBuilder.h"

namespace mlir::attn {

Placements getStoredPlacements(const Mesh &mesh, ArrayRef<SplitAttr> splits);

/// Follows an op's sharding rule. Tensors are numbered as in the rule.
class OpPartitioner {
public:
  /// Emits the checks of dynamic extents, and proposes a split for each factor.
  OpPartitioner(LocalBuilder &builder, const Mesh &mesh, Operation *op,
                ArrayRef<Shard> operands);

  /// The split of a dimension's factor. It may be changed until a tensor is
  /// asked for.
  SplitAttr &getFactorSplit(size_t tensor, size_t dim) {
    return factorSplits[rule.tensors[tensor][dim].factor];
  }
  /// Gives the tensors other positions of that factor than its split does. See
  /// `Placement::compute`.
  void computePositions(size_t tensor, size_t dim,
                        std::function<Value(Value rank)> compute) {
    computedFactor = rule.tensors[tensor][dim].factor;
    computed = std::move(compute);
  }
  /// Makes `fetchOperand` and `reshardResult` leave the working form of a
  /// tensor among the `copies` of its stored one, for `user`. A result that
  /// only `user` takes just stays in that form.
  void keepCopiesFor(Operation *user) { copyUser = user; }
  /// Makes a tensor whole along a dimension, however its factor is split.
  void keepWhole(size_t tensor, size_t dim);
  const ShardingRule &getRule() const { return rule; }
  size_t countOperands() const { return operandCount; }
  /// For operands that are terms of a sum along these, and so are the results.
  void addSumAxes(ArrayRef<StringAttr> axes);
  /// What to call the exchanges that no named collective can stand in for.
  void setExchangeKinds(ExchangeKind inward, ExchangeKind outward) {
    inwardKind = inward;
    outwardKind = outward;
  }

  /// Emits the local form of an op with `ShardableOpInterface`, and returns its
  /// results as they are stored.
  FailureOr<SmallVector<Shard>> build();

  /// \name The steps of `build`
  /// @{
  const Shard &getStored(size_t tensor) const { return stored[tensor]; }
  Placements getNeededPlacements(size_t tensor) const;
  Shard fetchOperand(size_t tensor);
  bool isWanted(size_t tensor) const;
  /// A result's dynamic extent is null until then, if no factor gives it.
  void setExtents(size_t tensor, ArrayRef<Value> extents) {
    stored[tensor].extents.assign(extents);
  }
  SmallVector<StringAttr> getSumAxes(size_t tensor) const;
  bool isSummed(size_t tensor) const;
  /// Has no value. Terms of a sum across ranks have the score type.
  Shard getResultLayout(size_t tensor) const;
  Shard storeResult(size_t tensor, const Shard &result);
  /// Brings a result with no pending sum into its stored placements.
  Shard reshardResult(size_t tensor, const Shard &result);
  /// @}

private:
  bool isOperand(size_t tensor) const { return tensor < operandCount; }
  FactorView getView(size_t tensor, size_t dim) const {
    return {mesh, rule, rule.tensors[tensor][dim],
            stored[tensor].wholeType.getDimSize(dim)};
  }
  Grouping getGrouping(size_t tensor, size_t dim) const {
    return {mesh, stored[tensor].wholeType.getDimSize(dim),
            rule.tensors[tensor][dim].groupSize};
  }

  void unifyExtents();
  void chooseFactorSplits();
  Placement getNeededPlacement(size_t tensor, size_t dim) const;
  bool canKeepAllGroups() const;
  void noteCopy(Shard &owner, const Shard &working) const;

  LocalBuilder &builder;
  const Mesh &mesh;
  Operation *op;
  size_t operandCount;
  ShardingRule rule;
  /// Operands, then results, as they are outside the op.
  SmallVector<Shard> stored;
  Splits factorSplits;
  std::optional<unsigned> computedFactor;
  std::function<Value(Value)> computed;
  Operation *copyUser = nullptr;
  SmallVector<StringAttr> pendingAxes;
  ExchangeKind inwardKind = ExchangeKind::SendRecv,
               outwardKind = ExchangeKind::SendRecv;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_OPPARTITIONER_H
