//===- Groups.cpp - Splits that keep groups together ----------------------===//

#include "Groups.h"

#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;

static SplitAttr withStripe(SplitAttr split, int64_t block) {
  return SplitAttr::get(split.getContext(), split.getAxes(), Layout::Striped,
                        block, {});
}

/// Weights that reproduce the boundaries of a split into intervals, in units
/// of `unit` positions.
static SplitAttr asWeights(const Mesh &mesh, SplitAttr split, int64_t extent,
                           int64_t unit) {
  SmallVector<int64_t> sums{0};
  for (IndexSet<int64_t> part : getParts(mesh, split, extent))
    sums.push_back(sums.back() + divideUp(part.count, unit));
  return SplitAttr::get(split.getContext(), split.getAxes(), Layout::Weighted,
                        /*block=*/int64_t{1}, ArrayRef<int64_t>(sums));
}

static bool hasIntervals(SplitAttr split) {
  return split.getLayout() == Layout::Contiguous ||
         split.getLayout() == Layout::Weighted;
}

bool Grouping::areAligned(SplitAttr members, SplitAttr groups) const {
  if (members.getAxes() != groups.getAxes())
    return false;
  if (members.isBalanced() || groups.isBalanced())
    return members == groups && groupSize == 1;
  for (auto [held, heldGroups] :
       llvm::zip_equal(getParts(mesh, members, groupCount * groupSize),
                       getParts(mesh, groups, groupCount))) {
    for (int64_t local = 0; local < held.count;) {
      int64_t group = held.getPosition(local) / groupSize;
      if (heldGroups.countBelow(group) == heldGroups.countBelow(group + 1))
        return false;
      local = held.countBelow((group + 1) * groupSize);
    }
  }
  return true;
}

SplitAttr Grouping::getGroupSplit(SplitAttr members) const {
  if (groupSize == 1)
    return members;
  SmallVector<SplitAttr> candidates{members};
  if (members.getLayout() == Layout::Striped)
    candidates = {withStripe(members, divideUp(members.getBlock(), groupSize))};
  if (hasIntervals(members))
    candidates.push_back(
        asWeights(mesh, members, groupCount * groupSize, groupSize));
  for (SplitAttr groups : candidates)
    if (areAligned(members, groups))
      return groups;
  return nullptr;
}

SplitAttr Grouping::getMemberSplit(SplitAttr groups) const {
  if (groupSize == 1)
    return groups;
  if (groups.getLayout() == Layout::Striped)
    return withStripe(groups,
                      std::min(groups.getBlock() * groupSize, kMaxStripe));
  if (hasIntervals(groups) && !areAligned(groups, groups))
    return asWeights(mesh, groups, groupCount, /*unit=*/1);
  return groups;
}
