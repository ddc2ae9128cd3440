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

/// With more queries, the large tiles of the usual kernel make up for their
/// empty rows.
constexpr int64_t kMaxQueries = 16;
/// A shorter cache is not worth a second launch.
constexpr int64_t kMinKeys = 129;

/// Shorter pieces would spend their time starting and ending, and longer ones
/// leave the device waiting for the last.
constexpr int64_t kShortestPiece = 128, kLongestPiece = 2048;
constexpr int64_t kMaxPieces = 256;
/// Blocks for each thread or multiprocessor, to keep enough loads in flight.
constexpr int64_t kBlocksPerUnit = 4;

/// The columns of the output that one workgroup merges.
constexpr int64_t kMergedColumns = 32;
constexpr int64_t kPiecesInFlight = 8;

namespace {
/// Host values. The pieces of a K/V head are consecutive heads of `partials`.
struct Pieces {
  Expr count, packedHeads, packedRows;
  Value partials;
};
} // namespace

Expr attn::isDecoding(Forward &forward) {
  // The global length is more often static, which saves compiling both ways.
  Expr queries(forward.host, forward.attention.queryLength);
  Expr keys = getRun(forward.host, forward.attention.keys).count;
  return (queries <= kMaxQueries) & (kMinKeys <= keys);
}

static Pieces choosePieces(Forward &forward) {
  const LocalAttention &attention = forward.attention;
  ImplicitLocOpBuilder &host = forward.host;
  auto count = [&](Value set) { return getRun(host, set).count; };
  Expr packedHeads = max(min(count(attention.heads), attention.groupSize), 1);
  Expr packedRows = packedHeads * count(attention.queries);

  Expr keys = count(attention.keys);
  Expr matrices = max(count(attention.batches) * count(attention.keyHeads), 1);
  Expr units(host, rt::ConcurrencyOp::create(host, host.getIndexType()));
  Expr pieces = min(units * kBlocksPerUnit / matrices, keys / kShortestPiece);
  pieces = min(max(pieces, divideUp(keys, kLongestPiece)), kMaxPieces);
  return {pieces, packedHeads, packedRows,
          attention.allocateScores(
              host,
              {count(attention.batches), count(attention.keyHeads) * pieces,
               packedRows},
              PartialSoftmax::getStoredColumns(attention.getValueSize()))};
}

