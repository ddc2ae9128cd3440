//===- Transposition.h - V of eight bits, with its keys along the rows ----===//

#ifndef ATTN_LIB_KERNEL_HOPPER_TRANSPOSITION_H
#define ATTN_LIB_KERNEL_HOPPER_TRANSPOSITION_H

#include "Kernel/NVIDIA/SharedPanel.h"

namespace mlir::attn::hopper {

/// wgmma cannot transpose bytes, so one warp does. In each 16 keys, the places
/// 4q to 4q + 3 get the keys 2q, 2q + 1, 2q + 8 and 2q + 9. Those are the ones
/// whose weights a lane has, which then need no shuffle.
void transposeValues(const nvidia::SharedPanel &values,
                     const nvidia::SharedPanel &transposed);

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_TRANSPOSITION_H
