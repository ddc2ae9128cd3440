//===- WarpTile.h - A tile that each warp stores by itself ----------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_WARPTILE_H
#define ATTN_LIB_KERNEL_HOPPER_WARPTILE_H

#include "Kernel/NVIDIA/Fragments.h"

namespace mlir::attn::hopper {

/// A consumer's tile. The panels already hold the next block's operands when it
/// is stored, so each warp passes 16 rows at a time through memory of its own.
class WarpTile : public nvidia::Fragments {
public:
  static constexpr int64_t kStagingBytes = 2048;

  /// `getStaging` yields that many bytes for the running warp.
  WarpTile(const nvidia::FragmentLayout &layout, Type element, int64_t columns,
           int64_t columnStep, std::function<Pointer()> getStaging)
      : Fragments(layout, element, columns, columnStep,
                  [getStaging = std::move(getStaging)](int64_t) {
                    return getStaging();
                  }) {}

  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
  void store(Matrix destination, Expr rowCount) override;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_WARPTILE_H
