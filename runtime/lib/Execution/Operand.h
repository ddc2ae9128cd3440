//===- Operand.h - Views that a kernel cannot take as is --------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_OPERAND_H
#define ATTN_RUNTIME_EXECUTION_OPERAND_H

#include "Execution/Workspace.h"

namespace attn::runtime {

struct Operand : attn_rt_operand {
  /// Whether the kernel reads it through a tensor map.
  bool isMapped = false;
};

bool needsRepacking(const Operand &operand);

/// Two views of one shape, in which a broadcast dimension has shrunk to one
/// element. Both have the stride 0 there, so a kernel can use `copy` in place
/// of the operand.
struct RepackedOperand {
  View original;
  View copy;
};

/// Allocates the copy and leaves it to the caller to fill and to free.
RepackedOperand repack(const Operand &operand, Workspace &workspace);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_OPERAND_H
