//===- KeyGradients.cpp - dK and dV of a block of keys --------------------===//

#include "KeyGradients.h"

#include "Schedules.h"

using namespace mlir;
using namespace mlir::attn;

KeyGradientKernel::KeyGradientKernel(Backward &backward, Value dkeyBuffer,
                                     Value dvalueBuffer, Value querySumBuffer)
    : attention(backward.attention),
      launch(backward.createLaunch(KernelKind::KeyGradients)),
      in(launch, backward),
      dkey(launch.passOptional(dkeyBuffer, ATTN_RT_WRITE)),
      dvalue(launch.passOptional(dvalueBuffer, ATTN_RT_WRITE)),
      querySum(
          launch.passOptional(querySumBuffer, ATTN_RT_READ | ATTN_RT_WRITE)),
      geometry(launch, attention),
      takesTurns(querySum && backward.sumFormat.isOrdered) {
  attention.coverKeys(launch);
  // A thread cannot overtake another in the same head, so a slow one would hold
  // up the rest.
  constexpr int64_t kInterleavedHeads = 4;
  if (takesTurns)
    launch.interleaveHeads(Expr::constant(
        backward.host, backward.host.getIndexType(), kInterleavedHeads));
}

Matrix KeyGradientKernel::getQueryRows(const DeviceTensor &tensor,
                                       QueryTile tile) {
  Expr batch = launch.getRowBlock().batch;
  return tensor.getMatrix(batch, tile.head.to(batch.getType()))
      .dropRows(tile.index * launch.getWorkgroup().getTiling().columns);
}

KeyGradientSteps::KeyGradientSteps(KeyGradientKernel &kernel,
                                   const QueryRange &range)
    : kernel(kernel), workgroup(kernel.launch.getWorkgroup()), range(range) {
  auto createSum = [&](const DeviceTensor &destination) {
    std::unique_ptr<Tile> sum = workgroup.createTile(destination.columns);
    sum->fill(0);
    return sum;
  };
  probabilities = workgroup.createScores();
  if (kernel.dvalue)
    valueSum = createSum(*kernel.dvalue);
  if (kernel.dkey) {
    gradients = workgroup.createScores();
    keySum = createSum(*kernel.dkey);
  }
}

ScoreGradients KeyGradientSteps::getSteps(QueryTile tile) {
  return {workgroup,
          range.getPairs(tile),
          [this, tile](Tile &exponents, const TilePairs &pairs) {
            range.mask(exponents, tile, pairs);
          },
          *probabilities,
          gradients.get(),
          /*keepsProbabilities=*/valueSum != nullptr};
}

void KeyGradientSteps::computeProbabilities(QueryTile tile,
                                            StatisticReader read) {
  if (!needsSlope())
    getSteps(tile).computeProbabilities(read);
}

void KeyGradientSteps::computeScoreGradients(QueryTile tile,
                                             StatisticReader read) {
  if (needsSlope())
    getSteps(tile).computeBoth(read, /*wantsSlope=*/true);
  else
    getSteps(tile).finish(read);
}

void KeyGradientSteps::addTo(Carried &carried) {
  for (Tile *sum : {keySum.get(), valueSum.get()})
    if (sum)
      sum->addTo(carried);
}

void KeyGradientSteps::store() {
  RowBlock block = kernel.launch.getRowBlock();
  if (valueSum) {
    multiplyBy(*valueSum, kernel.attention.getDropoutScale());
    valueSum->store(block.of(*kernel.dvalue), block.count);
  }
  if (keySum) {
    multiplyBy(*keySum, kernel.attention.scale);
    keySum->store(block.of(*kernel.dkey), block.count);
  }
}

namespace {
class SequentialSchedule {
public:
  explicit SequentialSchedule(KeyGradientKernel &kernel);

  void emit();

private:
  void fetch(Panel &panel, const DeviceTensor &source, QueryTile tile) {
    panel.fetch(kernel.getQueryRows(source, tile), range.countQueriesFrom(tile),
                range.findPaddedQueries(tile));
  }

  void fetchQueries(QueryTile tile);
  void visit(QueryTile tile, QueryTile next);

  KeyGradientKernel &kernel;
  const BackwardInputs &in;
  Workgroup &workgroup;
  RowBlock block;
  QueryRange range;
  KeyGradientSteps steps;

