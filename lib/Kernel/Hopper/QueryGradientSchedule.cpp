//===- QueryGradientSchedule.cpp - dQ alone on Hopper ---------------------===//

#include "Schedules.h"

#include "BiasTiles.h"
#include "Kernel/Attention/QueryGradient.h"
#include "Wgmma.h"

using namespace mlir;
using namespace mlir::attn;

void hopper::SpecializedSchedules::emitQueryGradient(
    QueryGradientKernel &kernel) const {
  WarpSpecializedBlock &block = WarpSpecializedBlock::of(kernel.launch);
  const Tiling &tiling = block.getTiling();
  const BackwardInputs &in = kernel.in;
  Channel rowOperands(block, tiling.rows, /*maxStages=*/1);
  unsigned queries = rowOperands.addPanel(in.q);
  unsigned outGradients = rowOperands.addPanel(in.dout);
  Channel keys(block, tiling.columns, tiling.stages);
  keys.addPanel(in.k);
  Channel values(block, tiling.columns, tiling.stages);
  values.addPanel(in.v);
  BiasTiles bias(block, kernel.geometry.operands, /*rowsAreKeys=*/false);
  // Taking turns, one consumer computes dS during the other's products.
  block.enableTurns();

  auto produce = [&] {
    RowBlock rows = kernel.launch.getRowBlock();
    KeyRange range(kernel.launch, kernel.geometry);
    rowOperands.send(rows.getMap(), rows.head, rows.first);
    loop(range.getBegin(), range.getEnd(), block.getCarried(), [&](Expr step) {
      for (Channel *channel : {&values, &keys})
        channel->send(range.mapKeys(), range.getKeyHead(),
                      range.getFirstKey(step));
      bias.send(rows.batch, rows.head, rows.first.to(step.getType()),
                range.getFirstKey(step));
    });
  };
  auto consume = [&] {
    KeyRange range(kernel.launch, kernel.geometry);
    QueryGradientSteps steps(kernel, range);
    Carried carried = block.getCarried();
    steps.sum->addTo(carried);
    rowOperands.receive();
    if (kernel.attention.hasSpareKeys())
      when(range.hasSteps(), [&] {
        for (Channel *channel : {&values, &keys})
          channel->clearRowsFrom(
              range.countKeysFrom(range.getFirstKey(range.getBegin())));
      });
    rowOperands.clear(range.findPaddedQueries());
    loop(range.getBegin(), range.getEnd(), carried, [&](Expr step) {
      if (kernel.geometry.operands.keySegments) {
        std::optional<RowChoice> padding =
            range.findPaddedKeys(range.getTile(step));
        for (Channel *channel : {&values, &keys})
          channel->clear(padding);
      }
      values.receive();
      keys.receive();
      block.awaitTurn();
      issueTransposed(block, *steps.gradients,
                      rowOperands.getPanel(outGradients), values.getPanel(),
                      in.v.columns);
      issueTransposed(block, *steps.scores, rowOperands.getPanel(queries),
                      keys.getPanel(), in.k.columns);
      block.passTurn();
      TilePairs pairs = range.getPairs(range.getTile(step), bias.receive());
      awaitProducts(0, {steps.gradients.get(), steps.scores.get()});
      values.release();
      steps.computeScoreGradients(pairs);
      bias.release();
      issueMultiplyAdd(*steps.sum,
                       PackedTile(*steps.gradients, in.k.start.element),
                       keys.getPanel());
      awaitProducts(0, steps.sum.get());
      keys.release();
    });
    rowOperands.release();
    steps.store();
  };
  block.run(kernel.launch, produce, consume);
}
