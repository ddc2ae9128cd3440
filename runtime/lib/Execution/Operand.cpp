//===- Operand.cpp - Views that a kernel cannot take as is ----------------===//

#include "Execution/Operand.h"

#include <algorithm>

namespace attn::runtime {

static int64_t getAlignment(const Operand &operand) {
  return std::max(operand.row_alignment, operand.view->element_bytes);
}

static bool mustBeContiguous(const Operand &operand, int64_t dim) {
  return operand.row_alignment && dim == operand.view->dim_count - 1;
}

static bool mayBroadcast(const Operand &operand, int64_t dim) {
  bool isRowDim = dim == operand.view->dim_count - 2;
  return !mustBeContiguous(operand, dim) && !(operand.isMapped && isRowDim);
}

static bool isUsableStride(const Operand &operand, int64_t dim) {
  constexpr int64_t mapStrideLimit = int64_t(1) << 40;
  int64_t stride = operand.view->strides[dim];
  int64_t bytes = stride * operand.view->element_bytes;
  if (stride == 0)
    return mayBroadcast(operand, dim);
  if (mustBeContiguous(operand, dim))
    return stride == 1;
  if (operand.isMapped && (bytes < 0 || bytes >= mapStrideLimit))
    return false;
  return bytes % getAlignment(operand) == 0;
}

bool needsRepacking(const Operand &operand) {
  const View &view = *operand.view;
  if (isEmpty(view))
    return false;
  for (int64_t dim = 0; dim < view.dim_count; ++dim)
    if (view.sizes[dim] > 1 && !isUsableStride(operand, dim))
      return true;
  return toAddress(view.data) % getAlignment(operand) != 0;
}

RepackedOperand repack(const Operand &operand, Workspace &workspace) {
  View original = *operand.view, copy = original;
  int64_t elementCount = 1;
  for (int64_t dim = copy.dim_count - 1; dim >= 0; --dim) {
    if (original.strides[dim] == 0 && mayBroadcast(operand, dim)) {
      original.sizes[dim] = copy.sizes[dim] = 1;
      continue;
    }
    copy.strides[dim] = elementCount;
    elementCount = roundUp(elementCount * copy.sizes[dim],
                           getAlignment(operand) / copy.element_bytes);
  }
  copy.data = toPointer(workspace.allocate(elementCount * copy.element_bytes));
  return {original, copy};
}

} // namespace attn::runtime
