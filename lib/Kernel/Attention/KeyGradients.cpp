//===- KeyGradients.cpp - dK and dV of a block of keys --------------------===//

#include "KeyGradients.h"

#include "Kernel/Pairs/Pieces.h"
#include "Schedules.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

KeyGradientKernel::KeyGradientKernel(
    Backward &backward, const KernelShape &shape, StackedTerms keyBuffers,
    StackedTerms valueBuffers, Value querySumBuffer, std::optional<Expr> pieces)
    : attention(backward.attention), sums(backward.sums),
      launch(backward.kernels, backward.host, shape), in(launch, backward),
      dkey(launch, keyBuffers, sums.getKeyAccess()),
      dvalue(launch, valueBuffers, sums.getKeyAccess()),
      querySum(
          launch.passOptional(querySumBuffer, ATTN_RT_READ | ATTN_RT_WRITE)),
      geometry(launch, attention),
      takesTurns(querySum && sums.format.isOrdered()) {
  geometry.coverKeys(launch);
  launch.skipEmptyBlock();
  if (pieces)
    launch.cutIntoPieces(*pieces);
  // A thread cannot overtake another in the same head, so a slow one would hold
  // up the rest.
  constexpr int64_t kInterleavedHeads = 4;
  if (takesTurns && !attention.blocks)
    launch.interleaveHeads(Expr::constant(
        backward.host, backward.host.getIndexType(), kInterleavedHeads));
}

QueryRange KeyGradientKernel::getRange() {
  RowBlock block = launch.getRowBlock();
  QueryRange range(launch.getWorkgroup(), geometry, block,
                   takesTurns ? QueryRange::Order::LastQueriesFirst
                              : QueryRange::Order::HeadByHead);
  if (block.piece)
    range.narrowTo(*block.piece, launch.getPieceCount());
  return range;
}

Matrix KeyGradientKernel::getQueryRows(const DeviceTensor &tensor,
                                       const QueryRange &range,
                                       QueryTile tile) {
  // Found afresh, the batch entry takes no register.
  return getQueryRows(
      tensor, range, tile,
      RowMap::getConsecutive(launch.getRowBlock().batch,
                             range.getSequence().queries.origin));
}

Matrix KeyGradientKernel::getQueryRows(const DeviceTensor &tensor,
                                       const QueryRange &range, QueryTile tile,
                                       const RowMap &map) {
  return tensor.getTile(map, tile.head.to(map.sequence.getType()),
                        range.getFirstQuery(tile),
                        launch.getWorkgroup().getTiling().columns);
}

KeyGradientSteps::KeyGradientSteps(KeyGradientKernel &kernel,
                                   const QueryRange &range)
    : kernel(kernel), workgroup(kernel.launch.getWorkgroup()), range(range) {
  probabilities = workgroup.createScores();
  if (kernel.dvalue)
    valueSum = createSum(*kernel.dvalue.gradient,
                         1 / kernel.attention.getDropoutScale());
  if (kernel.dkey) {
    gradients = workgroup.createScores();
    keySum = createSum(*kernel.dkey.gradient, /*factor=*/1);
  }
}

Expr KeyGradientSteps::isPiece() {
  return kernel.launch.getRowBlock().piece ? 1 < kernel.launch.getPieceCount()
                                           : workgroup.getBoolean(false);
}

std::unique_ptr<Tile>
KeyGradientSteps::createSum(const DeviceTensor &destination, double factor) {
  std::unique_ptr<Tile> sum = workgroup.createSum(destination.columns);
  sum->fill(0);
  if (!kernel.sums.accumulatesKeys)
    return sum;
  // At the end, there would be no registers to load it into.
  Carried carried;
  sum->addTo(carried);
  when(isPiece() ^ 1, carried, [&] {
    RowBlock block = kernel.launch.getRowBlock();
    sum->load(block.of(destination), block.count);
    multiplyBy(*sum, factor);
  });
  return sum;
}

