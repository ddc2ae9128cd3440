//===- Products.h - Products on tensor cores, by tcgen05 ------------------===//
//
// The helper warp issues a product and goes on. Until a commit has arrived,
// nothing may touch its result or change its operands. But a later product may
// add to the same result, or overwrite a left operand in tensor memory.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_BLACKWELL_PRODUCTS_H
#define ATTN_LIB_KERNEL_BLACKWELL_PRODUCTS_H

#include "Kernel/Hopper/Channel.h"
#include "Kernel/Hopper/Wgmma.h"
#include "TensorMemory.h"

namespace mlir::attn::blackwell {

using hopper::SharedOperand;

/// 128 rows of f32 in tensor memory.
struct Result {
  Expr address;
  int64_t columns;
  bool accumulates = false;
};

void issueProduct(Result result, const SharedOperand &left,
                  const SharedOperand &right);
void issueProduct(Result result, TensorOperand left,
                  const SharedOperand &right);

/// Frees the channel's stage when the products so far have finished.
void releaseAfterProducts(hopper::Channel &channel);

/// Emits `use` for the stage before the channel's present one. That must
/// release it.
void atStageBefore(hopper::Channel &channel, function_ref<void()> use);

} // namespace mlir::attn::blackwell

#endif // ATTN_LIB_KERNEL_BLACKWELL_PRODUCTS_H
