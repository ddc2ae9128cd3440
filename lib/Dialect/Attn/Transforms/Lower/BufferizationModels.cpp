//===- BufferizationModels.cpp - Local ops on memrefs ---------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::bufferization;

static FailureOr<SmallVector<Value>>
getBuffers(Operation *op, RewriterBase &rewriter,
           const BufferizationOptions &options, BufferizationState &state) {
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
    if (failed(buffer))
      return failure();
    operand = *buffer;
  }
  return operands;
}

namespace {
template <typename LocalOp>
struct LocalOpModel
    : DstBufferizableOpInterfaceExternalModel<LocalOpModel<LocalOp>, LocalOp> {

  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return !cast<LocalOp>(op).isDpsInit(&operand) || readsDestination(operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<SmallVector<Value>> operands =
        getBuffers(op, rewriter, options, state);
    if (failed(operands))
      return failure();
    auto bufferized = cast<DestinationStyleOpInterface>(
        clone(rewriter, op, /*newResultTypes=*/{}, *operands));
    replaceOpWithBufferizedValues(rewriter, op, bufferized.getDpsInits());
    return success();
  }
};

struct StartModel
    : BufferizableOpInterface::ExternalModel<StartModel, StartOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<SmallVector<Value>> operands =
        getBuffers(op, rewriter, options, state);
    if (succeeded(operands))
      rewriter.modifyOpInPlace(op, [&] { op->setOperands(*operands); });
    return operands;
  }
};

struct WaitModel : BufferizableOpInterface::ExternalModel<WaitModel, WaitOp> {
  bool bufferizesToAllocation(Operation *, Value) const { return true; }

  FailureOr<BufferLikeType> getBufferType(Operation *, Value value,
                                          const BufferizationOptions &options,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    auto tensor = cast<TensorType>(value.getType());
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        tensor, options.defaultMemorySpaceFn(tensor).value_or(nullptr)));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Type> types;
    for (Value result : op->getResults()) {
      FailureOr<BufferLikeType> type =
          bufferization::getBufferType(result, options, state);
      if (failed(type))
        return failure();
      types.push_back(*type);
    }
    replaceOpWithNewBufferizedOp<WaitOp>(rewriter, op, types,
                                         op->getOperand(0));
    return success();
  }
};

template <typename... Ops>
void attachModels(MLIRContext *context) {
  (Ops::template attachInterface<LocalOpModel<Ops>>(*context), ...);
}
} // namespace

void attn::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, AttnDialect *) {
    attachModels<LocalSliceOp, AllGatherOp, AllToAllOp, ReduceScatterOp,
                 AllReduceOp, ExchangeOp, LocalSdpaOp, LocalSdpaBackwardOp,
                 LocalSdpaPartialOp, LocalSdpaFinishOp, MergeOp,
                 LocalStatisticsOp, LocalSdpaTermsOp, FinishGradientOp, ZerosOp,
                 TakeOp, PutOp, LocalWeightSumsOp, LocalBiasBackwardOp,
                 LocalCaptureBackwardOp, LocalRowBackwardOp, PickOp, PlaceOp,
                 LocalUpdateCacheOp, LocalUpdatePagesOp, LocalScanOp,
                 LocalScatterOp>(context);
    StartOp::attachInterface<StartModel>(*context);
    WaitOp::attachInterface<WaitModel>(*context);
  });
}