ScoreGradients KeyGradientSteps::getSteps(const TilePairs &pairs) {
  return {workgroup,
          pairs,
          range.getAllowed(),
          *probabilities,
          gradients.get(),
          /*keepsProbabilities=*/valueSum != nullptr};
}

void KeyGradientSteps::computeProbabilities(const TilePairs &pairs,
                                            StatisticReader read) {
  if (!needsSlope())
    getSteps(pairs).computeProbabilities(read);
}

void KeyGradientSteps::computeScoreGradients(const TilePairs &pairs,
                                             StatisticReader read) {
  if (needsSlope())
    getSteps(pairs).computeBoth(read, /*wantsSlope=*/true);
  else
    getSteps(pairs).finish(read);
}

void KeyGradientSteps::addTo(Carried &carried) {
  for (Tile *sum : {keySum.get(), valueSum.get()})
    if (sum)
      sum->addTo(carried);
}

void KeyGradientSteps::store(Tile &sum, Expr factor,
                             const GradientDestination &destination) {
  RowBlock block = kernel.launch.getRowBlock();
  multiplyBy(sum, factor);
  auto storeIn = [&](const DeviceTensor &tensor) {
    Matrix rows = block.of(tensor);
    rows.columns = destination.gradient->columns;
    sum.store(rows, block.count);
  };
  branch(
      isPiece(), [&] { storeIn(*destination.stack); },
      [&] { storeIn(*destination.gradient); });
}

void KeyGradientSteps::store() {
  if (valueSum)
    store(
        *valueSum,
        kernel.geometry.operands.scale.like(kernel.attention.getDropoutScale()),
        kernel.dvalue);
  if (keySum)
    store(*keySum, kernel.getScale(), kernel.dkey);
}

namespace {
class SequentialSchedule {
public:
  explicit SequentialSchedule(KeyGradientKernel &kernel);

