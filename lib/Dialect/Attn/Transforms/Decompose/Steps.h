//===- Steps.h - Each op of attention, in linalg --------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_STEPS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_STEPS_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// These write `linalg` ops, and return what replaces the results of an op on
/// tensors. Backward, a result that nothing uses may be null.
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, SdpaOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, LocalSdpaOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalSdpaPartialOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalSdpaFinishOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, MergeOp op);
FailureOr<SmallVector<Value>> decompose(ImplicitLocOpBuilder &builder,
                                        SdpaBackwardOp op);
FailureOr<SmallVector<Value>> decompose(ImplicitLocOpBuilder &builder,
                                        LocalSdpaBackwardOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalStatisticsOp op);
FailureOr<SmallVector<Value>> decompose(ImplicitLocOpBuilder &builder,
                                        LocalSdpaTermsOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             FinishGradientOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalWeightSumsOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalBiasBackwardOp op);
FailureOr<SmallVector<Value>> decompose(ImplicitLocOpBuilder &builder,
                                        LocalCaptureBackwardOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalRowBackwardOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, UpdateCacheOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalUpdateCacheOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, UpdatePagesOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder,
                             LocalUpdatePagesOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, ScanOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, LocalScanOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, ScatterOp op);
SmallVector<Value> decompose(ImplicitLocOpBuilder &builder, LocalScatterOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_DECOMPOSE_STEPS_H
