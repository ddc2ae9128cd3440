//===- Matmul.h - The two products of attention in a block ----------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_MATMUL_H
#define ATTN_LIB_KERNEL_NVIDIA_MATMUL_H

#include "Fragments.h"

namespace mlir::attn::nvidia {

class Matmul {
public:
  virtual ~Matmul() = default;

  /// The rows of a warp, and the columns of a tile, are multiples of this.
  virtual int64_t getStep() const = 0;

  /// sum += left right^T. Each warp of a team adds only some of the terms.
  virtual void multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                                     const SharedPanel &right) const = 0;
  /// sum += left right, with `left` rounded to the type of `right`.
  virtual void multiplyAdd(Fragments &sum, Fragments &left,
                           const SharedPanel &right) const = 0;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_MATMUL_H
