//===- KeyGradientSchedule.cpp - dK and dV on Hopper ----------------------===//
//
// K and V stay in shared memory while Q and dout stream past. P is computed
// during the product for dP, and dQ's terms leave during the one for dK.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "BiasTiles.h"
#include "BulkSum.h"
#include "Kernel/Attention/KeyGradients.h"
#include "Kernel/NVIDIA/InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;

namespace mlir::attn::hopper {
namespace {
class KeyGradientSchedule {
public:
  explicit KeyGradientSchedule(KeyGradientKernel &kernel);

  void produce();
  void consume();

private:
  std::function<Expr(Statistic, Element)> getStatistics() const;
  void issueGradients(KeyGradientSteps &steps);
  void issueValueSum(KeyGradientSteps &steps, const PackedTile &probabilities) {
    issueMultiplyAdd(*steps.valueSum, probabilities, outGradients.getPanel());
  }
  void addQueryTerms(size_t share, const QueryRange &range, QueryTile tile) {
    queryTerms->addTo(share, kernel.getQueryRows(*kernel.querySum, range, tile),
                      range.countQueriesFrom(tile));
  }

  /// Each follows the product K Q^T of its tile.
  /// @{
  void visitForValues(KeyGradientSteps &steps, const QueryRange &range,
                      QueryTile tile);
  void visitForKeys(KeyGradientSteps &steps, const QueryRange &range,
                    QueryTile tile);
  void visitWithFewRegisters(KeyGradientSteps &steps, const QueryRange &range,
                             QueryTile tile);
  /// @}
  /// The end of a visit, for wide heads. `pending` products are unfinished.
  void finishInShares(KeyGradientSteps &steps, const QueryRange &range,
                      QueryTile tile, Tile *pending);

