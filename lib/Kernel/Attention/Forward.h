//===- Forward.h - The kernels of the forward pass ------------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_FORWARD_H
#define ATTN_LIB_KERNEL_ATTENTION_FORWARD_H

#include "Kernel/Pairs/KeyRange.h"
#include "Merge.h"

namespace mlir::attn {

/// One forward op while its kernels are written.
struct Forward {
  Launch createLaunch(KernelKind kind) {
    return {kernels, host, attention.getShape(kind)};
  }
  void forEachWave(KernelKind kind, function_ref<void()> emitKernel) {
    attn::forEachWave(kernels, host, attention, kind, emitKernel);
  }

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  LocalAttention attention;
  Value q, k, v;
  SoftmaxResults results;
};

struct ForwardInputs {
  ForwardInputs(Launch &launch, const Forward &forward);

  DeviceTensor q, k, v;
};

struct ForwardSteps;

/// The operands of a kernel that has a workgroup for each block of a head's
/// queries.
struct ForwardKernel {
  explicit ForwardKernel(Forward &forward);

  void store(ForwardSteps &steps);

  const LocalAttention &attention;
  Launch launch;
  ForwardInputs in;
  SoftmaxDestination destination;
  Geometry geometry;
};

/// What a block of queries does between the products, in any schedule.
struct ForwardSteps {
  ForwardSteps(Workgroup &workgroup, const LocalAttention &attention,
               const KeyRange &range);

  /// Turns the products of Q and K into what the softmax takes.
  void score(KeyTile tile);
  /// Turns the scores into weights. `softmax.follow` must have seen them.
  void weigh(KeyTile tile);
  /// Comes after the last tile.
  void endTiles();

  /// Runs the sequential schedule on the top of `queries`.
  void walk(Matrix queries, const ForwardInputs &in);

  Workgroup &workgroup;
  const LocalAttention &attention;
  const KeyRange &range;
  ScoreScale scale;
  std::unique_ptr<Tile> scores;
  PartialSoftmax softmax;
};

/// An i1 on the host: whether `emitDecoding` suits this call.
Expr isDecoding(Forward &forward);
void emitDecoding(Forward &forward);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_FORWARD_H
