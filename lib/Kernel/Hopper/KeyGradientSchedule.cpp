//===- KeyGradientSchedule.cpp - dK and dV on Hopper ----------------------===//
//
// K and V stay in shared memory while Q and dout stream past. P is computed
// during the product for dP, and dQ's terms leave during the one for dK.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "BulkSum.h"
#include "Channel.h"
#include "Kernel/Attention/KeyGradients.h"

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
  void visitForValues(KeyGradientSteps &steps, QueryTile tile);
  void visitForKeys(KeyGradientSteps &steps, const QueryRange &range,
                    QueryTile tile);

  KeyGradientKernel &kernel;
  const BackwardInputs &in;
  Type element;
  WarpSpecializedBlock &block;
  std::optional<BulkSum> queryTerms;
  Channel resident, queries, outGradients;
  /// Cargoes. `values` is only there for dK.
  unsigned keys = 0, values = 0, statistics = 0;
};
} // namespace

KeyGradientSchedule::KeyGradientSchedule(KeyGradientKernel &kernel)
    : kernel(kernel), in(kernel.in), element(in.q.start.element),
      block(WarpSpecializedBlock::of(kernel.launch)),
      resident(block, block.getTiling().rows, /*stages=*/1),
      queries(block, block.getTiling().columns, block.getTiling().stages),
      outGradients(block, block.getTiling().columns, block.getTiling().stages) {
  // Two tiles of scores and the two sums leave little for addresses.
  if (2 * block.getTiling().columns > in.k.columns + in.v.columns)
    block.starveProducer();
  if (kernel.querySum)
    queryTerms.emplace(block, element, in.k.columns);
  keys = resident.addPanel(in.k, queryTerms ? queryTerms->getKeyColumns() : 0);
  if (kernel.dkey)
    values = resident.addPanel(in.v);
  outGradients.addPanel(in.dout);
  queries.addPanel(in.q);
  statistics = queries.addPlainRows(in.statistics.whole);
}

void KeyGradientSchedule::produce() {
  RowBlock rows = kernel.launch.getRowBlock();
  QueryRange range(block, kernel.geometry, rows);
  resident.send(rows.batch, rows.head, rows.first);
  range.forEach(block.getCarried(), [&](QueryTile tile, QueryTile) {
    for (Channel *channel : {&queries, &outGradients})
      channel->send(rows.batch, tile.head, range.getFirstQuery(tile));
  });
}

std::function<Expr(Statistic, Element)>
KeyGradientSchedule::getStatistics() const {
  return [this](Statistic statistic, Element at) {
    Matrix rows = queries.getPlainRows(statistics);
    return (rows.getRow(at.threadColumn) +
            (at.columnOffset * rows.columns + llvm::to_underlying(statistic)))
        .load();
  };
}

void KeyGradientSchedule::visitForValues(KeyGradientSteps &steps,
                                         QueryTile tile) {
  awaitProducts(0, steps.probabilities.get());
  steps.computeProbabilities(tile, getStatistics());
  outGradients.receive();
  issueMultiplyAdd(*steps.valueSum, PackedTile(*steps.probabilities, element),
                   outGradients.getPanel());
  // Only this product shows that the loads of the statistics have finished.
  queries.release();
  awaitProducts(0, steps.valueSum.get());
  outGradients.release();
}

void KeyGradientSchedule::visitForKeys(KeyGradientSteps &steps,
                                       const QueryRange &range,
                                       QueryTile tile) {
  outGradients.receive();
  issueTransposed(block, *steps.gradients, resident.getPanel(values),
                  outGradients.getPanel(), in.v.columns);
  awaitProducts(1, steps.probabilities.get());
  steps.computeProbabilities(tile, getStatistics());
  resident.completeFirst(*steps.probabilities);
  awaitProducts(0, steps.gradients.get());
  steps.computeScoreGradients(tile, getStatistics());

  PackedTile gradients(*steps.gradients, element);
  if (queryTerms)
    queryTerms->setLeft(gradients);
  SmallVector<Tile *> early;
  if (kernel.dvalue) {
    issueMultiplyAdd(*steps.valueSum, PackedTile(*steps.probabilities, element),
                     outGradients.getPanel());
    early.push_back(steps.valueSum.get());
  }
  if (queryTerms)
    early.push_back(&queryTerms->issue(resident.getPanel(keys)));
  issueMultiplyAdd(*steps.keySum, gradients, queries.getPanel());

  if (!early.empty())
    awaitProducts(1, early);
  outGradients.release();
  if (queryTerms)
    queryTerms->addTo(kernel.getQueryRows(*kernel.querySum, tile),
                      range.countQueriesFrom(tile));
  awaitProducts(0, steps.keySum.get());
  queries.release();
}

void KeyGradientSchedule::consume() {
  QueryRange range(block, kernel.geometry, kernel.launch.getRowBlock());
  KeyGradientSteps steps(kernel, range);
  Carried carried = block.getCarried();
  steps.addTo(carried);
  resident.receive();
  if (kernel.geometry.operands.keyLengths)
    resident.clearRowsFrom(range.countKeys());
  resident.clear(range.findPaddedKeys());
  range.forEach(carried, [&](QueryTile tile, QueryTile) {
    std::optional<RowChoice> padding = range.findPaddedQueries(tile);
    for (Channel *channel : {&queries, &outGradients})
      channel->clear(padding);
    queries.receive();
    issueTransposed(block, *steps.probabilities, resident.getPanel(keys),
                    queries.getPanel(), in.k.columns);
    if (kernel.dkey)
      visitForKeys(steps, range, tile);
    else
      visitForValues(steps, tile);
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
