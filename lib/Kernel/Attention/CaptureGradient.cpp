//===- CaptureGradient.cpp - The gradient of what a region reads ----------===//
//
// Blocks of queries compute the gradients of their scores again, for two more
// products, and add each to the elements that its pair reads. A GPU does that
// atomically. The tasks of a CPU each have a *layer* of sums to themselves, and
// a last kernel adds those up in order.
//
//===----------------------------------------------------------------------===//

#include "Backward.h"

#include "Attention.h"
#include "Kernel/Core/Items.h"
#include "KeyWalk.h"
#include "attn/Analysis/Scalar/Derivative.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

FailureOr<std::unique_ptr<Region>>
attn::differentiateReads(LocalCaptureBackwardOp op) {
  Block *score = Variant(op.getClauses()).score;
  if (!score)
    return std::unique_ptr<Region>();
  size_t captures = op.getClauses().getCaptures().size();
  return differentiateByReads(
      *score, score->getArguments().take_back(captures)[op.getCapture()]);
}

namespace {

/// For each read of the capture and each slot, the sum of the latest terms that
/// go to one place. Most tables change seldom along a row, if at all.
class PendingTerms {
public:
  PendingTerms(Workgroup &workgroup, Pointer sums, int64_t reads)
      : workgroup(workgroup), sums(sums),
        slots(workgroup.getRowIndices().size()) {
    Expr zero = workgroup.getRowIndices().front().like(0);
    for ([[maybe_unused]] int64_t each : llvm::seq(reads * slots))
      state.append({zero.to(workgroup.getBuilder().getI64Type()),
                    zero.to(sums.element)});
  }

  void add(int64_t read, unsigned slot, Expr offset, Expr term) {
    Expr &place = state[2 * (read * slots + slot)],
         &sum = state[2 * (read * slots + slot) + 1];
    offset = broadcastLike(offset, place);
    Expr moves = (equal(offset, place) ^ 1).inAnyLane();
    when(moves, [&] { workgroup.addToSums(sums, place, sum); });
    sum = select(moves, term, sum + term);
    place = offset;
  }

  void finish() {
    for (size_t index = 0; index < state.size(); index += 2)
      workgroup.addToSums(sums, state[index], state[index + 1]);
  }

  Rows state;

private:
  Workgroup &workgroup;
  Pointer sums;
  int64_t slots;
};

} // namespace

static void addBlock(Launch &launch, const BackwardInputs &in,
                     const Geometry &geometry, Block &reads,
                     const Capture &capture, Pointer sums) {
  Workgroup &workgroup = launch.getWorkgroup();
  std::unique_ptr<Panel> queries = workgroup.createRowPanel(in.q.columns),
                         outGradients =
                             workgroup.createRowPanel(in.dout.columns),
                         keys = workgroup.createColumnPanel(
                             in.k.columns, PanelUse::Transposed),
                         values = workgroup.createColumnPanel(
                             in.v.columns, PanelUse::Transposed);
  std::unique_ptr<Tile> products = workgroup.createScores(),
                        scores = workgroup.createScores(),
                        gradients = workgroup.createScores();
  KeyRange range(launch, geometry);
  const QueryRows &rows = range.getRows();
  SmallVector<Rows, 0> statistics =
      in.statistics.load(workgroup, geometry.attention, rows);
  Rows rowIndices = workgroup.getRowIndices();
  int64_t perRead = 1 + std::ssize(capture.extents),
          readCount = reads.getTerminator()->getNumOperands() / perRead;
  PendingTerms pending(workgroup, sums, readCount);

  auto fetchQueries = [&] {
    std::optional<RowChoice> padding = range.findPaddedQueries();
    queries->fetch(rows.of(in.q), rows.block.count, padding);
    outGradients->fetch(rows.of(in.dout), rows.block.count, padding);
  };
  auto useValues = [&](KeyTile) {
    workgroup.multiplyTransposed(*gradients, *outGradients, *values);
  };
  auto useKeys = [&](KeyTile tile) {
    workgroup.multiplyTransposed(*products, *queries, *keys);
    scores->fill(0);
    scores->update([&](Expr, Element at) { return products->get(at); });
    TilePairs pairs = range.getPairs(tile);
    ScoreGradients{workgroup, pairs,           range.getAllowed(),
                   *scores,   gradients.get(), /*keepsProbabilities=*/false}
        .computeBoth(
            [&](Statistic statistic, Element at) {
              return statistics[llvm::to_underlying(statistic)][at.slot];
            },
            /*wantsSlope=*/false);
    gradients->visit(pending.state, [&](Expr gradient, Element at) {
      // A slope may be anything where the pair is masked.
      Expr counts =
          (rowIndices[at.slot] < rows.block.count) & (equal(gradient, 0) ^ 1);
      SmallVector<Expr> results = pairs.getReads(reads, products->get(at), at);
      for (int64_t read : llvm::seq(readCount)) {
        ArrayRef<Expr> own = ArrayRef(results).slice(read * perRead, perRead);
        Expr offset = rows.block.batch.like(0);
        for (auto [index, extent] :
             llvm::zip_equal(own.drop_front(), capture.extents))
          offset = offset * extent + clampTo(index, extent - 1);
        pending.add(read, at.slot, offset,
                    select(counts, gradient * own.front(), gradient.like(0)));
      }
    });
  };
  walkKeys(workgroup, range, fetchQueries, {*values, in.v, useValues},
           KeyPhase{*keys, in.k, useKeys}, {&pending.state});
  pending.finish();
}

