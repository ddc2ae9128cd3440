//===- KeyGradientSchedule.cpp - dK and dV on Blackwell -------------------===//
//
// K and V stay in shared memory while Q and dout stream past. For each tile the
// helper issues S, then dK and dQ of the tile before, then dP and dV. So P is
// computed during three products, and dS during two. The helper group adds the
// terms of dQ to device memory.
//
//===----------------------------------------------------------------------===//

#include "Kernel/Attention/KeyGradients.h"
#include "Kernel/NVIDIA/InlinePtx.h"
#include "Products.h"
#include "Signal.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using hopper::Channel;
using nvidia::SharedPanel;

namespace mlir::attn::blackwell {
namespace {
class KeyGradientSchedule {
public:
  explicit KeyGradientSchedule(KeyGradientKernel &kernel);

  void produce();
  void computeGradients();
  void multiply();
  void addQueryTerms();

private:
  Result getScores(int64_t column) const {
    return {block.getAddress(column), width};
  }
  Result getSum(int64_t column, const DeviceTensor &like) const {
    return {block.getAddress(column), padColumns(like.columns),
            /*accumulates=*/true};
  }
  void giveScoreGradients(Tile &tile);
  void issueQueryTerms();
  /// The products that take dS, for the tile before the present one.
  void issueLateProducts();

