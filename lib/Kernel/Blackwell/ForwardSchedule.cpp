//===- ForwardSchedule.cpp - The forward pass on Blackwell ----------------===//
//
// A block has two tiles of 128 queries, and a warpgroup computes the weights of
// each. The helper issues P V and the next Q K^T of one tile while the other's
// weights are computed. The helper group rescales an output, in the few steps
// in which its reference has changed.
//
//===----------------------------------------------------------------------===//

#include "Kernel/Hopper/ForwardOperands.h"
#include "Products.h"
#include "Signal.h"

using namespace mlir;
using namespace mlir::attn;
using hopper::Channel;
using hopper::kWarpgroupWarps;

namespace mlir::attn::blackwell {

constexpr int64_t kTiles = 2;

namespace {
class ForwardSchedule : public hopper::ForwardOperands {
public:
  explicit ForwardSchedule(ForwardKernel &kernel);

  void computeWeights();
  void multiply();
  void correct();

private:
  /// The steps that concern a tile of queries.
  struct Steps {
    Expr contain(Expr step) const { return (begin <= step) & (step < end); }
    Expr begin, end;
  };

  KeyRange getRange() { return kernel.getRange(KeyRange::Order::Downward); }
  static Steps getSteps(const KeyRange &range, Expr tile) {
    auto [begin, end] = range.getStepsOf(tile * kLanes, kLanes);
    return {begin, end};
  }
  std::array<Steps, kTiles> getAllSteps(const KeyRange &range) {
    return {getSteps(range, block.getInteger(0)),
            getSteps(range, block.getInteger(1))};
  }
  Expr hasProducts(const KeyRange &range) {
    auto [first, second] = getAllSteps(range);
    return (first.begin < first.end) | (second.begin < second.end);
  }

  /// A tile's weights take the place of its first scores.
  Expr getScores(Expr tile) {
    return tensors.getAddress(tile * kLanes + scores);
  }
  Expr getOutputColumn(Expr tile) const { return tile * width + outputs; }

  void issueScores(Expr tile);
  void issueOutput(Expr tile, Expr isLast);

