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
  /// A product keeps this many columns of a strip in registers.
  int64_t columnsPerBlock;

  int64_t getRows() const { return lanes * slots; }
  int64_t getRowsPerStrip() const { return lanes * slotsPerStrip; }
};

struct CpuTiling {
  VectorLayout layout;
  /// How many columns the tile of scores has.
  int64_t columns;
};

CpuTiling chooseTiling(const Target &target, const KernelShape &shape);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_TILINGS_H
