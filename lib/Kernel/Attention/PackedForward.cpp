//===- PackedForward.cpp - Few queries against many keys ------------------===//
//
// Decoding, speculation and short chunks of a prompt have too few rows to
// occupy the device. So the query heads of a group are packed into one tile,
// which reads each key once, and the keys are cut into pieces. Each piece
// leaves a partial softmax, and a second kernel merges them. On a CPU, a block
// that is not cut writes its results itself.
//
//===----------------------------------------------------------------------===//

#include "Forward.h"

#include "Kernel/Pairs/Pieces.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// On a GPU, a shorter cache is not worth a merge.
constexpr int64_t kMinKeys = 129;
/// With more queries, wide tiles make up for their empty rows.
constexpr int64_t kMaxDecodingQueries = 16;
/// With more, one head makes up for copying K and V.
constexpr int64_t kMaxPackedCpuQueries = 48;
/// Under `deterministic`, the number of pieces must not follow the batch.
constexpr int64_t kFixedPieces = 16, kFixedCpuPieces = 4;
/// So many rows fill any GPU. Where the shapes are static, this spares
/// compiling kernels that would never run.
constexpr int64_t kPlentyOfRows = 1 << 17, kPlentyOfQueries = 512;
/// A ring would compile them for several of its steps.
constexpr int64_t kPlentyOfPartialRows = kPlentyOfRows / 4;

namespace {
class PackedForward {
public:
  explicit PackedForward(Forward &forward);

  Expr hasFewQueries(int64_t mostQueries) const;
  Expr isDecoding() const;
  Expr mayBeChunk() const;
  Workload weigh(KernelKind kind) const;
  Expr countDecodingPieces() const;
  void emit(KernelKind kind, Expr pieces);

private:
  Expr count(Value set) const { return getCount(forward.host, set); }

  bool alwaysMerges() const {
    return forward.kernels.getBackend().hasCostlyLaunches();
  }

  Forward &forward;
  const LocalAttention &attention;
  /// Host values.
  Expr packedHeads, packedRows, matrices;
};
} // namespace

PackedForward::PackedForward(Forward &forward)
    : forward(forward), attention(forward.attention),
      packedHeads(attention.countPackedHeads(forward.host)),
      packedRows(packedHeads * count(attention.queries)),
      matrices(count(attention.heads) / packedHeads) {}

Expr PackedForward::isDecoding() const {
  int64_t mostRows = forward.kernels.getBackend().getMaxDecodingRows(
      attention.getShape(KernelKind::Decoding));
  Expr areFew = hasFewQueries(kMaxDecodingQueries);
  return mostRows == INT64_MAX ? areFew : areFew & (packedRows <= mostRows);
}

Expr PackedForward::hasFewQueries(int64_t mostQueries) const {
  // The global length is more often static, which saves compiling both ways.
  Expr areFew = Expr(forward.host, attention.queryLength) <= mostQueries;
  // The other entries of a batch may be what makes its cache long.
  return attention.isDeterministic || !alwaysMerges()
             ? areFew
             : areFew & (kMinKeys <= count(attention.keys));
}

Expr PackedForward::mayBeChunk() const {
  // Q's extents are static where its sets still depend on the rank.
  auto [batches, heads, queries] = countRows(forward.host, forward.q);
  Expr rows = batches * heads * queries, keys = count(attention.keys);
  Expr isFew = (rows < (forward.results.partial ? kPlentyOfPartialRows
                                                : kPlentyOfRows)) |
               (queries < kPlentyOfQueries);
  if (attention.isSparse())
    isFew = (queries <= kMaxListedQueries) & (2 * queries <= keys);
  return isFew & (kMinKeys <= keys);
}

Workload PackedForward::weigh(KernelKind kind) const {
  KernelShape shape = attention.getShape(kind);
  bool packs = shape.packsHeads();
  return {forward.kernels,
          forward.host,
          attention,
          shape,
          count(attention.batches) *
              (packs ? matrices : count(attention.heads)),
          packs ? packedRows : count(attention.queries)};
}

