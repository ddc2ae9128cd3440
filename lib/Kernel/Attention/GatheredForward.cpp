//===- GatheredForward.cpp - Attention over lists of keys -----------------===//

#include "Forward.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// A step of decoding has too few lists to occupy the device.
static Expr countPieces(Forward &forward) {
  constexpr int64_t kMostQueries = 16, kShortestPiece = 128, kMostPieces = 32;
  constexpr int64_t kBlocksPerUnit = 2;
  const LocalAttention &attention = forward.attention;
  KeyBlocks blocks = *attention.variant.keyBlocks;
  Expr entries =
      getSize(forward.host, attention.variant.clauses.get(Clause::KeyBlocks),
              kFeatureDim);
  if (attention.isDeterministic || blocks.queries > kMostQueries)
    return entries.like(1);
  Expr wanted =
      countUnits(forward.host) *
      (forward.kernels.getBackend().isManyThreaded() ? kBlocksPerUnit : 1);
  return min(
      min(wanted / max(attention.gatherPlan->countBlocks(), 1), kMostPieces),
      entries * blocks.keys / kShortestPiece);
}

void attn::emitGathered(Forward &forward) {
  ImplicitLocOpBuilder &host = forward.host;
  const LocalAttention &attention = forward.attention;
  auto emit = [&](const SoftmaxResults &results, std::optional<Expr> pieces) {
    ForwardKernel kernel(forward, KernelKind::Forward, results);
    kernel.geometry.coverQueries(kernel.launch);
    if (pieces)
      kernel.launch.cutIntoPieces(*pieces);
    kernel.launch.skipEmptyBlock();
    kernel.emit(pieces ? "attention_decode" : "attention_gather");
  };
  forward.forEachWave(KernelKind::Forward, [&] {
    Expr pieces = countPieces(forward);
    auto emitPieces = [&] {
      auto [batches, heads, queries] = countRows(host, forward.q);
      Value partials =
          attention.allocateScores(host, {pieces, batches, heads, queries},
                                   getPartialColumns(attention.getValueSize()));
      emit({.partial = partials}, pieces);
      Merge(forward.kernels, host, attention.getShape(KernelKind::Merge),
            attention.getScoreFactor(), forward.results)
          .emitPacked(partials, /*packedHeads=*/pieces.like(1), queries);
      memref::DeallocOp::create(host, partials);
    };
    branch(1 < pieces, emitPieces,
           [&] { emit(forward.results, std::nullopt); });
  });
}
