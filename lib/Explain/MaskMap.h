//===- MaskMap.h - Which rank computes which part of a mask ---------------===//

#ifndef ATTN_LIB_EXPLAIN_MASKMAP_H
#define ATTN_LIB_EXPLAIN_MASKMAP_H

#include "Summary.h"

#include <map>

namespace mlir::attn {

/// The pairs of head 0 in batch entry 0, on a grid with queries as its rows.
struct MaskMap {
  static constexpr int64_t kMostCells = 192;

  struct Rectangle {
    int64_t row, column, height, width;
  };

  /// `op` is attention.
  MaskMap(const Mesh &mesh, const OpExplanation &op);

  int64_t queryCount, keyCount, rows, columns;
  /// By rank. A cell with allowed pairs goes to a rank that computes one of
  /// them: the lowest of those that do the same work.
  std::map<int64_t, SmallVector<Rectangle>> regions;
};

} // namespace mlir::attn

#endif // ATTN_LIB_EXPLAIN_MASKMAP_H
