//===- Decoding.cpp - Few queries against a long cache --------------------===//
//
// Such a call is bound by reading K and V, and has too few rows to occupy the
// device. So the query heads of a group are packed into one tile, which reads
// each key once, and the keys are cut into pieces. Each piece leaves a partial
// softmax, and a second kernel merges them.
//
// Packed row r is query r / n of the group's head r % n, where n is the most
// heads that the rank has of a group. Queries then still ascend with the rows.
//
//===----------------------------------------------------------------------===//

#include "Forward.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// A shorter cache is not worth a second launch.
constexpr int64_t kMinKeys = 129;

/// Shorter pieces would spend their time starting and ending, and longer ones
/// leave the device waiting for the last.
constexpr int64_t kShortestPiece = 128, kLongestPiece = 2048;
constexpr int64_t kMaxPieces = 256;
/// Blocks for each thread or multiprocessor, to keep enough loads in flight.
constexpr int64_t kBlocksPerUnit = 4;

namespace {
/// Host values. `partials` stacks the pieces.
struct Pieces {
  Expr count, packedHeads, packedRows;
  Value partials;
};
} // namespace

Expr attn::isDecoding(Forward &forward) {
  // Dilation has as many queries as keys.
  if (MaskAttr mask = forward.attention.mask; mask && mask.isDilated())
    return Expr::constant(forward.host, forward.host.getI1Type(), 0);
  // The global length is more often static, which saves compiling both ways.
  Expr queries(forward.host, forward.attention.queryLength);
  Expr keys = getCount(forward.host, forward.attention.keys);
  return (queries <= kMaxDecodingQueries) & (kMinKeys <= keys);
}

static Pieces choosePieces(Forward &forward) {
  const LocalAttention &attention = forward.attention;
  ImplicitLocOpBuilder &host = forward.host;
  auto count = [&](Value set) { return getCount(host, set); };
  Expr packedHeads = min(count(attention.heads), attention.groupSize);
  Expr packedRows = packedHeads * count(attention.queries);

  Expr keys = count(attention.keys);
  Expr blocks = max(count(attention.batches) * count(attention.keyHeads) *
                        divideUp(packedRows, kMaxDecodingQueries),
                    1);
  Expr units(host, rt::ConcurrencyOp::create(host, host.getIndexType()));
  Expr pieces = min(units * kBlocksPerUnit / blocks, keys / kShortestPiece);
  pieces = min(max(pieces, divideUp(keys, kLongestPiece)), kMaxPieces);
  return {
      pieces, packedHeads, packedRows,
      attention.allocateScores(host,
                               {pieces, count(attention.batches),
                                count(attention.keyHeads), packedRows},
                               getPartialColumns(attention.getValueSize()))};
}

static void emitPieces(Forward &forward, const Pieces &pieces) {
  const LocalAttention &attention = forward.attention;
  ImplicitLocOpBuilder &host = forward.host;
  Launch launch = forward.createLaunch(KernelKind::Decoding);
  ForwardInputs in(launch, forward);
  DeviceTensor partials = launch.passTensor(pieces.partials, ATTN_RT_WRITE);
  Geometry geometry(launch, attention);
  Type i32 = host.getI32Type(), i64 = host.getI64Type();
  Expr pieceCount = launch.passScalar(pieces.count).to(i32);
  Expr packedHeads = launch.passScalar(pieces.packedHeads).to(i32);
  launch.coverRows(getCount(host, attention.batches),
                   getCount(host, attention.keyHeads) * pieces.count,
                   pieces.packedRows, Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Expr keyHead = (block.head.to(i32) / pieceCount).toUnsigned(i64);
  Expr firstRow = block.first.to(i32);
  auto getQuery = [&](Expr row) {
    return ((firstRow + row) / packedHeads).toUnsigned(i64);
  };
  // Where the rank has fewer heads of this group, the spare rows compute
  // another head, and nothing reads their results.
  Expr firstHead = geometry.getQueryHeads(keyHead).first;
  auto getHead = [&](Expr row) {
    return min(firstHead + ((firstRow + row) % packedHeads).toUnsigned(i64),
               geometry.heads.count - 1);
  };
  Rows rows = workgroup.getRowIndices();
  KeyRange range(workgroup, geometry,
                 {block.batch, keyHead, getQuery(firstRow.like(0)),
                  getQuery(block.count - 1),
                  llvm::map_to_vector(rows, getQuery),
                  llvm::map_to_vector(rows, getHead), block.count});
  Expr piece = block.head.to(i32) % pieceCount;
  range.narrowTo(piece, pieceCount);

  Matrix queries = in.q.getMatrix(block.batch, firstHead.like(0));
  queries.locateRow = [&](Expr index) {
    Expr row = index.to(i32);
    return getHead(row) * in.q.strides[kHeadDim] +
           getQuery(row) * in.q.strides[kRowDim];
  };

  ForwardSteps steps(workgroup, attention, range);
  steps.walk(queries, in);
  steps.endTiles();
  partials.start =
      partials.start + piece.toUnsigned(i64) * partials.stackStride;
  block.head = keyHead;
  steps.softmax.store(block.of(partials), workgroup.getInteger(0), block.count);
  launch.finish("attention_decode", range.countScores());
}

void attn::emitDecoding(Forward &forward) {
  Pieces pieces = choosePieces(forward);
  forward.forEachWave(KernelKind::Decoding,
                      [&] { emitPieces(forward, pieces); });
  const LocalAttention &attention = forward.attention;
  emitMerge(forward.kernels, forward.host, pieces.partials, attention.valueType,
            attention.getScoreFactor(), forward.results,
            PackedHeads{attention, pieces.packedHeads});
  memref::DeallocOp::create(forward.host, pieces.partials);
}
