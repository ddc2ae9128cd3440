//===- BiasTiles.h - A bias that arrives through TMA ----------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_BIASTILES_H
#define ATTN_LIB_KERNEL_HOPPER_BIASTILES_H

#include "Channel.h"
#include "Kernel/Pairs/VariantOperands.h"

namespace mlir::attn::hopper {

/// Brings the bias of each tile of scores. Without a tiled bias, it emits
/// nothing.
class BiasTiles {
public:
  BiasTiles(WarpSpecializedBlock &block, const VariantOperands &operands,
            bool rowsAreKeys);

  /// In the producer. The last two are i32s.
  void send(Expr batch, Expr head, Expr firstQuery, Expr firstKey);

  /// \name For consumers
  /// @{
  ElementReader receive();
  void release();
  void skip();
  /// @}

private:
  /// The bias of the pair of this warp's `row` and the tile's `column`. Each is
  /// a thread's part and a constant multiple of 8.
  Pointer locate(Expr threadRow, Expr threadColumn, int64_t column) const;
  ElementReader readNarrow() const;
  ElementReader readWide() const;

  WarpSpecializedBlock &block;
  const VariantOperands &operands;
  bool rowsAreKeys;
  /// Its rows are queries, whichever way the scores lie.
  std::optional<Channel> channel;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_BIASTILES_H
