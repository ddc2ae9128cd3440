//===- Timeline.cpp - How long the stages wait for each other -------------===//

#include "Stages.h"

#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::attn;

/// Beyond this many iterations of a nest, the rest are taken to be like the
/// last.
constexpr int64_t kMaxIterations = 4096;

namespace {
struct Timeline {
  void play(Block &block, int64_t budget);
  void repeat(Block &block, double trips, int64_t budget);
  void meet(HandOverOp op);

  const DenseMap<Operation *, double> &seconds;
  /// For each stage.
  SmallVector<double> clocks, busy;
};
} // namespace

void Timeline::meet(HandOverOp op) {
  int64_t from = op.getFromAttr().getIndex();
  for (int64_t to : llvm::seq(std::ssize(clocks)))
    if (to != from && (!op.getTo() || op.getTo()->getIndex() == to))
      clocks[from] = clocks[to] =
          std::max(clocks[from], clocks[to]) + seconds.lookup(op);
}

void Timeline::play(Block &block, int64_t budget) {
  for (Operation &op : block) {
    if (auto handOver = dyn_cast<HandOverOp>(op)) {
      if (handOver.getFrom())
        meet(handOver);
      continue;
    }
    StageAttr stage = readStage(&op);
    for (int64_t index : stage
                             ? llvm::seq(stage.getIndex(), stage.getIndex() + 1)
                             : llvm::seq<int64_t>(clocks.size())) {
      clocks[index] += seconds.lookup(&op);
      busy[index] += seconds.lookup(&op);
    }
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      std::optional<APInt> trips = loop.getStaticTripCount();
      repeat(*loop.getBody(), trips ? trips->roundToDouble() : 1, budget);
    }
  }
}

void Timeline::repeat(Block &block, double trips, int64_t budget) {
  auto played = static_cast<int64_t>(std::min<double>(trips, budget));
  for (int64_t trip : llvm::seq(played)) {
    SmallVector<double> clocksBefore = clocks, busyBefore = busy;
    play(block, budget / played);
    if (trip + 1 < played)
      continue;
    for (size_t stage : llvm::seq(clocks.size())) {
      clocks[stage] += (trips - played) * (clocks[stage] - clocksBefore[stage]);
      busy[stage] += (trips - played) * (busy[stage] - busyBefore[stage]);
    }
  }
}

PipelineExplanation
attn::modelPipeline(const Mesh &mesh, func::FuncOp function,
                    int64_t microBatches,
                    const DenseMap<Operation *, double> &seconds) {
  StringAttr axis = findStageAxis(function);
  SmallVector<double> zeros(mesh.countParts(axis));
  Timeline timeline{seconds, zeros, zeros};
  timeline.repeat(function.front(), microBatches, kMaxIterations);
  return {function.getSymNameAttr(), axis, microBatches, timeline.busy,
          *llvm::max_element(timeline.clocks)};
}