  TensorBlock &tensors;
  /// Columns of tensor memory.
  int64_t width, scores, outputs;
  /// For each row, what its output is to be multiplied by.
  Pointer factors;
  Signal hasQueries, hasScores, hasFactors, hasWeights, hasOutput;
};
} // namespace

ForwardSchedule::ForwardSchedule(ForwardKernel &kernel)
    : ForwardOperands(kernel, Channel::Reader::Helper, Channel::Reader::Helper,
                      kColumnStep),
      tensors(TensorBlock::of(kernel.launch)),
      width(padColumns(kernel.v.columns)),
      scores(tensors.reserve(kTiles * kLanes)),
      outputs(tensors.reserve(kTiles * width)),
      factors(
          block.allocateShared(kTiles * kLanes * sizeof(float), sizeof(float))
              .as(block.getScoreType())),
      hasQueries(tensors, kTiles * kWarpgroupWarps),
      hasScores(tensors, 1, kTiles),
      hasFactors(tensors, kWarpgroupWarps, kTiles),
      // The output must have been corrected too.
      hasWeights(tensors, 2 * kWarpgroupWarps, kTiles),
      hasOutput(tensors, 1, kTiles) {
  tensors.addHelperGroup(/*registers=*/56);
}

void ForwardSchedule::computeWeights() {
  KeyRange range = getRange();
  Expr tile = block.getWarpgroup();
  tensors.placeSums(getOutputColumn(tile));
  ForwardSteps steps(kernel, range, hasEightBits);
  if (!queries)
    when(hasProducts(range), [&] {
      fetchQueries(range.getRows());
      hasQueries.give();
    });
  Carried carried = block.getCarried();
  steps.softmax.addTo(carried);
  Steps own = getSteps(range, tile);
  loop(own.begin, own.end, carried, [&](Expr step) {
    TilePairs pairs = range.getPairs(range.getTile(step));
    hasScores.await(tile);
    readTile(*steps.scores, getScores(tile));
    steps.score(pairs);
    PartialSoftmax::Correction correction = steps.softmax.follow(*steps.scores);
    // The lanes that share a row store the same.
    Expr row =
        tensors.getLayout().getOrigin(nvidia::Threads::Lifetime::Lasting).row;
    for (auto [slot, factor] : llvm::enumerate(correction.factors))
      (factors + row + slot * nvidia::kSquare).store(factor);
    hasFactors.give(tile);
    steps.weigh(pairs);
    writeOperand(*steps.scores, kernel.v.start.element, getScores(tile));
    hasWeights.give(tile);
  });
  when(own.begin < own.end, block.getCarried(), [&] { hasOutput.await(tile); });
  kernel.store(steps);
}

void ForwardSchedule::issueScores(Expr tile) {
  int64_t depth = kernel.q.columns;
  issueProduct({getScores(tile), block.getTiling().columns},
               SharedOperand::alongRows(getQueries(), depth, tile * kLanes),
               SharedOperand::alongRows(keys.getPanel(), depth));
  hasScores.giveAfterProducts(tile);
}

void ForwardSchedule::issueOutput(Expr tile, Expr isLast) {
  hasWeights.await(tile);
  issueProduct(
      {tensors.getAddress(getOutputColumn(tile)), width, /*accumulates=*/true},
      TensorOperand{getScores(tile)},
      SharedOperand::downRows(values.getPanel()));
  when(isLast, [&] { hasOutput.giveAfterProducts(tile); });
}

void ForwardSchedule::multiply() {
  KeyRange range = getRange();
  std::array<Steps, kTiles> own = getAllSteps(range);
  Expr begin = range.getBegin(), end = range.getEnd();
  Carried carried = block.getCarried();
  if (!queries)
    when(hasProducts(range), carried, [&] { hasQueries.await(); });
  when(range.hasSteps(), carried, [&] {
    if (queries)
      queries->receive();
    clearSpareValues(range);
    // A turn has the scores of its step, and the output of the one before.
    loop(begin, end + 1, carried, [&](Expr step) {
      when(begin < step, [&] {
        clearPaddedValues(range, step - 1);
        values.receive();
      });
      for (int64_t number : llvm::seq(kTiles)) {
        Expr tile = block.getInteger(number);
        when(own[number].contain(step - 1), carried,
             [&] { issueOutput(tile, equal(step, own[number].end)); });
        if (number == 0)
          when(step < end, [&] { keys.receive(); });
        else
          when(begin < step, carried, [&] { releaseAfterProducts(values); });
        when(own[number].contain(step), [&] { issueScores(tile); });
      }
      when(step < end, carried, [&] { releaseAfterProducts(keys); });
      if (queries)
        when(equal(step, end - 1), carried,
             [&] { releaseAfterProducts(*queries); });
    });
  });
}

/// The product of the step before has finished, since the scores came after it.
void ForwardSchedule::correct() {
  constexpr int64_t kPiece = 16;
  KeyRange range = getRange();
  std::array<Steps, kTiles> own = getAllSteps(range);
  Expr row = block.getThreadIndex() % kLanes;
  auto rescale = [&](Expr tile, Expr factor) {
    loop(tile.like(0), tile.like(width / kPiece), [&](Expr piece) {
      Expr address = tensors.getAddress(getOutputColumn(tile) + piece * kPiece);
      writeLane(address,
                llvm::map_to_vector(readLane(address, kPiece), [&](Expr value) {
                  return value * factor;
                }));
    });
  };
  loop(range.getBegin(), range.getEnd(), block.getCarried(), [&](Expr step) {
    for (int64_t number : llvm::seq(kTiles))
      when(own[number].contain(step), block.getCarried(), [&] {
        Expr tile = block.getInteger(number);
        hasFactors.await(tile);
        Expr factor = (factors + row + number * kLanes).load();
        // At first the output is zero.
        when(block.inAnyRow(
                 {(equal(factor, 1) ^ 1) & (own[number].begin < step)}),
             [&] { rescale(tile, factor); });
        hasWeights.give(tile);
      });
  });
}

std::optional<Expr> TensorSchedules::emitForward(ForwardKernel &kernel) const {
  ForwardSchedule schedule(kernel);
  schedule.block.run(
      kernel.launch, [&] { schedule.produce(); },
      [&] { schedule.computeWeights(); }, [&] { schedule.multiply(); },
      [&] { schedule.correct(); });
  return std::nullopt;
}

} // namespace mlir::attn::blackwell
