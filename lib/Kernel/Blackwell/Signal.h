//===- Signal.h - How the roles hand over tensor memory -------------------===//

#ifndef ATTN_LIB_KERNEL_BLACKWELL_SIGNAL_H
#define ATTN_LIB_KERNEL_BLACKWELL_SIGNAL_H

#include "TensorBlock.h"

namespace mlir::attn::blackwell {

/// Any barrier between two threads that use tensor memory lies between these.
void fenceBeforeSync(ImplicitLocOpBuilder &builder);
void fenceAfterSync(ImplicitLocOpBuilder &builder);

/// Arrives at an `mbarrier` once the helper's products so far have finished.
void commitTo(Pointer barrier);

/// An `mbarrier` for each of some tiles, which one role awaits. The schedule
/// sees to it that none is given twice before that. All methods are for whole
/// warps, and take the number of the tile as an i32.
class Signal {
public:
  /// A commit counts as one warp.
  Signal(TensorBlock &block, int64_t givingWarps, int64_t tiles = 1);
  Signal(const Signal &) = delete;

  void give(std::optional<Expr> tile = std::nullopt);
  void giveAfterProducts(std::optional<Expr> tile = std::nullopt) {
    commitTo(locate(tile));
  }
  void await(std::optional<Expr> tile = std::nullopt);

private:
  Pointer locate(std::optional<Expr> tile) const {
    return tile ? barriers + *tile : barriers;
  }

  Pointer barriers;
  /// A bit for each tile.
  SmallVector<Expr, 1> phases;
};

} // namespace mlir::attn::blackwell

#endif // ATTN_LIB_KERNEL_BLACKWELL_SIGNAL_H