  /// Those that the wanted gradients do not need are null.
  std::unique_ptr<Panel> keys, values, queries, outGradients;
  std::optional<StatisticColumns> statistics;
  std::unique_ptr<SharedSum> queryTerms;
};
} // namespace

SequentialSchedule::SequentialSchedule(KeyGradientKernel &kernel)
    : kernel(kernel), in(kernel.in), workgroup(kernel.launch.getWorkgroup()),
      block(kernel.launch.getRowBlock()),
      range(workgroup, kernel.geometry, block,
            kernel.takesTurns ? QueryRange::Order::LastQueriesFirst
                              : QueryRange::Order::HeadByHead),
      steps(kernel, range) {
  keys = workgroup.createRowPanel(in.k.columns);
  queries = workgroup.createColumnPanel(in.q.columns);
  outGradients = workgroup.createColumnPanel(in.dout.columns);
  if (kernel.querySum)
    queryTerms = workgroup.createSharedSum();
  if (kernel.dkey)
    values = workgroup.createRowPanel(in.v.columns);
  statistics.emplace(workgroup, kernel.attention, in.statistics,
                     /*needsDeltas=*/kernel.dkey.has_value());
}

void SequentialSchedule::fetchQueries(QueryTile tile) {
  when(range.exists(tile), [&] {
    fetch(*queries, in.q, tile);
    statistics->fetch(
        [&](const DeviceTensor &source) {
          return kernel.getQueryRows(source, tile);
        },
        range.countQueriesFrom(tile));
  });
}

/// dout arrives during the first product, and the next Q during the last ones.
void SequentialSchedule::visit(QueryTile tile, QueryTile next) {
  workgroup.limitRows([&] { return range.countSeenKeys(tile); });
  workgroup.awaitPanels();
  fetch(*outGradients, in.dout, tile);
  workgroup.multiplyTransposed(*steps.probabilities, *keys, *queries);
  steps.computeProbabilities(tile, *statistics);

  workgroup.awaitPanels();
  if (kernel.dkey) {
    workgroup.multiplyTransposed(*steps.gradients, *values, *outGradients);
    steps.computeScoreGradients(tile, *statistics);
    if (queryTerms)
      queryTerms->setLeft(*steps.gradients);
    workgroup.multiplyAdd(*steps.keySum, *steps.gradients, *queries);
    workgroup.awaitPanels();
  }

  fetchQueries(next);
  if (kernel.dvalue)
    workgroup.multiplyAdd(*steps.valueSum, *steps.probabilities, *outGradients);
  if (kernel.takesTurns)
    queryTerms->setTurn(
        {kernel.getQueryRows(in.statistics.getTurns(), tile).start,
         range.countEarlierVisits(tile)});
  if (queryTerms)
    queryTerms->addProduct(kernel.getQueryRows(*kernel.querySum, tile),
                           range.countQueriesFrom(tile), *keys);
}

void SequentialSchedule::emit() {
  Expr keyCount = range.countKeys();
  std::optional<RowChoice> padding = range.findPaddedKeys();
  keys->fetch(block.of(in.k), keyCount, padding);
  if (values)
    values->fetch(block.of(in.v), keyCount, padding);
  if (kernel.takesTurns)
    queryTerms->fetchRight(block.of(in.k), keyCount, kernel.attention.scale);
  fetchQueries(range.getFirst());
  Carried carried;
  steps.addTo(carried);
  range.forEach(carried,
                [&](QueryTile tile, QueryTile next) { visit(tile, next); });
  // If no tile was visited, K and V are still on their way.
  workgroup.awaitPanels();
  workgroup.limitRows([&] { return block.count; });
  steps.store();
}

void Schedules::emitKeyGradients(KeyGradientKernel &kernel) const {
  SequentialSchedule(kernel).emit();
}

void attn::emitKeyGradients(Backward &backward, Value dkey, Value dvalue,
                            Value querySum) {
  backward.forEachWave(KernelKind::KeyGradients, [&] {
    KeyGradientKernel kernel(backward, dkey, dvalue, querySum);
    Schedules::of(kernel.launch.getWorkgroup()).emitKeyGradients(kernel);
    kernel.launch.finish("attention_backward_keys");
  });
}
