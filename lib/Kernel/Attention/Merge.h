//===- Merge.h - Storing and joining partial softmaxes --------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_MERGE_H
#define ATTN_LIB_KERNEL_ATTENTION_MERGE_H

#include "Kernel/Pairs/KeyRange.h"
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
  void write(PartialSoftmax &softmax, const QueryRows &rows, Expr firstColumn);

  bool updatesInPlace() const { return accumulates && !out; }

private:
  Workgroup &workgroup;
  bool accumulates, hasFinalScores;
  std::optional<DeviceTensor> out, lse, partial;
  std::optional<DeviceArray> sinks;
};

/// The partial results of the launch's listed block, among `all`.
Matrix getPieceRows(Launch &launch, const DeviceTensor &all);

/// Writes the kernels that join partial softmaxes. All numbers are host values.
class Merge {
public:
  /// What the rows of a workgroup's tile stand for.
  enum class Spread {
    /// Each merges all parts of its own query.
    Queries,
    /// They share out the parts of a single query, which takes fewer rounds of
    /// loads.
    Parts,
  };

  /// Only the element and the value size of `shape` count.
  Merge(KernelModule &kernels, ImplicitLocOpBuilder &host,
        const KernelShape &shape, Scale scale, const SoftmaxResults &results);

  bool canSpreadParts() const {
    return kernels.getBackend().isManyThreaded() && !results.accumulates;
  }
  /// The queries of a block.
  int64_t countRows(Spread spread) const;

  /// For a stack with the rows of the results.
  void emitStack(Value stack) { emitStack(Spread::Queries, stack, {}); }
  /// For one that has so many heads interleaved in its rows; see `QueryRows`.
  void emitPacked(Value stack, Expr packedHeads, Expr queries);
  /// For the merges of a `WorkList`.
  void emitListed(Spread spread, const BlockList &blocks, Value partials,
                  std::optional<Expr> packedHeads);

private:
  /// The partial results of a block, in a kernel.
  struct Parts {
    Matrix first;
    /// An i64 and an i32.
    Expr stride, count;
  };

  void emitStack(Spread spread, Value stack, std::optional<Expr> packedHeads);
  /// Merges one strip of the columns of `rows`.
  void mergeBlock(Workgroup &workgroup, Spread spread, Parts parts,
                  const QueryRows &rows, Expr strip, const ScoreScale &factor,
                  SoftmaxDestination &destination) const;
  int64_t countStrips() const { return divideUp(shape.valueSize, width); }

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  KernelShape shape;
  Scale scale;
  SoftmaxResults results;
  /// The columns of a strip, and how many parts are loaded at once.
  int64_t width, runLength = 1;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_MERGE_H
