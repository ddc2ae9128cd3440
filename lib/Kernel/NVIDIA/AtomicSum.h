//===- AtomicSum.h - Products added to device memory ----------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_ATOMICSUM_H
#define ATTN_LIB_KERNEL_NVIDIA_ATOMICSUM_H

#include "Fragments.h"

namespace mlir::attn::nvidia {

/// Adds an f32 or an f64 to global memory.
void addAtomically(Pointer target, Expr value);

/// The contracted index is the tile's row, which is spread over the warps. So
/// the tile goes through shared memory, and the warps share out the product.
class AtomicSum : public SharedSum {
public:
  AtomicSum(const Threads &threads, std::unique_ptr<SharedPanel> left)
      : threads(threads), left(std::move(left)) {}

  void setLeft(Tile &tile) override {
    static_cast<Fragments &>(tile).copyTo(*left);
  }
  void addProduct(Matrix sum, Expr rowCount, Panel &right) override;

private:
  void addPiece(Fragments &piece, int64_t slots, Matrix sum, Expr firstRow,
                Expr rowCount) const;

  const Threads &threads;
  std::unique_ptr<SharedPanel> left;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_ATOMICSUM_H
