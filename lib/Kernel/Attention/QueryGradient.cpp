//===- QueryGradient.cpp - dQ of a block of queries -----------------------===//

#include "QueryGradient.h"

#include "KeyWalk.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::attn;

QueryGradientKernel::QueryGradientKernel(Backward &backward, Value destination)
    : attention(backward.attention), sums(backward.sums),
      launch(backward.createLaunch(KernelKind::QueryGradient)),
      in(launch, backward),
      dquery(launch.passTensor(
          destination, ATTN_RT_WRITE | (sums.areTerms ? ATTN_RT_READ : 0))),
      geometry(launch, attention) {
  geometry.coverQueries(launch);
  launch.skipEmptyBlock();
}

QueryGradientSteps::QueryGradientSteps(QueryGradientKernel &kernel,
                                       const KeyRange &range)
    : kernel(kernel), workgroup(kernel.launch.getWorkgroup()), range(range) {
  scores = workgroup.createScores();
  gradients = workgroup.createScores();
  int64_t headSize = kernel.in.q.columns;
  sum = workgroup.createSum(headSize);
  QueryRows rows(kernel.launch, kernel.geometry.getPackedHeads());
  if (kernel.sums.areTerms)
    kernel.sums.format.load(*sum, rows.of(kernel.dquery), /*firstColumn=*/0,
                            headSize, rows.block.count);
  else
    sum->fill(0);
  statistics = kernel.in.statistics.load(workgroup, kernel.attention, rows);
}

void QueryGradientSteps::computeScoreGradients(const TilePairs &pairs) {
  ScoreGradients steps{workgroup,
                       pairs,
                       range.getAllowed(),
                       *scores,
                       gradients.get(),
                       /*keepsProbabilities=*/false};
  steps.computeBoth(
      [&](Statistic statistic, Element at) {
        return statistics[llvm::to_underlying(statistic)][at.slot];
      },
      /*wantsSlope=*/true);
}

void QueryGradientSteps::store() {
  QueryRows rows(kernel.launch, kernel.geometry.getPackedHeads());
  if (kernel.sums.areTerms)
    return kernel.sums.format.store(*sum, rows.of(kernel.dquery),
                                    kernel.in.q.columns, rows.block.count);
  multiplyBy(*sum, kernel.geometry.operands.scale);
  sum->store(rows.of(kernel.dquery), rows.block.count);
}

void Schedules::emitQueryGradient(QueryGradientKernel &kernel) const {
  Workgroup &workgroup = kernel.launch.getWorkgroup();
  const BackwardInputs &in = kernel.in;
  std::unique_ptr<Panel> queries = workgroup.createRowPanel(in.q.columns);
  std::unique_ptr<Panel> outGradients =
      workgroup.createRowPanel(in.dout.columns);
  std::unique_ptr<Panel> keys =
      workgroup.createColumnPanel(in.k.columns, PanelUse::Both);
  std::unique_ptr<Panel> values =
      workgroup.createColumnPanel(in.v.columns, PanelUse::Transposed);

  KeyRange range(kernel.launch, kernel.geometry);
  const QueryRows &rows = range.getRows();
  QueryGradientSteps steps(kernel, range);
  auto fetchQueries = [&] {
    std::optional<RowChoice> padding = range.findPaddedQueries();
    queries->fetch(rows.of(in.q), rows.block.count, padding);
    outGradients->fetch(rows.of(in.dout), rows.block.count, padding);
  };
  auto useValues = [&](KeyTile) {
    workgroup.multiplyTransposed(*steps.gradients, *outGradients, *values);
  };
  auto useKeys = [&](KeyTile tile) {
    workgroup.multiplyTransposed(*steps.scores, *queries, *keys);
    steps.computeScoreGradients(range.getPairs(tile));
    workgroup.multiplyAdd(*steps.sum, *steps.gradients, *keys);
  };
  Carried carried;
  steps.sum->addTo(carried);
  walkKeys(workgroup, range, fetchQueries, {*values, in.v, useValues},
           KeyPhase{*keys, in.k, useKeys}, carried);
  steps.store();
}

void attn::emitQueryGradient(Backward &backward, Value dquery) {
  backward.forEachWave(KernelKind::QueryGradient, [&] {
    QueryGradientKernel kernel(backward, dquery);
    Schedules::of(kernel.launch.getWorkgroup()).emitQueryGradient(kernel);
    kernel.launch.finish("attention_backward_queries");
  });
}
