//===- Forward.cpp - The kernels of the forward pass ----------------------===//

#include "Forward.h"

#include "Attention.h"
#include "KeyWalk.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::attn;

ForwardKernel::ForwardKernel(Forward &forward, KernelKind kind,
                             const SoftmaxResults &results, Value pieceResults)
    : attention(forward.attention), launch(forward.createLaunch(kind)),
      q(launch.passTensor(forward.q, ATTN_RT_READ)),
      k(launch.passTensor(forward.k, ATTN_RT_READ)),
      v(launch.passTensor(forward.v, ATTN_RT_READ)),
      destination(launch, results),
      pieces(launch.passOptional(pieceResults, ATTN_RT_WRITE)),
      geometry(launch, attention), packedHeads(geometry.getPackedHeads()) {
  k.scales = geometry.operands.keyScales;
  v.scales = geometry.operands.valueScales;
}

void ForwardKernel::emit(StringRef name) {
  launch.finish(name, Schedules::of(launch.getWorkgroup()).emitForward(*this));
}

void ForwardKernel::store(ForwardSteps &steps) {
  Workgroup &workgroup = launch.getWorkgroup();
  Expr zero = workgroup.getInteger(0);
  Expr isPiece = pieces ? 1 < workgroup.toUniform(launch.getPieceCount())
                        : workgroup.getBoolean(false);
  auto storePiece = [&] {
    RowBlock block = launch.getRowBlock();
    steps.softmax.store(attention.blocks ? getPieceRows(launch, *pieces)
                                         : block.of(*pieces),
                        zero, block.count);
  };
  auto storeWhole = [&] {
    // Without `pieces`, packed rows go to a stack, and stay packed.
    destination.write(steps.softmax,
                      QueryRows(launch, pieces || attention.gathers()
                                            ? packedHeads
                                            : std::nullopt),
                      zero);
  };
  // Most queries see nothing of a halo.
  when(destination.updatesInPlace() ? steps.range.hasSteps() | isPiece
                                    : workgroup.getBoolean(true),
       [&] {
         steps.endTiles();
         branch(isPiece, storePiece, storeWhole);
       });
}

static std::optional<Expr> readScale(const DeviceTensor &tensor,
                                     const KeyRange &range, bool isLacking) {
  if (!isLacking || !tensor.scales)
    return std::nullopt;
  return tensor.scales->at({range.mapKeys().sequence, range.getKeyHead()})
      .load();
}

ScoreScale ForwardSteps::findScale(bool hasEightBits) const {
  ScoreScale own = keyScale && !changesScores()
                       ? ScoreScale::of(commonScale.whole * *keyScale)
                       : commonScale;
  if (attention.variant.findsMaxima)
    own.slack = own.slack.like(0);
  if (hasEightBits)
    own.fitEightBits();
  return own;
}

ForwardSteps::ForwardSteps(ForwardKernel &kernel, const KeyRange &range,
                           bool hasEightBits)
    : workgroup(kernel.launch.getWorkgroup()), attention(kernel.attention),
      range(range), keyScale(readScale(kernel.k, range, hasEightBits)),
      valueScale(readScale(kernel.v, range, hasEightBits)),
      commonScale(kernel.geometry.operands.scoreScale),
      scale(findScale(hasEightBits)), scores(workgroup.createScores()),
      softmax(workgroup, attention.getValueSize(), scale) {}

void ForwardSteps::score(const TilePairs &pairs) {
  if (changesScores())
    scores->update([&](Expr product, Element at) {
      TilePairs::Score score =
          pairs.getScore(keyScale ? product * *keyScale : product, at,
                         /*wantsSlope=*/false, /*takesOffset=*/true);
      scoreOffset = score.offset;
      return score.value;
    });
  scale.prepare(*scores);
  range.getAllowed().mask(*scores, pairs);
}

void ForwardSteps::weigh(const TilePairs &pairs) {
  softmax.weigh(*scores);
  if (attention.variant.dropout == 0)
    return;
  scores->update(
      [&](Expr weight, Element at) { return pairs.drop(weight, at); });
}

