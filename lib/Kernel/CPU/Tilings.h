//===- Tilings.h - Tile sizes for each kind of CPU ------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_TILINGS_H
#define ATTN_LIB_KERNEL_CPU_TILINGS_H

#include "Kernel/Core/Workgroup.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::cpu {

/// How a tile's rows are divided: into slots of one vector, and those into
/// strips, of which the last may be short.
struct VectorLayout {
  int64_t lanes, slots, slotsPerStrip;
  /// A product keeps this many columns of a strip in registers, or of one slot.
  int64_t columnsPerBlock, columnsPerSlot;

  int64_t getRows() const { return lanes * slots; }
  int64_t getRowsPerStrip() const { return lanes * slotsPerStrip; }
};

struct CpuTiling {
  VectorLayout layout;
  /// How many columns the tile of scores has.
  int64_t columns;
};

/// The most rows of a `NarrowTask`.
constexpr int64_t kNarrowRows = 8;

inline bool isNarrow(const KernelShape &shape) {
  return shape.kind == KernelKind::Decoding || shape.kind == KernelKind::Merge;
}

/// Of a narrow kernel, only the lanes and the counts of columns matter.
CpuTiling chooseTiling(const Target &target, const KernelShape &shape);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_TILINGS_H
