//===- ForwardSchedule.cpp - The forward pass on Hopper -------------------===//
//
// A consumer issues Q K^T of one tile together with P V of the one before, and
// computes the softmax of the former while the latter runs. Consumers also take
// turns to issue, so one's softmax overlaps with both products of another.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "Channel.h"
#include "Kernel/Attention/Forward.h"
#include "Wgmma.h"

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

  void visitAll(ForwardSteps &steps);

  ForwardKernel &kernel;
  WarpSpecializedBlock &block;
  Channel queries, keys, values;
  PackedTile weights;
};
} // namespace

ForwardSchedule::ForwardSchedule(ForwardKernel &kernel)
    : kernel(kernel), block(WarpSpecializedBlock::of(kernel.launch)),
      queries(block, block.getTiling().rows, /*stages=*/1),
      keys(block, block.getTiling().columns, block.getTiling().stages),
      values(block, block.getTiling().columns, block.getTiling().stages) {
  queries.addPanel(kernel.in.q);
  keys.addPanel(kernel.in.k);
  values.addPanel(kernel.in.v);
  // With wider heads, a consumer's own products hide its softmax.
  if (kernel.in.q.columns + kernel.in.v.columns <= 256)
    block.enableTurns();
}

void ForwardSchedule::produce() {
  RowBlock rows = kernel.launch.getRowBlock();
  KeyRange range(kernel.launch, kernel.geometry);
  auto send = [&](Channel &channel, Expr step) {
    channel.send(rows.batch, range.getRows().keyHead, range.getFirstKey(step));
  };
  when(range.hasSteps(), block.getCarried(), [&] {
    // The last block's keys are done with sooner than its queries.
    send(keys, range.getBegin());
    queries.send(rows.batch, rows.head, rows.first);
    loop(range.getBegin() + 1, range.getEnd(), block.getCarried(),
         [&](Expr step) {
           send(keys, step);
           send(values, step - 1);
         });
    send(values, range.getEnd() - 1);
  });
}

void ForwardSchedule::issueScores(ForwardSteps &steps) {
  issueTransposed(block, *steps.scores, queries.getPanel(), keys.getPanel(),
                  kernel.in.q.columns);
}

void ForwardSchedule::issueOutput(ForwardSteps &steps) {
  values.receive();
  issueMultiplyAdd(steps.softmax.getAccumulator(), weights, values.getPanel());
}

PartialSoftmax::Correction ForwardSchedule::computeWeights(ForwardSteps &steps,
                                                           Expr step,
                                                           int64_t pending) {
  // A list is read while the product runs.
  KeyTile tile = steps.range.getTile(step);
  awaitProducts(pending, steps.scores.get());
  keys.release();
  steps.score(tile);
  PartialSoftmax::Correction correction = steps.softmax.follow(*steps.scores);
  steps.weigh(tile);
  return correction;
}

void ForwardSchedule::visitAll(ForwardSteps &steps) {
  const KeyRange &range = steps.range;
  Type element = kernel.in.v.start.element;
  queries.receive();
  keys.receive();
  issueScores(steps);
  // The accumulator is still zero, and needs no correction.
  computeWeights(steps, range.getBegin(), /*pending=*/0);
  weights = PackedTile(*steps.scores, element);
  // The mask takes care of padding and of what lies past the key length in K,
  // but not in V.
  auto clearPadding = [&](Expr step) {
    if (kernel.geometry.operands.keySegments)
      values.clear(range.findPaddedKeys(range.getTile(step)));
  };
  clearPadding(range.getBegin());
  if (kernel.geometry.operands.keyLengths)
    values.clearRowsFrom(
        range.countKeysFrom(range.getFirstKey(range.getBegin())));

  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  carried.push_back(&weights.words);
  loop(range.getBegin() + 1, range.getEnd(), carried, [&](Expr step) {
    keys.receive();
    block.awaitTurn();
    issueScores(steps);
    issueOutput(steps);
    block.passTurn();
    PartialSoftmax::Correction correction =
        computeWeights(steps, step, /*pending=*/1);
    queries.completeFirst(*steps.scores);
    // The scores too, because they are packed into the registers that this
    // frees.
    awaitProducts(0, {&steps.softmax.getAccumulator(), steps.scores.get()});
    values.release();
    weights = PackedTile(*steps.scores, element);
    steps.softmax.rescale(correction);
    clearPadding(step);
  });

  queries.release();
  issueOutput(steps);
  awaitProducts(0, &steps.softmax.getAccumulator());
  values.release();
}

void ForwardSchedule::consume() {
  KeyRange range(kernel.launch, kernel.geometry);
  ForwardSteps steps(block, kernel.attention, range);
  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  when(range.hasSteps(), carried, [&] { visitAll(steps); });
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
