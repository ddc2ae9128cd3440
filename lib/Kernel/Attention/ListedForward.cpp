//===- ListedForward.cpp - Ragged batches and paged caches ----------------===//
//
// Three launches: one lists the blocks, one attends, and one merges the blocks
// that were cut into pieces. All others write their results themselves.
//
//===----------------------------------------------------------------------===//

#include "Forward.h"

#include "Kernel/Pairs/WorkList.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

static void emitBlocks(Forward &forward, WorkRequest request) {
  ImplicitLocOpBuilder &host = forward.host;
  LocalAttention &attention = forward.attention;
  KernelKind kind = request.shape.kind;
  if (request.shape.packsHeads())
    request.packedHeads = attention.countPackedHeads(host);
  Merge merge(forward.kernels, host, attention.getShape(KernelKind::Merge),
              attention.getScoreFactor(), forward.results);
  // Decoding has few rows, and may have many pieces.
  Merge::Spread spread = kind == KernelKind::Decoding && merge.canSpreadParts()
                             ? Merge::Spread::Parts
                             : Merge::Spread::Queries;
  request.mergedRows = merge.countRows(spread);
  WorkList list(forward.kernels, host, attention, request);
  Expr one = list.partialRows.like(1);
  Value partials =
      attention.allocateScores(host, {one, one, list.partialRows},
                               getPartialColumns(attention.getValueSize()));

  attention.blocks = list.blocks;
  ForwardKernel kernel(forward, kind, forward.results, partials);
  if (request.packedHeads)
    kernel.packedHeads = kernel.launch.passDivisor(*request.packedHeads);
  kernel.geometry.coverQueries(kernel.launch);
  kernel.emit(kind == KernelKind::Decoding ? "attention_decode"
                                           : "attention_sequences");
  attention.blocks.reset();

  merge.emitListed(spread, *list.merges, partials, request.packedHeads);
  memref::DeallocOp::create(host, partials);
  list.release(host);
}

void attn::emitListed(Forward &forward) {
  ImplicitLocOpBuilder &host = forward.host;
  const LocalAttention &attention = forward.attention;
  const Backend &backend = forward.kernels.getBackend();
  WorkRequest narrow{attention.getShape(KernelKind::Decoding)};
  // Keys with offsets are mostly those of training and of whole prompts, whose
  // queries are better fetched as they lie.
  WorkRequest wide{attention.getShape(attention.variant.has(Clause::Pages)
                                          ? KernelKind::Chunk
                                          : KernelKind::Forward)};
  // Two narrow blocks are still faster than a wide one.
  int64_t narrowRows =
      std::min(backend.getMaxDecodingRows(narrow.shape),
               2 * backend.createWorkgroup(host.getLoc(), narrow.shape)
                       ->getTiling()
                       .rows);
  Expr mostQueries = narrowRows / attention.countPackedHeads(host),
       queries(host, attention.queryLength);
  auto emitNarrow = [&] { emitBlocks(forward, narrow); };
  auto emitWide = [&] { emitBlocks(forward, wide); };
  if (!attention.isRagged())
    return branch(queries <= mostQueries, emitNarrow, emitWide);

  if (!backend.hasCostlyLaunches()) {
    // Each sequence gets the tile that suits it.
    narrow.mostQueries = mostQueries;
    wide.leastQueries = mostQueries + 1;
    emitNarrow();
    return when(mostQueries < queries, emitWide);
  }
  // One kernel serves all. The two differ in their bits, so the choice must not
  // depend on the batch if those are to be kept.
  if (attention.isDeterministic)
    return emitWide();
  branch(queries <= mostQueries * attention.countSequences(host), emitNarrow,
         emitWide);
}
