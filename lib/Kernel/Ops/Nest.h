//===- Nest.h - Ops that share their loops --------------------------------===//
//
// The loops of a nest run over rows, and the last one over their columns. Its
// ops compute each element, reduce each row, or compute on what a row was
// reduced to. A residual connection and an RMS norm are one nest:
//
//   h[i, j] = x[i, j] + y[i, j]        element     level 0
//   s[i]    = 0                        row         level 0
//   s[i]   += h[i, j] * h[i, j]        reduction   level 0
//   r[i]    = rsqrt(s[i] / n)          row         level 1
//   z[i, j] = h[i, j] * r[i] * w[j]    element     level 1
//
// An op reads only what earlier ones wrote for the same element or row. So the
// threads of a row can hand values on in registers, and `s` and `r` need no
// memory. A level can start once the reductions of the one before are done.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_OPS_NEST_H
#define ATTN_LIB_KERNEL_OPS_NEST_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// The buffers that the body of `op` captures.
SmallVector<Value> getTables(Operation *op);

struct Nest {
  /// Nothing if these ops, in this order, are no nest or better stay apart.
  static std::optional<Nest> of(ArrayRef<linalg::GenericOp> ops);

  /// The period of an index such as `j mod 64` is a multiple of this.
  static constexpr int64_t kPeriodStep = 8;

  /// A buffer, and its element for each index of the nest's loops.
  struct Place {
    Value buffer;
    AffineMap map;
    /// Whether what the buffer holds before the nest is needed.
    bool isLoaded = false;
    /// The operand of the last op that writes it.
    OpOperand *lastWrite = nullptr;
  };

  struct Step {
    enum Kind { Element, Row, Reduction };

    linalg::GenericOp op;
    Kind kind;
    unsigned level = 0;
    /// Each loop of the op is one of the nest, or 0 if its extent is 1.
    SmallVector<AffineExpr> loops = {};
  };

  /// The dimension of a buffer that gives the extent of a loop. Without a
  /// buffer, the extent is 1.
  struct Extent {
    Value buffer = nullptr;
    int64_t dim = 0;

    /// It may be `ShapedType::kDynamic`.
    int64_t getSize() const {
      return buffer ? cast<MemRefType>(buffer.getType()).getDimSize(dim) : 1;
    }
  };

  /// A bound on the indices that loops of these extents run through.
  static uint64_t countAtMost(ArrayRef<Extent> extents);
  /// Whether it is known that a block for each row would not fill a device.
  bool hasFewRows() const;
  unsigned getColumnLoop() const { return extents.size() - 1; }
  int64_t getColumnCount() const { return extents.back().getSize(); }
  /// The dimension of a place that follows the columns.
  std::optional<unsigned> findColumnDim(const Place &place) const;
  /// Whether only the nest has a use for the buffer, and never loads from it.
  bool isTemporary(const Place &place) const;
  bool isInMemory(const Place &place) const {
    return (place.isLoaded || place.lastWrite) && !isTemporary(place);
  }

  bool hasReductions = false;
  SmallVector<Extent> extents;
  SmallVector<Step, 0> steps;
  SmallVector<Place> places;
  /// The place of each operand.
  DenseMap<OpOperand *, unsigned> placeOf;
  /// For an operand whose value comes from an earlier step: that step, and the
  /// number of its result.
  DenseMap<OpOperand *, std::pair<unsigned, unsigned>> producers;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_NEST_H