void ForwardSteps::endTiles() {
  // Scaled weights might not fit 16 bits.
  multiplyBy(softmax.getAccumulator(), attention.getDropoutScale());
  if (valueScale)
    multiplyBy(softmax.getAccumulator(), *valueScale);
  if (keyScale && !changesScores())
    softmax.changeScale(commonScale);
  softmax.gatherSums();
  softmax.addToScores(scoreOffset);
}

std::optional<Expr> Schedules::emitForward(ForwardKernel &kernel) const {
  Workgroup &workgroup = kernel.launch.getWorkgroup();
  KeyRange range = kernel.getRange();
  ForwardSteps steps(kernel, range);
  std::unique_ptr<Panel> queries = workgroup.createRowPanel(kernel.q.columns);
  std::unique_ptr<Panel> both, keys, values;
  if (kernel.attention.hasValuesInKeys())
    both = workgroup.createAlternatingPanel(kernel.k.columns);
  if (!both) {
    keys = workgroup.createColumnPanel(kernel.k.columns, PanelUse::Transposed);
    values = workgroup.createColumnPanel(kernel.v.columns, PanelUse::Plain);
  }
  Tile &scores = *steps.scores;
  PartialSoftmax &softmax = steps.softmax;
  auto useKeys = [&](KeyTile tile) {
    workgroup.multiplyTransposed(scores, *queries, both ? *both : *keys);
    steps.score(range.getPairs(tile));
  };
  auto useValues = [&](KeyTile tile) {
    softmax.rescale(softmax.follow(scores));
    steps.weigh(range.getPairs({tile.first, workgroup.getBoolean(false)}));
    workgroup.multiplyAdd(softmax.getAccumulator(), scores,
                          both ? *both : *values);
  };
  Carried carried;
  softmax.addTo(carried);
  // The mask takes care of padding in Q and K.
  const QueryRows &rows = range.getRows();
  auto fetchQueries = [&] {
    queries->fetch(rows.of(kernel.q), rows.block.count,
                   /*cleared=*/std::nullopt);
  };
  auto useBoth = [&](KeyTile tile) {
    useKeys(tile);
    useValues(tile);
  };
  if (both)
    walkKeys(workgroup, range, fetchQueries, {*both, kernel.k, useBoth},
             /*second=*/std::nullopt, carried);
  else
    walkKeys(workgroup, range, fetchQueries,
             {*keys, kernel.k, useKeys, /*clearsPadding=*/false},
             KeyPhase{*values, kernel.v, useValues}, carried);
  kernel.store(steps);
  return range.countScores();
}

static void emitEitherWay(KernelModule &kernels, LocalAttentionOpInterface op,
                          SoftmaxResults results) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Forward forward{kernels,       host,        LocalAttention(op),
                  op.getQuery(), op.getKey(), op.getValue(),
                  results};
  LocalAttention &attention = forward.attention;
  attention.checkLengths(host);
  forward.results.hasFinalScores =
      attention.variant.getScoreFactor(attention.scale.constant) == 1;
  if (attention.gathers())
    return emitGathered(forward);
  if (attention.listsBlocks())
    return emitListed(forward);
  attention.scanMaskFor(kernels.getBackend());
  emitPackedOrWhole(forward, [&] {
    forward.forEachWave(KernelKind::Forward, [&] {
      ForwardKernel kernel(forward, KernelKind::Forward, forward.results);
      kernel.geometry.coverQueries(kernel.launch);
      kernel.emit("attention_forward");
    });
  });
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaOp op) {
  emitEitherWay(kernels, op,
                {.out = op.getOut(),
                 .lse = op.getLse(),
                 .sinks = op.getClauses().get(Clause::Sinks)});
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaPartialOp op) {
  emitEitherWay(
      kernels, op,
      {.partial = op.getPartial(), .accumulates = op.getAccumulate()});
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaFinishOp op) {
  emitEitherWay(kernels, op,
                {.out = op.getOut(),
                 .lse = op.getLse(),
                 .partial = op.getPartial(),
                 .accumulates = true,
                 .sinks = op.getClauses().get(Clause::Sinks)});
}
