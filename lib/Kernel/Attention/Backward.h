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

#ifndef ATTN_LIB_KERNEL_ATTENTION_BACKWARD_H
#define ATTN_LIB_KERNEL_ATTENTION_BACKWARD_H

#include "Kernel/Pairs/KeyRange.h"
#include "ScoreGradients.h"

namespace mlir::attn {

/// How the kernels leave the gradients.
struct GradientForm {
  int64_t getKeyAccess() const {
    return ATTN_RT_WRITE | (accumulatesKeys ? ATTN_RT_READ : 0);
  }

  /// Of the sum of dQ.
  const SumFormat &format;
  /// Whether they are the destinations of an `attn.local_sdpa_terms`.
  bool areTerms = false;
  /// Whether dK and dV are added to.
  bool accumulatesKeys = false;
};

/// The operands of an op that takes `out`, `lse` and `dout`.
struct Outputs {
  template <typename LocalOp>
  explicit Outputs(LocalOp op)
      : out(op.getOut()), lse(op.getLse()), dout(op.getDout()),
        clauses(op.getClauses()) {}

  Value out, lse, dout;
  Clauses clauses;
};

/// One backward op while its kernels are written.
struct Backward {
  template <typename LocalOp>
  Backward(KernelModule &kernels, ImplicitLocOpBuilder &host, LocalOp op,
           GradientForm sums)
      : kernels(kernels), host(host), attention(op), q(op.getQuery()),
        k(op.getKey()), v(op.getValue()), dout(op.getDout()), sums(sums) {
    attention.checkLengths(host);
  }

  /// The caller frees them.
  void allocateStatistics();
  Launch createLaunch(KernelKind kind) {
    return {kernels, host, attention.getShape(kind)};
  }
  void forEachWave(KernelKind kind, function_ref<void()> emitKernel) {
    attn::forEachWave(kernels, host, attention, attention.getShape(kind),
                      emitKernel);
  }

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  LocalAttention attention;
  Value q, k, v, dout;
  GradientForm sums;
  /// The buffer of the `QueryStatistics`.
  Value statistics;
};

/// The `Statistic`s of each query. They and the turns are columns of one
/// buffer, so that a kernel keeps one address.
struct QueryStatistics {
  DeviceTensor get(Statistic statistic) const {
    return getColumn(llvm::to_underlying(statistic));
  }
  /// Only for an ordered sum of dQ: the first query of a tile has its counter.
  DeviceTensor getTurns() const { return getColumn(kStatisticColumns - 1); }

  /// Those of a block of queries, indexed by `Statistic`.
  SmallVector<Rows, 0> load(Workgroup &workgroup,
                            const LocalAttention &attention,
                            const QueryRows &rows) const;

  DeviceTensor whole;

private:
  DeviceTensor getColumn(int64_t column) const {
    return {whole.start + column, whole.strides, 1};
  }
};

/// The statistics of a tile whose columns are queries.
class StatisticColumns {
public:
  StatisticColumns(Workgroup &workgroup, const LocalAttention &attention,
                   const QueryStatistics &statistics, bool needsDeltas);

  /// `getRows` gives the top of the tile's rows in a tensor.
  void fetch(function_ref<Matrix(const DeviceTensor &)> getRows, Expr rowCount);
  Expr operator()(Statistic statistic, Element at) const {
    return columns[llvm::to_underlying(statistic)].second->get(at);
  }

private:
  /// By `Statistic`. Those that are not needed have no values.
  SmallVector<std::pair<DeviceTensor, std::unique_ptr<ColumnValues>>, 0>
      columns;
};

/// What the kernels without products read of the forward pass. They read a
/// query that is padding as one without keys, whatever its rows hold.
class OutputGradients {
public:
  OutputGradients(Launch &launch, const Outputs &outputs);

  /// Comes before all else.
  void setRows(RowBlock rows) { block = rows; }

  Rows readLse() const;
  Rows readDlse() const;
  /// Returns the head's sink, or -inf if there are no sinks.
  Expr readSink() const;
  /// The logarithm of the sum of weights that `lse` has lost, or else 0.
  Rows computeLostLogarithms(const Rows &logSumExp) const;
  Rows computeDeltas() const;

private:
  Rows read(const DeviceTensor &tensor) const;
  Rows replacePadding(Rows rows, function_ref<Expr(Expr)> replace) const;

  Workgroup &workgroup;
  RowBlock block;
  DeviceTensor out, dout, lse;
  std::optional<DeviceTensor> dlse, weightSums;
  std::optional<DeviceArray> sinks, segments;
};

/// The operands of the kernels that have products.
struct BackwardInputs {
  BackwardInputs(Launch &launch, Backward &backward);

  DeviceTensor q, k, v, dout;
  QueryStatistics statistics;
};

/// Fills the statistics, and clears `querySum` unless that is null.
void emitPreparation(KernelModule &kernels, ImplicitLocOpBuilder &host,
                     const Outputs &outputs, Value statistics, Value querySum,
                     const SumFormat &format);

/// Any destination may be null. `querySum` gathers dS K, as `sums` says.
void emitKeyGradients(Backward &backward, Value dkey, Value dvalue,
                      Value querySum);

/// A gradient, and the stack of its terms that the pieces of blocks have left.
struct StackedTerms {
  Value gradient, stack;
};
/// Adds up and rounds each, in one launch.
void emitTermSums(Backward &backward, ArrayRef<StackedTerms> all);

/// Scales and rounds `sum` into `gradient`.
void emitConversion(KernelModule &kernels, ImplicitLocOpBuilder &host,
                    Value sum, const SumFormat &format, Scale scale,
                    Value gradient);

/// See `differentiateByReads`. Null if the op has no `score`.
FailureOr<std::unique_ptr<Region>>
differentiateReads(LocalCaptureBackwardOp op);

void emitQueryGradient(Backward &backward, Value dquery);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_BACKWARD_H
