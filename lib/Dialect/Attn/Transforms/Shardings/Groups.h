//===- Groups.h - Splits that keep groups together ------------------------===//
//
// Query heads are the members of groups, and K/V heads number the groups. A
// split of each is *aligned* when every rank holds the groups of its members,
// so that attention needs no communication.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_GROUPS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_GROUPS_H

#include "attn/Dialect/Attn/IR/Mesh.h"

namespace mlir::attn {

class Grouping {
public:
  Grouping(const Mesh &mesh, int64_t groupCount, int64_t groupSize)
      : mesh(mesh), groupCount(groupCount), groupSize(groupSize) {}

  bool areAligned(SplitAttr members, SplitAttr groups) const;

  /// A split of the groups that is aligned with `members`, or null if that
  /// cuts a group.
  SplitAttr getGroupSplit(SplitAttr members) const;

  /// A split of the members that follows `groups`. It is aligned, except for a
  /// zigzag whose chunks are uneven.
  SplitAttr getMemberSplit(SplitAttr groups) const;

private:
  const Mesh &mesh;
  int64_t groupCount, groupSize;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_GROUPS_H