/// Such a kernel is bound by reading K and V, and its blocks are small.
Expr PackedForward::countDecodingPieces() const {
  // Shorter pieces would spend their time starting and ending, and longer ones
  // leave the device waiting for the last.
  constexpr int64_t kShortestPiece = 128, kLongestPiece = 2048;
  constexpr int64_t kMaxPieces = 256;
  // For each thread or multiprocessor, to keep enough loads in flight.
  constexpr int64_t kBlocksPerUnit = 4;
  Expr keys = count(attention.keys);
  if (attention.isDeterministic)
    return keys.like(forward.kernels.getBackend().isManyThreaded()
                         ? kFixedPieces
                         : kFixedCpuPieces);
  Expr blocks = max(count(attention.batches) * matrices *
                        divideUp(packedRows, kMaxDecodingQueries),
                    1);
  Expr pieces = min(countUnits(forward.host) * kBlocksPerUnit / blocks,
                    keys / kShortestPiece);
  return min(max(pieces, divideUp(max(keys, 1), kLongestPiece)), kMaxPieces);
}

void PackedForward::emit(KernelKind kind, Expr pieces) {
  ImplicitLocOpBuilder &host = forward.host;
  Expr batches = count(attention.batches);
  Expr merges = (1 < pieces) | alwaysMerges();
  Value partials = attention.allocateScores(
      host,
      {select(merges, pieces, pieces.like(0)), batches, matrices, packedRows},
      getPartialColumns(attention.getValueSize()));
  forward.forEachWave(kind, [&] {
    ForwardKernel kernel(forward, kind,
                         alwaysMerges() ? SoftmaxResults{.partial = partials}
                                        : forward.results,
                         alwaysMerges() ? nullptr : partials);
    kernel.packedHeads = kernel.launch.passDivisor(packedHeads);
    kernel.launch.coverRows(batches, matrices, packedRows,
                            Launch::Order::LastRowsFirst);
    kernel.launch.cutIntoPieces(pieces);
    // The longest blocks of all heads come first.
    if (kind == KernelKind::Chunk)
      kernel.launch.interleaveHeads(batches * matrices);
    kernel.emit(kind == KernelKind::Chunk ? "attention_chunk"
                                          : "attention_decode");
  });
  when(merges, [&] {
    Merge(forward.kernels, host, attention.getShape(KernelKind::Merge),
          attention.getScoreFactor(), forward.results)
        .emitPacked(partials, packedHeads, count(attention.queries));
  });
  memref::DeallocOp::create(host, partials);
}

void attn::emitPackedOrWhole(Forward &forward, function_ref<void()> emitWhole) {
  // Dilation and documents have as many queries as keys.
  if (MaskAttr mask = forward.attention.mask;
      (mask && mask.isDilated()) ||
      forward.attention.variant.has(Clause::Documents))
    return emitWhole();
  PackedForward packed(forward);
  auto emitChunkOrWhole = [&] {
    bool isGpu = forward.kernels.getBackend().isManyThreaded();
    // With a block for each head, a CPU's threads have enough to do.
    if (!isGpu && forward.attention.groupSize == 1)
      return emitWhole();
    Expr isCertain = packed.hasFewQueries(isGpu ? kMaxDecodingQueries
                                                : kMaxPackedCpuQueries);
    if (!isGpu || forward.attention.isDeterministic)
      return branch(
          isCertain,
          [&] { packed.emit(KernelKind::Chunk, packed.countDecodingPieces()); },
          emitWhole);
    SmallVector<Expr> pieces{
        Expr::constant(forward.host, forward.host.getIndexType(), 0)};
    when(isCertain | packed.mayBeChunk(), {&pieces}, [&] {
      Workload::Choice cut = packed.weigh(KernelKind::Chunk).cut();
      Expr isFaster =
          cut.time < packed.weigh(KernelKind::Forward).keepWhole().time;
      pieces = {select(isCertain | isFaster, cut.pieces, pieces.front())};
    });
    branch(
        isCertain | (0 < pieces.front()),
        [&] { packed.emit(KernelKind::Chunk, pieces.front()); }, emitWhole);
  };
  branch(
      packed.isDecoding(),
      [&] { packed.emit(KernelKind::Decoding, packed.countDecodingPieces()); },
      emitChunkOrWhole);
}
