//===- Forward.cpp - The kernels of the forward pass ----------------------===//

#include "Forward.h"

#include "Attention.h"
#include "KeyWalk.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::attn;

ForwardInputs::ForwardInputs(Launch &launch, const Forward &forward)
    : q(launch.passTensor(forward.q, ATTN_RT_READ)),
      k(launch.passTensor(forward.k, ATTN_RT_READ)),
      v(launch.passTensor(forward.v, ATTN_RT_READ)) {}

ForwardKernel::ForwardKernel(Forward &forward)
    : attention(forward.attention),
      launch(forward.createLaunch(KernelKind::Forward)), in(launch, forward),
      destination(launch, forward.results), geometry(launch, attention) {
  attention.coverQueries(launch);
}

void ForwardKernel::store(ForwardSteps &steps) {
  Workgroup &workgroup = launch.getWorkgroup();
  // Most queries see nothing of a halo.
  when(destination.accumulates ? steps.range.hasSteps()
                               : workgroup.getBoolean(true),
       [&] {
         steps.endTiles();
         destination.write(steps.softmax, launch.getRowBlock(),
                           workgroup.getInteger(0));
       });
}

ForwardSteps::ForwardSteps(Workgroup &workgroup,
                           const LocalAttention &attention,
                           const KeyRange &range)
    : workgroup(workgroup), attention(attention), range(range),
      scale(attention.getScoreFactor()), scores(workgroup.createScores()),
      softmax(workgroup, attention.getValueSize(), scale) {}

void ForwardSteps::score(KeyTile tile) {
  TilePairs pairs = range.getPairs(tile);
  if (attention.variant.softcap || attention.variant.hasFreeScores())
    scores->update([&](Expr product, Element at) {
      return pairs.getScore(product, at).value;
    });
  scale.prepare(*scores);
  range.mask(*scores, tile, pairs);
}

void ForwardSteps::weigh(KeyTile tile) {
  softmax.weigh(*scores);
  if (attention.variant.dropout == 0)
    return;
  TilePairs pairs = range.getPairs(tile);
  scores->update(
      [&](Expr weight, Element at) { return pairs.drop(weight, at); });
}

void ForwardSteps::endTiles() {
  // Scaled weights might not fit 16 bits.
  multiplyBy(softmax.getAccumulator(), attention.getDropoutScale());
  softmax.gatherSums();
}

void ForwardSteps::walk(Matrix queries, const ForwardInputs &in) {
  std::unique_ptr<Panel> left = workgroup.createRowPanel(in.q.columns);
  std::unique_ptr<Panel> keys = workgroup.createColumnPanel(in.k.columns);
  std::unique_ptr<Panel> values = workgroup.createColumnPanel(in.v.columns);
  auto useKeys = [&](KeyTile tile) {
    workgroup.multiplyTransposed(*scores, *left, *keys);
    score(tile);
  };
  auto useValues = [&](KeyTile tile) {
    softmax.rescale(softmax.follow(*scores));
    weigh(tile);
    workgroup.multiplyAdd(softmax.getAccumulator(), *scores, *values);
  };
  Carried carried;
  softmax.addTo(carried);
  // The mask takes care of padding in Q and K.
  walkKeys(
      workgroup, range,
      [&] {
        left->fetch(queries, range.getRows().count, /*cleared=*/std::nullopt);
      },
      {*keys, in.k, useKeys, /*clearsPadding=*/false},
      {*values, in.v, useValues}, carried);
}

std::optional<Expr> Schedules::emitForward(ForwardKernel &kernel) const {
  KeyRange range(kernel.launch, kernel.geometry);
  ForwardSteps steps(kernel.launch.getWorkgroup(), kernel.attention, range);
  steps.walk(range.getRows().getBlock().of(kernel.in.q), kernel.in);
  kernel.store(steps);
  return range.countScores();
}

static void emitForward(Forward &forward) {
  ForwardKernel kernel(forward);
  std::optional<Expr> scores =
      Schedules::of(kernel.launch.getWorkgroup()).emitForward(kernel);
  kernel.launch.finish("attention_forward", scores);
}

static void emitEitherWay(KernelModule &kernels, LocalAttentionOpInterface op,
                          SoftmaxResults results) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Forward forward{kernels,       host,        LocalAttention(op),
                  op.getQuery(), op.getKey(), op.getValue(),
                  results};
  forward.attention.checkLengths(host);
  branch(
      isDecoding(forward), [&] { emitDecoding(forward); },
      [&] {
        forward.forEachWave(KernelKind::Forward, [&] { emitForward(forward); });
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
