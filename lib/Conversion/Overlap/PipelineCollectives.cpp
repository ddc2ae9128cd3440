//===- PipelineCollectives.cpp - Ops and their exchanges in chunks --------===//

#include "attn/Conversion/Passes.h"

#include "ChunkPipeline.h"
#include "attn/Analysis/Cost/Chunks.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn {
#define GEN_PASS_DEF_PIPELINECOLLECTIVESPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// No view of a buffer with a static extent of 0 is valid.
static bool isEmpty(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && llvm::is_contained(buffer.getShape(), 0);
}

namespace {
struct PipelineCollectivesPass
    : attn::impl::PipelineCollectivesPassBase<PipelineCollectivesPass> {
  using Base::Base;
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<LocalSdpaOp, LocalSdpaBackwardOp, rt::MatmulOp>(op) &&
          llvm::none_of(op->getOperandTypes(), isEmpty))
        ops.push_back(op);
    });
    int64_t least = leastBytes < 0 ? kLeastPipelinedBytes : leastBytes;
    for (Operation *op : ops) {
      if (auto product = dyn_cast<rt::MatmulOp>(op))
        pipelineProduct(product, least);
      else
        pipelineAttention(cast<LocalAttentionOpInterface>(op), least);
    }
  }
};
} // namespace
