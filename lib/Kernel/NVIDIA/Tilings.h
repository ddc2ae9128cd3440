//===- Tilings.h - Tile sizes for each architecture -----------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_TILINGS_H
#define ATTN_LIB_KERNEL_NVIDIA_TILINGS_H

#include "Kernel/Core/Workgroup.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::nvidia {

inline bool usesTensorCores(Type element) { return getByteWidth(element) == 2; }

/// Whether its heads are too wide for one warp to hold the rows of a product.
inline bool needsTeams(const KernelShape &shape) {
  return std::max(shape.headSize, shape.valueSize) > 256;
}

/// Whether a kernel makes each of its f32 products out of three in TF32.
bool splitsF32(const Target &target, const KernelShape &shape);

/// The tilings of the main kernels, up to a head size.
struct TilingRow {
  /// The larger of D and Dv.
  int64_t maxHeadSize;
  Tiling forward, causalForward, keyGradients, queryGradient;
};

/// The rows of `table` ascend by head size.
Tiling lookUpTiling(ArrayRef<TilingRow> table, const KernelShape &shape);

/// For a `ThreadBlock` on `target`.
Tiling chooseTiling(const Target &target, const KernelShape &shape);

inline bool isTileExtent(int64_t extent, int64_t step) {
  return extent > 0 && extent <= 256 && extent % step == 0;
}

/// Reads rows, columns and warps. It reports a tile that cannot be dealt out to
/// its warps.
FailureOr<Tiling> readTiling(Location loc, ArrayRef<int64_t> numbers);

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_TILINGS_H
