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
    attn::forEachWave(kernels, host, attention, attention.getShape(kind),
                      emitKernel);
  }

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  LocalAttention attention;
  Value q, k, v;
  SoftmaxResults results;
};

struct ForwardSteps;

/// The operands of a kernel that has a workgroup for each block of queries.
struct ForwardKernel {
  /// Its caller lays out the grid. Blocks that are cut into pieces write to
  /// `pieceResults`, if it is given.
  ForwardKernel(Forward &forward, KernelKind kind,
                const SoftmaxResults &results, Value pieceResults = nullptr);

  KeyRange getRange(KeyRange::Order order = KeyRange::Order::MaskedFirst) {
    return {launch, geometry, QueryRows(launch, packedHeads), order};
  }
  void store(ForwardSteps &steps);
  /// Writes the body, and the launch.
  void emit(StringRef name);

  const LocalAttention &attention;
  Launch launch;
  DeviceTensor q, k, v;
  SoftmaxDestination destination;
  /// See `WorkList`.
  std::optional<DeviceTensor> pieces;
  Geometry geometry;
  /// See `QueryRows`.
  std::optional<Launch::Divisor> packedHeads;
};

/// What a block of queries does between the products, in any schedule.
struct ForwardSteps {
  /// Products that have eight bits lack the scales of K and V.
  ForwardSteps(ForwardKernel &kernel, const KeyRange &range,
               bool hasEightBits = false);

  /// Turns the products of Q and K into what the softmax takes.
  void score(const TilePairs &pairs);
  /// Turns the scores into weights. `softmax.follow` must have seen them.
  void weigh(const TilePairs &pairs);
  /// Comes after the last tile.
  void endTiles();

  Workgroup &workgroup;
  const LocalAttention &attention;
  const KeyRange &range;
  /// What the products lack.
  std::optional<Expr> keyScale, valueScale;
  /// That of all blocks, and this one's.
  ScoreScale commonScale, scale;
  std::unique_ptr<Tile> scores;
  PartialSoftmax softmax;
  /// What all scores lack until the tiles end. It changes no weight.
  double scoreOffset = 0;

private:
  /// Whether a score is more than a multiple of its product.
  bool changesScores() const {
    return attention.variant.softcap || attention.hasFreeScores();
  }
  ScoreScale findScale(bool hasEightBits) const;
};

/// Emits the kernels that pack heads and cut the keys into pieces, for the
/// calls that are faster that way. `emitWhole` serves the others.
void emitPackedOrWhole(Forward &forward, function_ref<void()> emitWhole);

/// Emits the kernels for an op with offsets or pages.
void emitListed(Forward &forward);

/// Emits those for an op with `key_blocks`.
void emitGathered(Forward &forward);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_FORWARD_H
