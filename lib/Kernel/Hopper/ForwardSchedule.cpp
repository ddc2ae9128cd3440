//===- ForwardSchedule.cpp - The forward pass on Hopper -------------------===//
//
// A consumer issues Q K^T of one tile together with P V of the one before, and
// computes the softmax of the former while the latter runs. Consumers also take
// turns to issue, so one's softmax overlaps with both products of another.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "BiasTiles.h"
#include "Kernel/Attention/Forward.h"
#include "Wgmma.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;

namespace mlir::attn::hopper {
namespace {
class ForwardSchedule {
public:
  explicit ForwardSchedule(ForwardKernel &kernel);

  void produce();
  void consume();

private:
  void issueScores(ForwardSteps &steps);
  void issueOutput(ForwardSteps &steps);
  /// Waits for the scores, which `pending` later products follow.
  PartialSoftmax::Correction computeWeights(ForwardSteps &steps, Expr step,
                                            int64_t pending);

  void fetchPackedQueries(const QueryRows &rows);
  void visit(ForwardSteps &steps, Expr begin, Expr end);
  void skip(Expr begin, Expr end, Expr turnless);

  ForwardKernel &kernel;
  WarpSpecializedBlock &block;
  Channel keys, values;
  BiasTiles bias;
  /// Packed rows are no box for TMA, so the consumers fetch them.
  std::optional<Channel> queries;
  std::unique_ptr<Panel> packedQueries;
  PackedTile weights;
};
} // namespace

ForwardSchedule::ForwardSchedule(ForwardKernel &kernel)
    : kernel(kernel), block(WarpSpecializedBlock::of(kernel.launch)),
      keys(block, block.getTiling().columns, block.getTiling().stages,
           kernel.launch.getShape().pageRows),
      values(block, block.getTiling().columns, block.getTiling().stages,
             kernel.launch.getShape().pageRows),
      bias(block, kernel.geometry.operands, /*rowsAreKeys=*/false) {
  keys.addPanel(kernel.k);
  values.addPanel(kernel.v);
  if (kernel.packedHeads)
    packedQueries = block.createRowPanel(kernel.q.columns);
  else
    queries.emplace(block, block.getTiling().rows, /*maxStages=*/2)
        .addPanel(kernel.q);
  // With wider heads, a consumer's own products hide its softmax.
  if (kernel.q.columns + kernel.v.columns <= 256)
    block.enableTurns();
}

void ForwardSchedule::produce() {
  KeyRange range = kernel.getRange(KeyRange::Order::Downward);
  const RowBlock &rows = range.getRows().block;
  auto send = [&](Channel &channel, Expr step) {
    channel.send(range.mapKeys(), range.getKeyHead(), range.getFirstKey(step));
  };
  auto sendBias = [&](Expr step) {
    bias.send(rows.batch, rows.head, rows.first.to(step.getType()),
              range.getFirstKey(step));
  };
  when(range.hasSteps(), block.getCarried(), [&] {
    // The last block's keys are done with sooner than its queries.
    send(keys, range.getBegin());
    if (queries)
      queries->send(rows.getMap(), rows.head, rows.first);
    sendBias(range.getBegin());
    // Consumers that clear the first tile of V wait for it before all else.
    int64_t lag = kernel.attention.hasSpareKeys() ? 0 : 1;
    if (lag == 0)
      send(values, range.getBegin());
    loop(range.getBegin() + 1, range.getEnd(), block.getCarried(),
         [&](Expr step) {
           send(keys, step);
           send(values, step - lag);
           sendBias(step);
         });
    if (lag == 1)
      send(values, range.getEnd() - 1);
  });
}

void ForwardSchedule::fetchPackedQueries(const QueryRows &rows) {
  block.synchronizeConsumers();
  packedQueries->fetch(rows.of(kernel.q), rows.block.count,
                       /*cleared=*/std::nullopt);
  NVVM::CpAsyncWaitGroupOp::create(block.getBuilder(), /*n=*/0);
  publishSharedStores(block.getBuilder());
  block.synchronizeConsumers();
}

void ForwardSchedule::issueScores(ForwardSteps &steps) {
  issueTransposed(block, *steps.scores,
                  queries ? queries->getPanel()
                          : static_cast<nvidia::SharedPanel &>(*packedQueries),
                  keys.getPanel(), kernel.q.columns);
}

void ForwardSchedule::issueOutput(ForwardSteps &steps) {
  values.receive();
  issueMultiplyAdd(steps.softmax.getAccumulator(), weights, values.getPanel());
}

PartialSoftmax::Correction ForwardSchedule::computeWeights(ForwardSteps &steps,
                                                           Expr step,
                                                           int64_t pending) {
  // A list and a mask are read while the product runs.
  TilePairs pairs =
      steps.range.getPairs(steps.range.getTile(step), bias.receive());
  awaitProducts(pending, steps.scores.get());
  keys.release();
  steps.score(pairs);
  bias.release();
  PartialSoftmax::Correction correction = steps.softmax.follow(*steps.scores);
  steps.weigh(pairs);
  return correction;
}

void ForwardSchedule::visit(ForwardSteps &steps, Expr begin, Expr end) {
  const KeyRange &range = steps.range;
  Type element = kernel.v.start.element;
  keys.receive();
  issueScores(steps);
  // The accumulator is still zero, and needs no correction.
  computeWeights(steps, begin, /*pending=*/0);
  weights = PackedTile(*steps.scores, element);
  // The mask takes care of padding in K, but not in V.
  auto clearPadding = [&](Expr step) {
    if (range.hasPaddedKeys())
      values.clear(range.findPaddedKeys(range.getTile(step)));
  };
  clearPadding(begin);

  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  carried.push_back(&weights.words);
  loop(begin + 1, end, carried, [&](Expr step) {
    keys.receive();
    block.awaitTurn();
    issueScores(steps);
    issueOutput(steps);
    block.passTurn();
    PartialSoftmax::Correction correction =
        computeWeights(steps, step, /*pending=*/1);
    values.completeFirst(*steps.scores);
    // The scores too, because they are packed into the registers that this
    // frees.
    awaitProducts(0, {&steps.softmax.getAccumulator(), steps.scores.get()});
    values.release();
    weights = PackedTile(*steps.scores, element);
    steps.softmax.rescale(correction);
    clearPadding(step);
  });

  if (queries)
    queries->release();
  issueOutput(steps);
  awaitProducts(0, &steps.softmax.getAccumulator());
  values.release();
}

/// Of a block's steps, all but one have a turn.
void ForwardSchedule::skip(Expr begin, Expr end, Expr turnless) {
  loop(begin, end, block.getCarried(), [&](Expr step) {
    keys.skip();
    bias.skip();
    when(equal(step, turnless) ^ 1, [&] {
      block.awaitTurn();
      block.passTurn();
    });
    values.skip();
  });
}

void ForwardSchedule::consume() {
  KeyRange range = kernel.getRange(KeyRange::Order::Downward);
  ForwardSteps steps(kernel, range);
  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  when(range.hasSteps(), carried, [&] {
    if (queries)
      queries->receive();
    else
      fetchPackedQueries(range.getRows());
    // It takes all consumers to clear rows.
    if (kernel.attention.hasSpareKeys())
      values.clearRowsFrom(
          range.countKeysFrom(range.getFirstKey(range.getBegin())));
    if (range.hasPaddedKeys())
      return visit(steps, range.getBegin(), range.getEnd());

    // A consumer leaves out the tiles that only concern the others' rows.
    auto [begin, end] =
        range.getStepsOf(block.getWarpgroup() * kWarpgroupRows, kWarpgroupRows);
    skip(range.getBegin(), begin, /*turnless=*/range.getEnd() - 1);
    branch(
        begin < end, carried, [&] { visit(steps, begin, end); },
        [&] {
          if (queries)
            queries->release();
        });
    skip(end, range.getEnd(), /*turnless=*/range.getEnd());
  });
  kernel.store(steps);
}

} // namespace mlir::attn::hopper

std::optional<Expr>
hopper::SpecializedSchedules::emitForward(ForwardKernel &kernel) const {
  ForwardSchedule schedule(kernel);
  WarpSpecializedBlock::of(kernel.launch)
      .run(
          kernel.launch, [&] { schedule.produce(); },
          [&] { schedule.consume(); });
  return std::nullopt;
}
