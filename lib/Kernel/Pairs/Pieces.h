//===- Pieces.h - Cutting long blocks to fill the device ------------------===//
//
// A launch ends when its busiest multiprocessor does. With few blocks, or with
// one that is much longer than the others, most are idle meanwhile. Cutting
// each block's walk into pieces evens that out, at the price of partial results
// that another kernel has to join. All numbers here are host values.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_PIECES_H
#define ATTN_LIB_KERNEL_PAIRS_PIECES_H

#include "Kernel/Core/KernelModule.h"

namespace mlir::attn {

struct LocalAttention;

/// Time is counted in the columns of scores that a block gets through. These
/// are the times to start and end a block, and to write a row of a partial
/// result and read it again.
constexpr int64_t kBlockOverhead = 160, kRowOverhead = 2;

/// The blocks of a launch.
class Workload {
public:
  /// `rows` are those of one matrix, which are packed if the kernel does that.
  Workload(KernelModule &kernels, ImplicitLocOpBuilder &host,
           const LocalAttention &attention, const KernelShape &shape,
           Expr matrices, Expr rows);

  struct Choice {
    Expr pieces, time;
  };
  /// Without pieces, and without partial results.
  Choice keepWhole() const;
  /// The fastest way with partial results, whose joining is included.
  Choice cut() const;

private:
  Expr estimate(Expr pieces, Expr overhead) const;

  /// A unit is only at its full speed with `perUnit` blocks.
  int64_t tileSize, perUnit;
  Expr blocks, units, blockRows;
  /// The columns that blocks walk over.
  Expr shortest, mean, longest;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_PIECES_H
