//===- Factors.cpp - From the splits of tensors to those of factors -------===//

#include "Factors.h"

#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;

SmallVector<std::pair<size_t, size_t>>
attn::getPrecedence(const ShardingRule &rule, size_t operandCount) {
  SmallVector<std::pair<size_t, size_t>> order;
  for (auto [tensor, uses] : llvm::enumerate(rule.tensors))
    for (size_t dim : llvm::seq(uses.size()))
      order.emplace_back(tensor, dim);
  // Within a factor that has priority, a weight stays and an activation moves.
  auto getKey = [&](std::pair<size_t, size_t> entry) {
    ArrayRef<FactorDim> uses = rule.tensors[entry.first];
    int priority = rule.factors[uses[entry.second].factor].priority;
    return std::tuple(-priority, entry.first >= operandCount,
                      priority ? uses.size() : 0, entry);
  };
  llvm::sort(order,
             [&](auto lhs, auto rhs) { return getKey(lhs) < getKey(rhs); });
  return order;
}

static SplitAttr withLayout(SplitAttr split, Layout layout, int64_t block = 1) {
  return SplitAttr::get(split.getContext(), split.getAxes(), layout, block, {});
}

SplitAttr FactorView::toFactor(SplitAttr split) const {
  if (factor.period) {
    int64_t parts = mesh.countParts(split.getAxes());
    if (split.getLayout() == Layout::Contiguous && extent % parts == 0 &&
        extent / parts <= kMaxStripe)
      split = withLayout(split, Layout::Striped, extent / parts);
    return split.getLayout() == Layout::Striped &&
                   factor.period % (split.getBlock() * parts) == 0
               ? split
               : nullptr;
  }
  SplitAttr members =
      Grouping(mesh, extent, use.groupSize).getMemberSplit(split);
  if (factor.granule == 1)
    return members;
  Grouping grouping(mesh, extent * use.groupSize / factor.granule,
                    factor.granule);
  if (grouping.getGroupSplit(members))
    return members;
  // It cuts a group, so the boundaries move to the nearest ones that do not.
  members =
      grouping.getMemberSplit(split.getLayout() == Layout::Weighted
                                  ? split
                                  : withLayout(split, Layout::Contiguous));
  return grouping.getGroupSplit(members) ? members : nullptr;
}

SplitAttr FactorView::toDimension(SplitAttr split) const {
  if (factor.period && split.isSplit() &&
      split.getBlock() * mesh.countParts(split.getAxes()) == extent)
    return withLayout(split, Layout::Contiguous);
  return split.isSplit()
             ? Grouping(mesh, extent, use.groupSize).getGroupSplit(split)
             : split;
}