/// A host value.
static Expr countLayers(const Backend &backend, Expr elements,
                        bool isDeterministic) {
  // The layers of a large table take about this many elements together.
  constexpr int64_t kBudget = 1 << 26, kFixedLayers = 16;
  if (backend.isManyThreaded())
    return elements.like(1);
  Expr wanted = isDeterministic ? elements.like(kFixedLayers)
                                : countUnits(elements.getBuilder());
  return max(min(wanted, kBudget / max(elements, 1)), 1);
}

static void emitTerms(Backward &backward, Block &reads, size_t capture,
                      Value layers) {
  Launch launch = backward.createLaunch(KernelKind::CaptureGradient);
  BackwardInputs in(launch, backward);
  DeviceArray sums = launch.passArray(layers, ATTN_RT_READ | ATTN_RT_WRITE);
  Geometry geometry(launch, backward.attention);
  geometry.coverQueries(launch);
  auto visit = [&](Expr layer) {
    when(0 < launch.getRowBlock().count, [&] {
      addBlock(launch, in, geometry, reads, geometry.operands.captures[capture],
               sums.at({layer, layer.like(0)}));
    });
  };
  if (launch.getBackend().isManyThreaded())
    visit(launch.getWorkgroup().getInteger(0));
  else
    launch.shareBlocks(getSize(backward.host, layers, 0), visit);
  launch.finish("attention_backward_capture");
}

static void emitTotals(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       Value layers, Value gradient) {
  Launch launch = createItemLaunch(kernels, host);
  DeviceArray sums = launch.passArray(layers, ATTN_RT_READ),
              result = launch.passView(gradient, ATTN_RT_WRITE);
  SmallVector<Expr> sizes = getSizes(host, gradient);
  auto extents = llvm::map_to_vector(
      sizes, [&](Expr size) { return launch.passScalar(size); });
  Expr count = launch.passScalar(getSize(host, layers, 0));
  forEachItem(launch, sizes, [&](SmallVector<Expr> indices) {
    Expr offset = count.like(0);
    for (auto [index, extent] : llvm::zip_equal(indices, extents))
      offset = offset * extent + index;
    SmallVector<Expr> total{
        Expr::real(count.getBuilder(), sums.start.element, 0)};
    loop(count.like(0), count, {&total}, [&](Expr layer) {
      total = {total.front() + sums.read({layer, offset})};
    });
    result.at(indices).store(total.front().to(result.start.element));
  });
  launch.finish("attention_capture_totals");
}

void attn::emitKernels(KernelModule &kernels, LocalCaptureBackwardOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Backward backward(kernels, host, op,
                    {kernels.getBackend().getSumFormat(/*mayTile=*/false)});
  Expr elements = multiply(host, getSizes(host, op.getGradient()));
  Expr count =
      countLayers(kernels.getBackend(), elements, op.getDeterministic());
  Value layers = allocate(host, {count, elements},
                          getScoreType(backward.attention.element));
  Launch clearing = createItemLaunch(kernels, host);
  DeviceArray sums = clearing.passArray(layers, ATTN_RT_WRITE);
  forEachItem(clearing, {count, elements}, [&](SmallVector<Expr> at) {
    sums.at(at).store(
        Expr::real(at.front().getBuilder(), sums.start.element, 0));
  });
  clearing.finish("attention_capture_zeros");

  std::unique_ptr<Region> reads = *differentiateReads(op);
  if (reads && reads->front().getTerminator()->getNumOperands() != 0)
    when(0 < elements, [&] {
      backward.allocateStatistics();
      emitPreparation(kernels, host, Outputs(op), backward.statistics,
                      /*querySum=*/nullptr, backward.sums.format);
      backward.forEachWave(KernelKind::CaptureGradient, [&] {
        emitTerms(backward, reads->front(), op.getCapture(), layers);
      });
      memref::DeallocOp::create(host, backward.statistics);
    });
  emitTotals(kernels, host, layers, op.getGradient());
  memref::DeallocOp::create(host, layers);
}
