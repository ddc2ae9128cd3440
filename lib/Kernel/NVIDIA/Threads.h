//===- Threads.h - A GPU thread and its neighbours ------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_THREADS_H
#define ATTN_LIB_KERNEL_NVIDIA_THREADS_H

#include "Kernel/Core/Memory.h"

namespace mlir::attn::nvidia {

constexpr int64_t kWarpSize = 32;

/// What one `cp.async` moves, and one row of an `ldmatrix`.
constexpr int64_t kChunkBytes = 16;

/// Reads a special register such as `%tid.x`, in a way that LLVM can neither
/// merge nor hoist. It would otherwise keep every address that follows from one
/// in a register across the main loop; ptxas weighs that against spilling.
Expr readAfresh(ImplicitLocOpBuilder &builder, StringRef specialRegister);

/// A vector of some scalars.
Expr packVector(ArrayRef<Expr> scalars);

void synchronizeWarp(ImplicitLocOpBuilder &builder);

/// The first warps of a block, or else any one warp by itself.
struct Threads {
  /// The running thread's place, as i32s.
  struct Place {
    Expr index, warp, lane;
  };

  /// The addresses of the products are few and used often, so they may last.
  enum class Lifetime { Brief, Lasting };

  int64_t getCount() const { return warpCount * kWarpSize; }
  Place getPlace(Lifetime lifetime = Lifetime::Brief) const;
  void synchronize() const;
  /// `value` of the lane whose number is this one's XOR `laneMask`.
  Expr shuffleXor(Expr value, int64_t laneMask) const;
  Expr readLane(Expr value, Expr source) const;

  ImplicitLocOpBuilder &builder;
  int64_t warpCount;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_THREADS_H
