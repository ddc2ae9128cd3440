//===- Backward.h - The kernels of the backward pass ----------------------===//
//
// With P = softmax(S) recomputed from `lse`, and delta = dout . out - dlse:
//
//   dV = P^T dout    dS = P (dout V^T - delta)    dK = s dS^T Q    dQ = s dS K
//
// dK and dV are sums over queries and dQ is one over keys, so one kernel cannot
// own all three. Either the workgroups of the keys add their terms of dQ, on a
// GPU atomically and on the CPU in turn, or a second kernel computes S and dS
// again.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_BACKWARD_H
#define ATTN_LIB_KERNEL_BACKWARD_H

#include "Geometry.h"

namespace mlir::attn {

/// One backward op while its kernels are written.
struct Backward {
  /// Also allocates the statistics, which the caller frees.
  template <typename LocalOp>
  Backward(KernelModule &kernels, ImplicitLocOpBuilder &host, LocalOp op)
      : kernels(kernels), host(host), attention(op), q(op.getQuery()),
        k(op.getKey()), v(op.getValue()), out(op.getOut()), lse(op.getLse()),
        dout(op.getDout()), dlse(op.getDlse()),
        statistics(allocateStatistics()) {}

  Launch createLaunch(KernelKind kind) {
    return {kernels, host, attention.getShape(kind)};
  }

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  LocalAttention attention;
  Value q, k, v, out, lse, dout, dlse;
  /// The buffer of the `QueryStatistics`.
  Value statistics;
  SumFormat sumFormat = {};

private:
  Value allocateStatistics();
};

/// Two numbers for each query: see `getOffset`, and delta above. They and
/// the turns are columns of one buffer, so that a kernel keeps one address.
struct QueryStatistics {
  /// Enough for the row alignment of every target.
  static constexpr int64_t kColumns = 4;
  static constexpr int64_t kOffsetColumn = 0, kDeltaColumn = 1, kTurnColumn = 2;

  explicit QueryStatistics(const DeviceTensor &buffer)
      : whole(buffer), offsets{buffer.start + kOffsetColumn, buffer.strides, 1},
        deltas{buffer.start + kDeltaColumn, buffer.strides, 1},
        turns{buffer.start + kTurnColumn, buffer.strides, 1} {}

  DeviceTensor whole, offsets, deltas;
  /// Only for an ordered sum of dQ: the first query of a tile has its counter.
  DeviceTensor turns;
};

/// What the kernels without products read of the forward pass.
struct OutputGradients {
  OutputGradients(Launch &launch, Value out, Value lse, Value dout, Value dlse);

  Rows computeDeltas(Workgroup &workgroup, RowBlock block) const;

  DeviceTensor out, dout, lse;
  std::optional<DeviceTensor> dlse;
};

/// The operands of the kernels that have products.
struct BackwardInputs {
  BackwardInputs(Launch &launch, Backward &backward);

  DeviceTensor q, k, v, dout;
  QueryStatistics statistics;
};

/// Fills the statistics, and clears `querySum` unless that is null.
void emitPreparation(Backward &backward, Value querySum);

/// Any destination may be null. `querySum` gathers dS K, as `sumFormat` says.
void emitKeyGradients(Backward &backward, Value dkey, Value dvalue,
                      Value querySum);

/// Scales and rounds `querySum` into dQ.
void emitQuerySumConversion(Backward &backward, Value querySum, Value dquery);

void emitQueryGradient(Backward &backward, Value dquery);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_BACKWARD_H