  KeyGradientKernel &kernel;
  const BackwardInputs &in;
  Type element;
  WarpSpecializedBlock &block;
  std::optional<BulkSum> queryTerms;
  Channel queries, outGradients;
  BiasTiles bias;
  Channel resident;
  /// Cargoes. `values` is only there for dK.
  unsigned keys = 0, values = 0, statistics = 0;
};
} // namespace

/// Whether both sums leave too few registers for two tiles of scores.
static bool needsLeanSteps(const KernelShape &shape) {
  return shape.headSize + shape.valueSize > 256 && shape.hasPlainGradients &&
         shape.sumsQueries;
}

KeyGradientSchedule::KeyGradientSchedule(KeyGradientKernel &kernel)
    : kernel(kernel), in(kernel.in), element(in.q.start.element),
      block(WarpSpecializedBlock::of(kernel.launch)),
      queries(block, block.getTiling().columns, block.getTiling().stages),
      outGradients(block, block.getTiling().columns, block.getTiling().stages),
      bias(block, kernel.geometry.operands, /*rowsAreKeys=*/true),
      resident(block, block.getTiling().rows, /*maxStages=*/1) {
  // Two tiles of scores and the three sums leave little for addresses.
  if ((kernel.querySum &&
       2 * block.getTiling().columns > in.k.columns + in.v.columns) ||
      needsLeanSteps(kernel.launch.getShape()))
    block.starveProducer();
  if (kernel.querySum)
    queryTerms.emplace(block, kernel.launch.getShape(),
                       kernel.sums.format.isTiled());
  keys = resident.addPanel(in.k, queryTerms ? queryTerms->getKeyColumns() : 0);
  if (kernel.dkey)
    values = resident.addPanel(in.v);
  outGradients.addPanel(in.dout);
  queries.addPanel(in.q);
  statistics = queries.addPlainRows(in.statistics.whole);
  if (queryTerms)
    queryTerms->allocateStaging();
}

void KeyGradientSchedule::produce() {
  RowBlock rows = kernel.launch.getRowBlock();
  QueryRange range = kernel.getRange();
  resident.send(rows.getMap(), rows.head, rows.first);
  range.forEach(block.getCarried(), [&](QueryTile tile, QueryTile) {
    for (Channel *channel : {&queries, &outGradients})
      channel->send(range.getSequence().mapQueries(), tile.head,
                    range.getFirstQuery(tile));
    bias.send(rows.batch, tile.head, range.getFirstQuery(tile),
              rows.first.to(tile.head.getType()));
  });
}

std::function<Expr(Statistic, Element)>
KeyGradientSchedule::getStatistics() const {
  return [this](Statistic statistic, Element at) {
    return queries.readPlain(statistics, at, llvm::to_underlying(statistic));
  };
}

void KeyGradientSchedule::issueGradients(KeyGradientSteps &steps) {
  outGradients.receive();
  issueTransposed(block, *steps.gradients, resident.getPanel(values),
                  outGradients.getPanel(), in.v.columns);
}

void KeyGradientSchedule::visitForValues(KeyGradientSteps &steps,
                                         const QueryRange &range,
                                         QueryTile tile) {
  TilePairs pairs = range.getPairs(tile, bias.receive());
  awaitProducts(0, steps.probabilities.get());
  steps.computeProbabilities(pairs, getStatistics());
  outGradients.receive();
  issueValueSum(steps, PackedTile(*steps.probabilities, element));
  // Only this product shows that the loads of the statistics have finished.
  queries.release();
  bias.release();
  awaitProducts(0, steps.valueSum.get());
  outGradients.release();
}

void KeyGradientSchedule::visitForKeys(KeyGradientSteps &steps,
                                       const QueryRange &range,
                                       QueryTile tile) {
  issueGradients(steps);
  TilePairs pairs = range.getPairs(tile, bias.receive());
  awaitProducts(1, steps.probabilities.get());
  steps.computeProbabilities(pairs, getStatistics());
  resident.completeFirst(*steps.probabilities);
  awaitProducts(0, steps.gradients.get());
  if (!kernel.dvalue)
    outGradients.release();
  steps.computeScoreGradients(pairs, getStatistics());
  bias.release();
  if (queryTerms && queryTerms->countShares() > 1) {
    if (kernel.dvalue)
      issueValueSum(steps, PackedTile(*steps.probabilities, element));
    return finishInShares(steps, range, tile, steps.valueSum.get());
  }

  PackedTile gradients(*steps.gradients, element);
  if (queryTerms)
    queryTerms->setLeft(gradients);
  SmallVector<Tile *> early;
  if (kernel.dvalue) {
    issueValueSum(steps, PackedTile(*steps.probabilities, element));
    early.push_back(steps.valueSum.get());
  }
  if (queryTerms)
    early.push_back(&queryTerms->issue(0, resident.getPanel(keys)));
  issueMultiplyAdd(*steps.keySum, gradients, queries.getPanel());

  if (!early.empty())
    awaitProducts(1, early);
  if (kernel.dvalue)
    outGradients.release();
  if (queryTerms)
    addQueryTerms(0, range, tile);
  awaitProducts(0, steps.keySum.get());
  queries.release();
}

/// P is rounded before dP takes its registers, and dS is made of that P.
void KeyGradientSchedule::visitWithFewRegisters(KeyGradientSteps &steps,
                                                const QueryRange &range,
                                                QueryTile tile) {
  TilePairs pairs = range.getPairs(tile, bias.receive());
  awaitProducts(0, steps.probabilities.get());
  steps.computeProbabilities(pairs, getStatistics());
  bias.release();
  PackedTile probabilities(*steps.probabilities, element);
  nvidia::pin(probabilities.words);
  issueGradients(steps);
  issueValueSum(steps, probabilities);
  awaitProducts(0, {steps.gradients.get(), steps.valueSum.get()});
  outGradients.release();
  probabilities.unpackTo(*steps.probabilities, element);
  steps.computeScoreGradients(pairs, getStatistics());
  finishInShares(steps, range, tile, /*pending=*/nullptr);
}

/// dK comes first, so that the next Q arrives during the products for dQ.
void KeyGradientSchedule::finishInShares(KeyGradientSteps &steps,
                                         const QueryRange &range,
                                         QueryTile tile, Tile *pending) {
  PackedTile gradients(*steps.gradients, element);
  queryTerms->setLeft(gradients);
  issueMultiplyAdd(*steps.keySum, gradients, queries.getPanel());
  Tile *product = &queryTerms->issue(0, resident.getPanel(keys));
  if (pending) {
    awaitProducts(2, pending);
    outGradients.release();
  }
  awaitProducts(1, steps.keySum.get());
  queries.release();
  for (size_t share : llvm::seq(queryTerms->countShares())) {
    bool isLast = share + 1 == queryTerms->countShares();
    Tile *next = isLast
                     ? nullptr
                     : &queryTerms->issue(share + 1, resident.getPanel(keys));
    awaitProducts(isLast ? 0 : 1, std::exchange(product, next));
    addQueryTerms(share, range, tile);
  }
}

void KeyGradientSchedule::consume() {
  QueryRange range = kernel.getRange();
  KeyGradientSteps steps(kernel, range);
  Carried carried = block.getCarried();
  steps.addTo(carried);
  resident.receive();
  if (kernel.attention.hasSpareKeys())
    resident.clearRowsFrom(range.countKeys());
  resident.clear(range.findPaddedKeys());
  range.forEach(carried, [&](QueryTile tile, QueryTile) {
    std::optional<RowChoice> padding = range.findPaddedQueries(tile);
    for (Channel *channel : {&queries, &outGradients}) {
      channel->clear(padding);
      // What overhangs is then the next sequence's.
      if (kernel.attention.isRagged())
        channel->clearRowsFrom(range.countQueriesFrom(tile));
    }
    queries.receive();
    issueTransposed(block, *steps.probabilities, resident.getPanel(keys),
                    queries.getPanel(), in.k.columns);
    if (!kernel.dkey)
      visitForValues(steps, range, tile);
    else if (kernel.dvalue && needsLeanSteps(kernel.launch.getShape()))
      visitWithFewRegisters(steps, range, tile);
    else
      visitForKeys(steps, range, tile);
  });
  resident.release();
  steps.store();
  if (queryTerms)
    queryTerms->drain();
}

} // namespace mlir::attn::hopper

void hopper::SpecializedSchedules::emitKeyGradients(
    KeyGradientKernel &kernel) const {
  KeyGradientSchedule schedule(kernel);
  WarpSpecializedBlock::of(kernel.launch)
      .run(
          kernel.launch, [&] { schedule.produce(); },
          [&] { schedule.consume(); });
}