static void emitPieces(Forward &forward, const Pieces &pieces) {
  const LocalAttention &attention = forward.attention;
  ImplicitLocOpBuilder &host = forward.host;
  Launch launch = forward.createLaunch(KernelKind::Decoding);
  ForwardInputs in(launch, forward.op);
  DeviceTensor partials = launch.passTensor(pieces.partials, ATTN_RT_WRITE);
  Geometry geometry(launch, attention);
  Type i32 = host.getI32Type(), i64 = host.getI64Type();
  Expr pieceCount = launch.passScalar(pieces.count).to(i32);
  Expr packedHeads = launch.passScalar(pieces.packedHeads).to(i32);
  launch.coverRows(getRun(host, attention.batches).count,
                   getRun(host, attention.keyHeads).count * pieces.count,
                   pieces.packedRows, Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Expr keyHead = (block.head.to(i32) / pieceCount).toUnsigned(i64);
  Expr firstRow = block.first.to(i32);
  auto getQuery = [&](Expr row) {
    return ((firstRow + row) / packedHeads).toUnsigned(i64);
  };
  KeyRange range(workgroup, geometry,
                 {block.batch, keyHead, getQuery(firstRow.like(0)),
                  getQuery(block.count - 1),
                  llvm::map_to_vector(workgroup.getRowIndices(), getQuery),
                  block.count});
  range.narrowTo(block.head.to(i32) % pieceCount, pieceCount);

  // Where the rank has fewer heads of this group, the spare rows compute
  // another head, and nothing reads their results.
  Expr firstHead = geometry.getQueryHeads(keyHead).first;
  Matrix queries = in.q.getMatrix(block.batch, firstHead.like(0));
  queries.locateRow = [&](Expr index) {
    Expr row = index.to(i32);
    Expr head = firstHead + ((firstRow + row) % packedHeads).toUnsigned(i64);
    return min(head, geometry.heads.count - 1) * in.q.strides[kHeadDim] +
           getQuery(row) * in.q.strides[kRowDim];
  };

  ForwardSteps steps(workgroup, attention, range);
  steps.walk(queries, in);
  steps.softmax.gatherSums();
  steps.softmax.store(block.of(partials), block.count);
  launch.finish("attention_decode", range.countScores());
}

static void emitMerge(Forward &forward, const Pieces &pieces) {
  const LocalAttention &attention = forward.attention;
  ImplicitLocOpBuilder &host = forward.host;
  Launch launch = forward.createLaunch(KernelKind::Merge);
  DeviceTensor partials = launch.passTensor(pieces.partials, ATTN_RT_READ);
  DeviceTensor out = launch.passTensor(forward.op.getOut(), ATTN_RT_WRITE);
  DeviceTensor lse = launch.passTensor(forward.op.getLse(), ATTN_RT_WRITE);
  Geometry geometry(launch, attention);
  Expr pieceCount = launch.passScalar(pieces.count);
  Expr packedHeads = launch.passScalar(pieces.packedHeads);
  int64_t strips = divideUp(out.columns, kMergedColumns);
  launch.coverRows(getRun(host, attention.batches).count,
                   getRun(host, attention.heads).count * strips,
                   getRun(host, attention.queries).count,
                   Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Expr strip = block.head % strips;
  block.head = block.head / strips;
  Expr keyHead = geometry.getKeyHead(block.head);
  Expr firstRow = block.first * packedHeads + block.head -
                  geometry.getQueryHeads(keyHead).first;

  auto mergeStrip = [&](int64_t columns) {
    Expr firstColumn = strip * kMergedColumns;
    PartialSoftmax softmax(workgroup, columns, ScoreScale(attention.scale));
    Carried carried;
    softmax.addTo(carried);
    auto mergeRuns = [&](Expr first, Expr runs, int64_t length) {
      loop(runs.like(0), runs, carried, [&](Expr run) {
        for (int64_t index : llvm::seq(length)) {
          Expr piece = keyHead * pieceCount + first + run * length + index;
          Matrix stored =
              partials.getMatrix(block.batch, piece).dropRows(firstRow);
          stored.rowStride = stored.rowStride * packedHeads;
          softmax.merge(stored, firstColumn, block.count);
        }
      });
    };
    // A GPU's warp would otherwise wait for each piece's loads in turn.
    int64_t length = forward.kernels.isGpu() ? kPiecesInFlight : 1;
    Expr rest = pieceCount % length;
    mergeRuns(rest, pieceCount / length, length);
    if (length > 1)
      mergeRuns(rest.like(0), rest, 1);
    Rows logSumExp = softmax.finish();
    when(equal(strip, 0),
         [&] { workgroup.storeRows(logSumExp, block.of(lse), block.count); });
    softmax.getAccumulator().store(
        block.of(out).sliceColumns(firstColumn, columns), block.count);
  };
  int64_t rest = out.columns % kMergedColumns;
  Expr isWhole = rest == 0 || strips == 1 ? workgroup.getBoolean(rest == 0)
                                          : strip < strips - 1;
  branch(
      isWhole, [&] { mergeStrip(kMergedColumns); }, [&] { mergeStrip(rest); });
  launch.finish("attention_merge");
}

void attn::emitDecoding(Forward &forward) {
  Pieces pieces = choosePieces(forward);
  emitPieces(forward, pieces);
  emitMerge(forward, pieces);
  memref::DeallocOp::create(forward.host, pieces.partials);
}