  KeyGradientKernel &kernel;
  const BackwardInputs &in;
  Type element;
  TensorBlock &block;
  /// The queries of a tile, and the pieces of 128 rows of the transposed dQ.
  int64_t width, shares;
  Channel queries, statistics, outGradients, resident;
  /// Payloads. `values` is only there for dK.
  unsigned keys = 0, values = 0;
  /// Columns of tensor memory. P takes the place of S, and dQ that of dP.
  int64_t scores, gradients, valueSum, keySum;
  /// Where dS waits for the product for dK. If there is no other room, that is
  /// also the place of dP.
  int64_t scoreGradients = gradients;
  /// dS again, for dQ, with a row for each key.
  std::optional<SharedPanel> sharedGradients;
  Signal hasScores, hasWeights, hasWeightGradients, hasScoreGradients, hasTerms,
      hasReadTerms, hasSums;
};
} // namespace

KeyGradientSchedule::KeyGradientSchedule(KeyGradientKernel &kernel)
    : kernel(kernel), in(kernel.in), element(in.q.start.element),
      block(TensorBlock::of(kernel.launch)), width(block.getTiling().columns),
      shares(divideUp(in.q.columns, kLanes)),
      queries(block, width, /*maxStages=*/3, 0, Channel::Reader::Helper),
      statistics(block, width, /*maxStages=*/3),
      outGradients(block, width, /*maxStages=*/2, 0, Channel::Reader::Helper),
      resident(block, kLanes, /*maxStages=*/1, 0, Channel::Reader::Helper),
      scores(block.reserve(width)), gradients(block.reserve(shares * width)),
      valueSum(block.reserve(padColumns(in.v.columns))),
      keySum(block.reserve(padColumns(in.k.columns))), hasScores(block, 1),
      hasWeights(block, block.getTiling().warps), hasWeightGradients(block, 1),
      hasScoreGradients(block, block.getTiling().warps), hasTerms(block, 1),
      hasReadTerms(block, hopper::kWarpgroupWarps), hasSums(block, 1) {
  queries.addPanel(in.q, padColumns(in.q.columns));
  statistics.addPlainRows(in.statistics.whole);
  outGradients.addPanel(in.dout, padColumns(in.v.columns));
  keys = resident.addPanel(in.k, padColumns(in.k.columns));
  if (kernel.dkey)
    values = resident.addPanel(in.v, padColumns(in.v.columns));
  if (!kernel.querySum)
    return;
  block.addHelperGroup(/*registers=*/136);
  if (width <= block.countFreeColumns())
    scoreGradients = block.reserve(width);
  Pointer bytes = block.allocateShared(
      SharedPanel::getBytes(element, kLanes, width), SharedPanel::kAlignment);
  sharedGradients.emplace(block.getThreads(), bytes.as(element), kLanes, width);
  block.lendStaging([this, bytes] {
    return bytes + block.getWarp() * hopper::WarpTile::kStagingBytes;
  });
}

void KeyGradientSchedule::produce() {
  RowBlock rows = kernel.launch.getRowBlock();
  QueryRange range = kernel.getRange();
  resident.send(rows.getMap(), rows.head, rows.first);
  range.forEach(block.getCarried(), [&](QueryTile tile, QueryTile) {
    for (Channel *channel : {&queries, &statistics, &outGradients})
      channel->send(range.getSequence().mapQueries(), tile.head,
                    range.getFirstQuery(tile));
  });
}

void KeyGradientSchedule::computeGradients() {
  QueryRange range = kernel.getRange();
  SmallVector<Expr> sums{block.getInteger(valueSum), block.getInteger(keySum)};
  block.placeSums(ArrayRef(sums).drop_front(!kernel.dvalue));
  KeyGradientSteps steps(kernel, range);
  auto read = [&](Statistic statistic, Element at) {
    return statistics.readPlain(0, at, llvm::to_underlying(statistic));
  };
  auto giveWeights = [&] {
    if (kernel.dvalue)
      writeOperand(*steps.probabilities, element, block.getAddress(scores));
    hasWeights.give();
  };
  // Otherwise the step for dS completes P.
  bool hasEarlyWeights =
      !kernel.dkey || kernel.launch.getShape().hasPlainGradients;
  range.forEach(block.getCarried(), [&](QueryTile tile, QueryTile) {
    // What overhangs is the next sequence's.
    if (kernel.attention.isRagged())
      statistics.clearRowsFrom(range.countQueriesFrom(tile));
    TilePairs pairs = range.getPairs(tile);
    statistics.receive();
    hasScores.await();
    readTile(*steps.probabilities, block.getAddress(scores));
    steps.computeProbabilities(pairs, read);
    if (hasEarlyWeights)
      giveWeights();
    if (kernel.dkey) {
      hasWeightGradients.await();
      readTile(*steps.gradients, block.getAddress(gradients));
      steps.computeScoreGradients(pairs, read);
      if (!hasEarlyWeights)
        giveWeights();
      giveScoreGradients(*steps.gradients);
    }
    statistics.release();
  });
  when(range.exists(range.getFirst()), block.getCarried(),
       [&] { hasSums.await(); });
  steps.store();
  // The sums have passed through the memory that the next dS goes to.
  if (sharedGradients)
    block.synchronizeConsumers();
}

void KeyGradientSchedule::giveScoreGradients(Tile &tile) {
  if (sharedGradients) {
    nvidia::FragmentLayout::Origin origin = block.getLayout().getOrigin();
    hopper::PackedTile(tile, element)
        .copyTo(*sharedGradients, origin.warpRow, origin.warpColumn,
                origin.lane);
    hopper::publishSharedStores(block.getBuilder());
  }
  writeOperand(tile, element, block.getAddress(scoreGradients));
  hasScoreGradients.give();
}

void KeyGradientSchedule::issueQueryTerms() {
  // The last share may reach into V. Its spare lanes are not read.
  for (int64_t share : llvm::seq(shares))
    issueProduct(getScores(gradients + share * width),
                 SharedOperand::downRows(resident.getPanel(keys),
                                         block.getInteger(share * kLanes)),
                 SharedOperand::downRows(*sharedGradients));
  hasTerms.giveAfterProducts();
}

/// dQ comes first unless it overwrites dS, so that it is read during the
/// product for dK.
void KeyGradientSchedule::issueLateProducts() {
  bool termsComeFirst = scoreGradients != gradients;
  hasScoreGradients.await();
  if (termsComeFirst)
    issueQueryTerms();
  atStageBefore(queries, [&] {
    issueProduct(getSum(keySum, in.k), block.getOperand(scoreGradients),
                 SharedOperand::downRows(queries.getPanel()));
    releaseAfterProducts(queries);
  });
  if (!kernel.querySum)
    return;
  if (!termsComeFirst)
    issueQueryTerms();
  hasReadTerms.await();
}

void KeyGradientSchedule::multiply() {
  QueryRange range = kernel.getRange();
  resident.receive();
  if (kernel.attention.hasSpareKeys())
    resident.clearRowsFrom(range.countKeys());
  resident.clear(range.findPaddedKeys());
  Expr count = range.getFirst().left;
  Carried carried = block.getCarried();
  range.forEach(carried, [&](QueryTile tile, QueryTile) {
    auto multiplyTransposed = [&](int64_t result, unsigned left, Channel &right,
                                  int64_t depth) {
      right.clear(range.findPaddedQueries(tile));
      if (kernel.attention.isRagged())
        right.clearRowsFrom(range.countQueriesFrom(tile));
      right.receive();
      if (depth > 0)
        issueProduct(getScores(result),
                     SharedOperand::alongRows(resident.getPanel(left), depth),
                     SharedOperand::alongRows(right.getPanel(), depth));
    };
    multiplyTransposed(scores, keys, queries, in.k.columns);
    hasScores.giveAfterProducts();
    if (kernel.dkey) {
      when(tile.left < count, carried, [&] { issueLateProducts(); });
      queries.getQueue().advance();
    } else {
      releaseAfterProducts(queries);
    }
    multiplyTransposed(gradients, values, outGradients,
                       kernel.dkey ? in.v.columns : 0);
    if (kernel.dkey)
      hasWeightGradients.giveAfterProducts();
    hasWeights.await();
    if (kernel.dvalue)
      issueProduct(getSum(valueSum, in.v), block.getOperand(scores),
                   SharedOperand::downRows(outGradients.getPanel()));
    releaseAfterProducts(outGradients);
  });
  if (kernel.dkey)
    when(0 < count, carried, [&] { issueLateProducts(); });
  releaseAfterProducts(resident);
  when(0 < count, [&] { hasSums.giveAfterProducts(); });
}

/// Adds `terms` to a column, or to its first `count` rows. They are one
/// statement, or LLVM would keep all their offsets in registers.
static void addToColumn(Pointer first, Expr rowStride, ArrayRef<Expr> terms,
                        std::optional<Expr> count) {
  SmallVector<Expr> operands{first.address, rowStride * int64_t{sizeof(float)}};
  if (count)
    operands.push_back(*count);
  std::string text = "{\n.reg .pred exists;\n.reg .b64 at;\nmov.b64 at, $0;\n";
  for (auto [row, term] : llvm::enumerate(terms)) {
    if (count)
      text += llvm::formatv("setp.gt.s32 exists, $2, {0};\n@exists ", row);
    text +=
        llvm::formatv("red.global.add.f32 [at], ${0};\nadd.s64 at, at, $1;\n",
                      operands.size());
    operands.push_back(term);
  }
  nvidia::emitPtx(rowStride.getBuilder(), text + "}", operands);
}

/// A thread has a column of dQ, so a warp adds to a whole line of each row.
void KeyGradientSchedule::addQueryTerms() {
  QueryRange range = kernel.getRange();
  range.forEach(block.getCarried(), [&](QueryTile tile, QueryTile) {
    hasTerms.await();
    SmallVector<Expr> terms =
        readLane(block.getAddress(gradients), shares * width);
    hasReadTerms.give();
    Matrix sum = kernel.getQueryRows(*kernel.querySum, range, tile);
    for (int64_t share : llvm::seq(shares)) {
      Expr column = block.getThreadIndex() % kLanes + share * kLanes;
      Expr count = range.countQueriesFrom(tile);
      auto add = [&](std::optional<Expr> rows) {
        addToColumn(sum.start + column, sum.rowStride,
                    ArrayRef(terms).slice(share * width, width), rows);
      };
      // ptxas would put a branch before each term.
      when(column < in.q.columns, [&] {
        branch(count < width, [&] { add(count); }, [&] { add(std::nullopt); });
      });
    }
  });
}

void TensorSchedules::emitKeyGradients(KeyGradientKernel &kernel) const {
  KeyGradientSchedule schedule(kernel);
  auto addQueryTerms = [&] { schedule.addQueryTerms(); };
  TensorBlock::of(kernel.launch)
      .run(
          kernel.launch, [&] { schedule.produce(); },
          [&] { schedule.computeGradients(); }, [&] { schedule.multiply(); },
          kernel.querySum ? function_ref<void()>(addQueryTerms) : nullptr);
}

} // namespace mlir::attn::blackwell
