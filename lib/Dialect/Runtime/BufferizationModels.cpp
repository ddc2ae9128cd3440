//===- BufferizationModels.cpp - Views and products on memrefs ------------===//

#include "attn/Dialect/Runtime/Runtime.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::bufferization;

namespace {
struct MatmulModel
    : DstBufferizableOpInterfaceExternalModel<MatmulModel, rt::MatmulOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    auto matmul = cast<rt::MatmulOp>(op);
    return !matmul.isDpsInit(&operand) || matmul.getAccumulate();
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers;
    for (Value operand : op->getOperands()) {
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      buffers.push_back(*buffer);
    }
    clone(rewriter, op, /*newResultTypes=*/{}, buffers);
    replaceOpWithBufferizedValues(rewriter, op, buffers.back());
    return success();
  }
};

struct PermuteModel
    : BufferizableOpInterface::ExternalModel<PermuteModel, rt::PermuteOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return false;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Unknown}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    ArrayRef<int64_t> order = cast<rt::PermuteOp>(op).getOrder();
    FailureOr<Value> source =
        getBuffer(rewriter, op->getOperand(0), options, state);
    if (failed(source))
      return failure();
    // The buffer itself is known to be dense, which spares a reshape its copy.
    auto inner = source->getDefiningOp<rt::PermuteOp>();
    Value view =
        inner && llvm::equal(invertPermutationVector(inner.getOrder()), order)
            ? inner.getSource()
            : rt::PermuteOp::create(rewriter, op->getLoc(), *source, order);
    replaceOpWithBufferizedValues(rewriter, op, view);
    return success();
  }
};
} // namespace

void rt::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, AttnRtDialect *) {
    MatmulOp::attachInterface<MatmulModel>(*context);
    PermuteOp::attachInterface<PermuteModel>(*context);
  });
}
