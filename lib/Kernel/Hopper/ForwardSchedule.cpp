//===- ForwardSchedule.cpp - The forward pass on Hopper -------------------===//
//
// A consumer issues Q K^T of one tile together with P V of the one before, and
// computes the softmax of the former while the latter runs. Consumers also take
// turns to issue, so one's softmax overlaps with both products of another.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "ForwardOperands.h"
#include "Transposition.h"
#include "Wgmma.h"

using namespace mlir;
using namespace mlir::attn;

namespace mlir::attn::hopper {
namespace {
class ForwardSchedule : public ForwardOperands {
public:
  explicit ForwardSchedule(ForwardKernel &kernel);

  void consume();
  /// The helper's role, with eight bits.
  void transpose();

private:
  /// Where the consumers find V.
  Channel &getValues() { return transposed ? *transposed : values; }
  void issueScores(ForwardSteps &steps);
  void issueOutput(ForwardSteps &steps);
  /// Also waits for the scores, if they are given.
  void awaitOutput(ForwardSteps &steps, Tile *scores);
  /// Waits for the scores, which `pending` later products follow.
  PartialSoftmax::Correction computeWeights(ForwardSteps &steps, Expr step,
                                            int64_t pending);

  void visit(ForwardSteps &steps, Expr begin, Expr end);
  void skip(Expr begin, Expr end, Expr turnless);

  PackedTile weights;
  /// Only with eight bits. The tensor cores then keep so few bits of a sum that
  /// each tile's product is added outside them.
  std::optional<Channel> transposed;
  std::unique_ptr<Tile> product;
};
} // namespace

ForwardSchedule::ForwardSchedule(ForwardKernel &kernel)
    : ForwardOperands(kernel, Channel::Reader::Consumers,
                      kernel.launch.getShape().widensKeys
                          ? Channel::Reader::Helper
                          : Channel::Reader::Consumers) {
  if (hasEightBits)
    transposed
        .emplace(block,
                 nvidia::SharedPanel::padColumns(kernel.q.start.element,
                                                 kernel.v.columns),
                 /*maxStages=*/2)
        .addRoom(kernel.v.start.element, block.getTiling().columns);
  // With wider heads, a consumer's own products hide its softmax.
  if (kernel.q.columns + kernel.v.columns <= 256)
    block.enableTurns();
}

void ForwardSchedule::transpose() {
  KeyRange range = kernel.getRange(KeyRange::Order::Downward);
  when(range.hasSteps(), [&] { clearSpareValues(range); });
  loop(range.getBegin(), range.getEnd(), block.getCarried(), [&](Expr step) {
    clearPaddedValues(range, step);
    values.receive();
    transposed->fill([&](const nvidia::SharedPanel &panel) {
      transposeValues(values.getPanel(), panel);
    });
    values.release();
  });
}

void ForwardSchedule::issueScores(ForwardSteps &steps) {
  issueTransposed(block, *steps.scores, getQueries(), keys.getPanel(),
                  kernel.q.columns);
}

void ForwardSchedule::issueOutput(ForwardSteps &steps) {
  getValues().receive();
  if (!transposed)
    return issueMultiplyAdd(steps.softmax.getAccumulator(), weights,
                            values.getPanel());
  product = block.createTile(kernel.v.columns);
  issueTransposed(*product, weights, transposed->getPanel());
}

void ForwardSchedule::awaitOutput(ForwardSteps &steps, Tile *scores) {
  Tile &sum = steps.softmax.getAccumulator();
  SmallVector<Tile *> finished{product ? product.get() : &sum};
  if (scores)
    finished.push_back(scores);
  awaitProducts(0, finished);
  getValues().release();
  if (product)
    sum.update([&](Expr old, Element at) { return old + product->get(at); });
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
  auto clearPadding = [&](Expr step) {
    if (!transposed)
      clearPaddedValues(range, step);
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
    getValues().completeFirst(*steps.scores);
    // The scores too, because they are packed into the registers that this
    // frees.
    awaitOutput(steps, steps.scores.get());
    weights = PackedTile(*steps.scores, element);
    steps.softmax.rescale(correction);
    clearPadding(step);
  });

  if (queries)
    queries->release();
  issueOutput(steps);
  awaitOutput(steps, /*scores=*/nullptr);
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
    getValues().skip();
  });
}

void ForwardSchedule::consume() {
  KeyRange range = kernel.getRange(KeyRange::Order::Downward);
  ForwardSteps steps(kernel, range, hasEightBits);
  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  when(range.hasSteps(), carried, [&] {
    if (queries)
      queries->receive();
    else
      fetchQueries(range.getRows());
    // It takes all consumers to clear rows.
    if (!transposed)
      clearSpareValues(range);
    if (!transposed && range.hasPaddedKeys())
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
  auto transpose = [&] { schedule.transpose(); };
  schedule.block.run(
      kernel.launch, [&] { schedule.produce(); }, [&] { schedule.consume(); },
      schedule.hasEightBits ? function_ref<void()>(transpose) : nullptr);
  return std::nullopt;
}
