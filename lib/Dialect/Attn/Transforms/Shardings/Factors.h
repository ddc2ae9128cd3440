//===- Factors.h - From the splits of tensors to those of factors ---------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_FACTORS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_FACTORS_H

#include "Groups.h"
#include "StoredShardings.h"

namespace mlir::attn {

/// The tensors and dimensions of a rule, in the order in which they may give
/// their split to a factor.
SmallVector<std::pair<size_t, size_t>> getPrecedence(const ShardingRule &rule,
                                                     size_t operandCount);

/// One dimension of a tensor under a rule.
class FactorView {
public:
  FactorView(const Mesh &mesh, const ShardingRule &rule, FactorDim use,
             int64_t extent)
      : mesh(mesh), factor(rule.factors[use.factor]), use(use), extent(extent) {
  }

  /// These give null if there is no such split.
  SplitAttr toFactor(SplitAttr split) const;
  SplitAttr toDimension(SplitAttr split) const;

private:
  const Mesh &mesh;
  const Factor &factor;
  FactorDim use;
  int64_t extent;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_FACTORS_H
