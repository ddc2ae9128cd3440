//===- Merge.h - Storing and joining partial softmaxes --------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_MERGE_H
#define ATTN_LIB_KERNEL_ATTENTION_MERGE_H

#include "Kernel/Pairs/Geometry.h"
#include "Softmax.h"

namespace mlir::attn {

/// Host buffers: `out` and `lse`, or else a partial softmax. Beside those two,
/// one that accumulates is only read.
struct SoftmaxResults {
  Value out = nullptr, lse = nullptr, partial = nullptr;
  bool accumulates = false;
  /// Whether the partial softmax leaves no factor out of its references, as
  /// the kernel may have.
  bool hasFinalScores = false;
  /// They join `out` and `lse`.
  Value sinks = nullptr;
};

/// The `SoftmaxResults` as a kernel sees them.
class SoftmaxDestination {
public:
  SoftmaxDestination(Launch &launch, const SoftmaxResults &results);

  /// Writes a softmax whose sums are gathered, and that has the columns from
  /// `firstColumn`.
  void write(PartialSoftmax &softmax, RowBlock block, Expr firstColumn);

  bool updatesInPlace() const { return accumulates && !out; }

private:
  Workgroup &workgroup;
  bool accumulates, hasFinalScores;
  std::optional<DeviceTensor> out, lse, partial;
  std::optional<DeviceArray> sinks;
};

/// Says that a stack has the heads of each group interleaved in its rows, so
/// many for each query, as decoding leaves them.
struct PackedHeads {
  const LocalAttention &attention;
  Expr count;
};

/// Merges a stack of partial softmaxes for values of `valueType`.
void emitMerge(KernelModule &kernels, ImplicitLocOpBuilder &host, Value stack,
               Type valueType, Scale scale, const SoftmaxResults &results,
               std::optional<PackedHeads> packing = std::nullopt);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_MERGE_H