  void emit();

private:
  void fetch(Panel &panel, const DeviceTensor &source, QueryTile tile,
             const RowMap &map) {
    panel.fetch(kernel.getQueryRows(source, range, tile, map),
                range.countQueriesFrom(tile), range.findPaddedQueries(tile));
  }
  void withRows(QueryTile tile, function_ref<void(const RowMap &)> use) {
    range.withRows(tile, kernel.launch.getRowBlock().batch, use);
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
      block(kernel.launch.getRowBlock()), range(kernel.getRange()),
      steps(kernel, range) {
  keys = workgroup.createRowPanel(in.k.columns);
  queries = workgroup.createColumnPanel(in.q.columns, PanelUse::Both);
  outGradients = workgroup.createColumnPanel(in.dout.columns, PanelUse::Both);
  if (kernel.querySum)
    queryTerms = workgroup.createSharedSum();
  if (kernel.dkey)
    values = workgroup.createRowPanel(in.v.columns);
  statistics.emplace(workgroup, kernel.attention, in.statistics,
                     /*needsDeltas=*/static_cast<bool>(kernel.dkey));
}

void SequentialSchedule::fetchQueries(QueryTile tile) {
  when(range.exists(tile), [&] {
    withRows(tile, [&](const RowMap &map) {
      fetch(*queries, in.q, tile, map);
      statistics->fetch(
          [&](const DeviceTensor &source) {
            return kernel.getQueryRows(source, range, tile, map);
          },
          range.countQueriesFrom(tile));
    });
  });
}

/// dout arrives during the first product, and the next Q during the last ones.
void SequentialSchedule::visit(QueryTile tile, QueryTile next) {
  range.beginTile(tile);
  workgroup.awaitPanels();
  withRows(tile, [&](const RowMap &map) {
    fetch(*outGradients, in.dout, tile, map);
  });
  workgroup.multiplyTransposed(*steps.probabilities, *keys, *queries);
  TilePairs pairs = range.getPairs(tile);
  steps.computeProbabilities(pairs, *statistics);

  workgroup.awaitPanels();
  if (kernel.dkey) {
    workgroup.multiplyTransposed(*steps.gradients, *values, *outGradients);
    steps.computeScoreGradients(pairs, *statistics);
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
        {kernel.getQueryRows(in.statistics.getTurns(), range, tile).start,
         range.countEarlierVisits(tile)});
  if (queryTerms)
    queryTerms->addProduct(kernel.getQueryRows(*kernel.querySum, range, tile),
                           range.countQueriesFrom(tile), *keys);
}

void SequentialSchedule::emit() {
  Expr keyCount = range.countKeys();
  std::optional<RowChoice> padding = range.findPaddedKeys();
  keys->fetch(block.of(in.k), keyCount, padding);
  if (values)
    values->fetch(block.of(in.v), keyCount, padding);
  if (kernel.takesTurns)
    queryTerms->fetchRight(block.of(in.k), keyCount, padding,
                           kernel.getScale());

  Carried carried;
  steps.addTo(carried);
  range.forEachPart(carried, [&] {
    fetchQueries(range.getFirst());
    range.forEach(carried,
                  [&](QueryTile tile, QueryTile next) { visit(tile, next); });
  });
  // If no tile was visited, K and V are still on their way.
  workgroup.awaitPanels();
  workgroup.limitRows(block.count);
  steps.store();
}

void Schedules::emitKeyGradients(KeyGradientKernel &kernel) const {
  SequentialSchedule(kernel).emit();
}

/// A host value, or nothing if blocks are never cut.
static std::optional<Expr> choosePieces(Backward &backward,
                                        const KernelShape &shape) {
  if (!backward.kernels.getBackend().isManyThreaded() ||
      backward.attention.listsBlocks() || backward.attention.gathers() ||
      backward.attention.isDeterministic)
    return std::nullopt;
  auto [batches, heads, keys] = countRows(backward.host, backward.k);
  Workload workload(backward.kernels, backward.host, backward.attention, shape,
                    batches * heads, keys);
  Workload::Choice whole = workload.keepWhole(), cut = workload.cut();
  return select(cut.time < whole.time, cut.pieces, whole.pieces);
}

void attn::emitKeyGradients(Backward &backward, Value dkey, Value dvalue,
                            Value querySum) {
  ImplicitLocOpBuilder &host = backward.host;
  LocalAttention &attention = backward.attention;
  KernelShape shape = attention.getShape(KernelKind::KeyGradients);
  shape.hasScoreGradients = dkey != nullptr;
  shape.sumsQueries = querySum != nullptr;

  std::optional<Expr> pieces = choosePieces(backward, shape);
  SmallVector<StackedTerms> stacked;
  auto addStack = [&](Value gradient) -> StackedTerms {
    if (!gradient || !pieces)
      return {gradient, /*stack=*/nullptr};
    auto [batches, heads, keys] = countRows(host, gradient);
    Expr layers = select(1 < *pieces, *pieces, pieces->like(0));
    int64_t columns = cast<MemRefType>(gradient.getType()).getShape().back();
    return stacked.emplace_back(StackedTerms{
        gradient,
        attention.allocateScores(host, {layers, batches, heads, keys},
                                 llvm::alignTo(columns, kStatisticColumns))});
  };
  StackedTerms keyBuffers = addStack(dkey), valueBuffers = addStack(dvalue);

  forEachWave(backward.kernels, host, attention, shape, [&] {
    KeyGradientKernel kernel(backward, shape, keyBuffers, valueBuffers,
                             querySum, pieces);
    Schedules::of(kernel.launch.getWorkgroup()).emitKeyGradients(kernel);
    kernel.launch.finish("attention_backward_keys");
  });
  if (pieces)
    when(1 < *pieces, [&] { emitTermSums(backward, stacked); });
  for (StackedTerms terms : stacked)
    memref::DeallocOp::create(host, terms.stack);
}
