//===- QueryGradientSchedule.cpp - dQ alone on Blackwell ------------------===//
//
// The helper issues S and dP of the next step as soon as the consumers have
// read those of this one.
//
//===----------------------------------------------------------------------===//

#include "Kernel/Attention/QueryGradient.h"
#include "Products.h"
#include "Signal.h"

using namespace mlir;
using namespace mlir::attn;
using hopper::Channel;

void blackwell::TensorSchedules::emitQueryGradient(
    QueryGradientKernel &kernel) const {
  TensorBlock &block = TensorBlock::of(kernel.launch);
  const BackwardInputs &in = kernel.in;
  int64_t width = block.getTiling().columns,
          keyColumns = padColumns(in.k.columns),
          valueColumns = padColumns(in.v.columns);
  Channel keys(block, width, /*maxStages=*/3, 0, Channel::Reader::Helper),
      values(block, width, /*maxStages=*/2, 0, Channel::Reader::Helper),
      rowOperands(block, kLanes, /*maxStages=*/1, 0, Channel::Reader::Helper);
  keys.addPanel(in.k, keyColumns);
  values.addPanel(in.v, valueColumns);
  unsigned queries = rowOperands.addPanel(in.q, keyColumns),
           outGradients = rowOperands.addPanel(in.dout, valueColumns);
  int64_t scores = block.reserve(width), gradients = block.reserve(width),
          operands = block.reserve(width), sum = block.reserve(keyColumns);
  // One step's dS is written while a product may read that of the one before.
  auto getOperand = [&](Expr step) {
    return block.getOperand(step % 2 * (width / 2) + operands);
  };
  int64_t warps = block.getTiling().warps;
  Signal hasScores(block, 1), hasReadScores(block, warps),
      hasOperand(block, warps, /*tiles=*/2), hasSum(block, 1);

  auto produce = [&] {
    RowBlock rows = kernel.launch.getRowBlock();
    KeyRange range(kernel.launch, kernel.geometry);
    rowOperands.send(rows.getMap(), rows.head, rows.first);
    loop(range.getBegin(), range.getEnd(), block.getCarried(), [&](Expr step) {
      for (Channel *channel : {&values, &keys})
        channel->send(range.mapKeys(), range.getKeyHead(),
                      range.getFirstKey(step));
    });
  };
  auto computeGradients = [&] {
    KeyRange range(kernel.launch, kernel.geometry);
    block.placeSums(block.getInteger(sum));
    QueryGradientSteps steps(kernel, range);
    loop(range.getBegin(), range.getEnd(), block.getCarried(), [&](Expr step) {
      TilePairs pairs = range.getPairs(range.getTile(step));
      hasScores.await();
      readTile(*steps.scores, block.getAddress(scores));
      readTile(*steps.gradients, block.getAddress(gradients));
      hasReadScores.give();
      steps.computeScoreGradients(pairs);
      writeOperand(*steps.gradients, in.k.start.element,
                   getOperand(step).address);
      hasOperand.give(step % 2);
    });
    when(range.hasSteps(), block.getCarried(), [&] { hasSum.await(); });
    steps.store();
  };
  auto multiply = [&] {
    KeyRange range(kernel.launch, kernel.geometry);
    Carried carried = block.getCarried();
    auto issueScores = [&](int64_t result, unsigned left, Channel &right,
                           int64_t depth, Expr step) {
      if (kernel.attention.hasSpareKeys())
        when(equal(step, range.getBegin()), [&] {
          right.clearRowsFrom(range.countKeysFrom(range.getFirstKey(step)));
        });
      if (kernel.geometry.operands.keySegments)
        right.clear(range.findPaddedKeys(range.getTile(step)));
      right.receive();
      issueProduct({block.getAddress(result), width},
                   SharedOperand::alongRows(rowOperands.getPanel(left), depth),
                   SharedOperand::alongRows(right.getPanel(), depth));
    };
    auto issueSum = [&](Expr step) {
      hasOperand.await(step % 2);
      atStageBefore(keys, [&] {
        issueProduct({block.getAddress(sum), keyColumns, /*accumulates=*/true},
                     getOperand(step),
                     SharedOperand::downRows(keys.getPanel()));
        releaseAfterProducts(keys);
      });
    };
    rowOperands.receive();
    rowOperands.clear(range.findPaddedQueries());
    loop(range.getBegin(), range.getEnd(), carried, [&](Expr step) {
      issueScores(gradients, outGradients, values, in.v.columns, step);
      releaseAfterProducts(values);
      issueScores(scores, queries, keys, in.k.columns, step);
      hasScores.giveAfterProducts();
      when(range.getBegin() < step, carried, [&] { issueSum(step - 1); });
      keys.getQueue().advance();
      hasReadScores.await();
    });
    releaseAfterProducts(rowOperands);
    when(range.hasSteps(), carried, [&] {
      issueSum(range.getEnd() - 1);
      hasSum.giveAfterProducts();
    });
  };
  block.run(kernel.launch, produce, computeGradients, multiply);
}
