//===- WideningPanel.h - Eight-bit rows, widened in place -----------------===//
//
// A thread copies 16 bytes to the first of the places that they will fill, and
// widens them once they are there. So that takes neither more shared memory nor
// another barrier, and the products never learn of it.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_WIDENINGPANEL_H
#define ATTN_LIB_KERNEL_NVIDIA_WIDENINGPANEL_H

#include "SharedPanel.h"

namespace mlir::attn::nvidia {

class WideningPanel : public SharedPanel {
public:
  /// What the panels of a block share.
  struct Context {
    /// Gives some bytes of shared memory.
    std::function<Pointer(int64_t)> allocate;
    /// Whether the chip has an instruction for that.
    bool convertsE4M3;
    /// Those that have been fetched and not yet widened.
    SmallVector<WideningPanel *> arriving = {};
  };

  WideningPanel(const Threads &threads, Pointer start, int64_t rows,
                int64_t columns, Context &context)
      : SharedPanel(threads, start, rows, columns), context(context) {}

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;
  /// This thread's copies must have arrived.
  void widen() const;

private:
  /// Each thread that shares a row has its own copy of the scale.
  Pointer locateScale(Expr row) const;
  /// Gives four f32s, which are too small by `getLostFactor`.
  std::array<Expr, 4> widenWord(Expr word) const;
  double getLostFactor() const;

  Context &context;
  bool holdsE4M3 = false;
  std::optional<Pointer> scales;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_WIDENINGPANEL_H
