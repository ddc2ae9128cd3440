//===- Backend.h - What differs between targets ---------------------------===//
//
// The code that writes kernels is shared, and names no target. It asks a
// `Backend` for a `Workgroup` to write into, and for the few facts that decide
// which kernels an op needs. -attn-generate-kernels picks the backend.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_BACKEND_H
#define ATTN_LIB_KERNEL_CORE_BACKEND_H

#include "Workgroup.h"
#include "attn/Dialect/Runtime/Runtime.h"

namespace mlir::attn {

class Backend {
public:
  virtual ~Backend() = default;

  /// Returns the symbol table that kernels go into: `module` itself, or an op
  /// that is created here and has no parent yet.
  virtual Operation *createContainer(ModuleOp module) const = 0;

  /// Starts a kernel, with the tiling that suits `shape`.
  virtual std::unique_ptr<Workgroup>
  createWorkgroup(Location loc, const KernelShape &shape) const = 0;

  /// With more packed rows, a `Chunk` kernel decodes faster.
  virtual int64_t getMaxDecodingRows(const KernelShape &shape) const {
    return INT64_MAX;
  }

  /// Whether a kernel of this shape can have a `SharedSum`.
  virtual bool hasSharedSum(const KernelShape &shape) const = 0;
  /// See `attn.local_sdpa_terms` for what `mayTile` allows.
  virtual const SumFormat &getSumFormat(bool mayTile) const = 0;

  /// Whether one kernel has the room to accumulate both dK and dV.
  virtual bool fitsBothKeyGradients(const KernelShape &shape) const = 0;

  /// Whether the device needs thousands of threads and of loads in flight. Long
  /// blocks are then cut into pieces, and a mask is packed by a kernel of its
  /// own.
  virtual bool isManyThreaded() const = 0;

  /// How much data the workgroups that run together can count on finding in a
  /// cache that they share.
  virtual int64_t getSharedCacheBytes() const = 0;

  /// The most bytes that a thread moves at once, which must be aligned. It is 0
  /// where threads have lanes, which take any address and a mask.
  virtual int64_t getAccessBytes() const { return 0; }

  /// Whether unrelated work is worth delaying, so that it shares a launch.
  virtual bool hasCostlyLaunches() const { return false; }

  /// Reports a launch that is beyond the target's limits.
  virtual LogicalResult checkLaunch(rt::LaunchOp op) const = 0;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_BACKEND_H
