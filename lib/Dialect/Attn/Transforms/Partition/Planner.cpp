//===- Planner.cpp - Chooses how each op is partitioned -------------------===//

#include "Planner.h"

#include "Dialect/Attn/Transforms/Shardings/MicroBatches.h"
#include "Dialect/Attn/Transforms/Stages/Stages.h"
#include "Origins.h"
#include "PartitionOp.h"
#include "Trial.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

using Reason = OpExplanation::Reason;

/// With more axes, all that are left to the planner get one strategy.
constexpr size_t kMaxMixedAxes = 3;
/// How many ops the cost model may execute to choose for an op, for each
/// candidate, and to report on it.
constexpr int64_t kChoiceEffort = 200'000, kReportEffort = 120'000'000;
constexpr int64_t kFewestSamples = 3, kMostSamples = 32;

Planner::Planner(const Mesh &mesh, func::FuncOp function,
                 const DenseMap<Value, Shard> &shards, Explanation *explanation)
    : mesh(mesh), function(function), footprint(mesh, function, shards),
      documents(getTypicalDocuments(function)), explanation(explanation),
      memoryLimit(getAmount(mesh.getFigure(AttnDialect::kMemoryLimit))),
      microBatches(countMicroBatches(mesh, function)) {}

/// Whether `tensor` is a cache, before or after its update.
static bool isCache(Value tensor) {
  while (isa_and_present<ShardOp, HandOverOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor.getDefiningOp<UpdateCacheOp>() ||
         llvm::any_of(tensor.getUsers(), [&](Operation *user) {
           auto update = dyn_cast<UpdateCacheOp>(user);
           return update && update.getCache() == tensor;
         });
}

SmallVector<Planner::Candidate>
Planner::listCandidates(Operation *op, ArrayRef<Shard> operands) {
  auto attention = dyn_cast<WholeAttentionOpInterface>(op);
  if (!attention)
    return {Candidate()};
  AttentionSplits splits = Trial(*this, op, operands).getStoredSplits();
  Axes axes = splits.getSequenceAxes();
  if (axes.empty())
    return {Candidate()};

  StrategyAttr requested = attention.getStrategyAttr();
  auto resolve = [&](StringAttr axis, Strategy strategy) {
    SmallVector<Strategy> choices = splits.getChoices(axis);
    return llvm::is_contained(choices, strategy) ? strategy : choices.front();
  };
  auto getRequest = [&](StringAttr axis) {
    return requested ? requested.getStrategyOn(axis) : Strategy::Auto;
  };
  SmallVector<Candidate> candidates;
  auto add = [&](function_ref<Strategy(size_t)> pick, bool obeys) {
    SmallVector<Strategy> strategies;
    for (auto [index, axis] : llvm::enumerate(axes))
      strategies.push_back(resolve(
          axis, obeys && getRequest(axis) != Strategy::Auto ? getRequest(axis)
                                                            : pick(index)));
    auto strategy = StrategyAttr::get(op->getContext(), ArrayRef(axes),
                                      ArrayRef(strategies));
    if (llvm::none_of(candidates, [&](Candidate &known) {
          return known.strategy == strategy;
        }))
      candidates.push_back(
          {strategy, {}, /*meanBytesReceived=*/0, /*isAllowed=*/obeys});
  };

  constexpr Strategy kAll[] = {Strategy::AllGather, Strategy::Ring,
                               Strategy::AllToAll, Strategy::SplitKV};
  // A mixture is a number with one digit for each axis, or one for all axes.
  size_t digits = axes.size() <= kMaxMixedAxes ? axes.size() : 1;
  SmallVector<size_t> placeValues{1};
  while (placeValues.size() <= digits)
    placeValues.push_back(placeValues.back() * std::size(kAll));
  for (bool obeys : {true, false}) {
    if (!obeys && !explanation)
      continue;
    for (size_t mixture : llvm::seq(placeValues.back()))
      add(
          [&](size_t axis) {
            return kAll[mixture / placeValues[axis % digits] % std::size(kAll)];
          },
          obeys);
  }
  // One function serves the prefill and the steps, so its typical extents say
  // little about a step.
  if (auto forward = dyn_cast<SdpaOp>(op); forward && isCache(forward.getKey()))
    for (Candidate &candidate : candidates)
      for (StringAttr axis : axes)
        candidate.movesCache |=
            resolve(axis, Strategy::SplitKV) == Strategy::SplitKV &&
            candidate.strategy.getStrategyOn(axis) != Strategy::SplitKV;
  return candidates;
}

/// Evenly spread ranks, the first and the last among them, and as many as
/// `effort` allows after a look at the last. With a `stage`, they are moved to
/// it.
SmallVector<std::pair<int64_t, RankCost>, 0>
Planner::sampleRanks(Trial &trial, int64_t effort, int64_t most,
                     StageAttr stage) const {
  int64_t ranks = mesh.countRanks();
  int64_t count = std::min(
      ranks, std::clamp(effort / trial.measureEffort(), kFewestSamples, most));
  SmallVector<std::pair<int64_t, RankCost>, 0> costs;
  for (int64_t sample : llvm::seq(count)) {
    int64_t rank = sample * (ranks - 1) / std::max<int64_t>(count - 1, 1);
    if (stage)
      rank = mesh.getGroupMember(rank, stage.getAxis(), stage.getIndex());
    costs.emplace_back(rank, trial.getCost(rank));
  }
  return costs;
}

LogicalResult Planner::assess(Candidate &candidate, Operation *op,
                              ArrayRef<Shard> operands,
                              SdpaBackwardOp backward) {
  Trial trial(*this, op, operands);
  if (failed(trial.partition(candidate.strategy, backward)))
    return failure();
  auto samples = sampleRanks(trial, kChoiceEffort, kMostSamples, readStage(op));
  for (auto [rank, cost] : samples) {
    for (double RankCost::*figure : {&RankCost::bytesReceived, &RankCost::flops,
                                     &RankCost::peakBytes, &RankCost::seconds})
      candidate.worst.*figure = std::max(candidate.worst.*figure, cost.*figure);
    candidate.meanBytesReceived += cost.bytesReceived;
  }
  candidate.meanBytesReceived /= samples.size();
  candidate.fits = !memoryLimit || candidate.worst.peakBytes <= *memoryLimit;
  return success();
}

/// The first of these in which two candidates differ decides.
static constexpr Reason kCriteria[] = {Reason::Requested, Reason::Memory,
                                       Reason::Cache,     Reason::Time,
                                       Reason::Bytes,     Reason::MeanBytes};

/// Links that are only assumed cannot tell such times apart.
constexpr double kUnsureShare = 0.03, kUnsureSeconds = 50e-6;

Reason Planner::rank(MutableArrayRef<Candidate> candidates) const {
  double fastEnough = 0;
  auto getDemerits = [&](const Candidate &candidate) {
    return std::array<double, std::size(kCriteria)>{
        candidate.isAllowed ? 0.0 : 1.0,
        candidate.fits ? 0.0 : 1.0,
        candidate.movesCache ? 1.0 : 0.0,
        mesh.hasLinks() ? std::max(candidate.worst.seconds, fastEnough) : 0,
        candidate.worst.bytesReceived,
        candidate.meanBytesReceived};
  };
  // Ties go to the strategy that is declared first.
  auto isBetter = [&](const Candidate &lhs, const Candidate &rhs) {
    return std::pair(getDemerits(lhs), lhs.strategy.getStrategies().vec()) <
           std::pair(getDemerits(rhs), rhs.strategy.getStrategies().vec());
  };
  if (candidates.size() == 1)
    return Reason::OnlyChoice;
  if (!mesh.statesLinks())
    fastEnough = llvm::min_element(candidates, isBetter)->worst.seconds *
                     (1 + kUnsureShare) +
                 kUnsureSeconds;
  llvm::sort(candidates, isBetter);
  auto best = getDemerits(candidates[0]), next = getDemerits(candidates[1]);
  size_t criterion = std::ranges::mismatch(best, next).in1 - best.begin();
  return criterion < best.size() ? kCriteria[criterion] : Reason::Tie;
}

FailureOr<bool> Planner::rankWithBackward(MutableArrayRef<Candidate> candidates,
                                          Operation *op,
                                          ArrayRef<Shard> operands,
                                          SdpaBackwardOp backward) {
  SmallVector<Candidate> pairs;
  for (const Candidate &alone : candidates) {
    if (!alone.isAllowed || !alone.fits)
      continue;
    Candidate &pair = pairs.emplace_back(Candidate{alone.strategy, {}});
    if (failed(assess(pair, op, operands, backward)))
      return failure();
    // The backward op can still choose a strategy that needs less memory.
    pair.fits = true;
    pair.movesCache = alone.movesCache;
  }
  rank(pairs);
  Candidate *best = std::ranges::find(candidates, pairs.front().strategy,
                                      &Candidate::strategy);
  std::rotate(candidates.begin(), best, best + 1);
  return best != candidates.begin();
}

static LogicalResult
reportMisfit(Operation *op, double limit,
             ArrayRef<OpExplanation::Candidate> candidates) {
  InFlightDiagnostic error =
      emitError(op->getLoc())
      << llvm::formatv("'{0}' does not fit the memory limit of {1:F0} bytes: a "
                       "rank needs ",
                       op->getName(), limit)
             .str();
  llvm::interleaveComma(
      llvm::make_filter_range(
          candidates, std::mem_fn(&OpExplanation::Candidate::isAllowed)),
      error, [&](const OpExplanation::Candidate &candidate) {
        error << llvm::formatv("{0:F0}", candidate.worst.peakBytes).str();
        if (candidate.strategy)
          error << " with " << candidate.strategy;
      });
  return error;
}

LogicalResult Planner::explain(Operation *op, ArrayRef<Shard> operands,
                               ArrayRef<Candidate> candidates, Reason reason) {
  OpExplanation entry{op->getLoc(), function.getSymNameAttr(), op->getName()};
  entry.candidates.assign(candidates);
  entry.reason = reason;
  entry.documents = documents;
  entry.arguments = nameArguments(op);
  Trial trial(*this, op, operands);
  if (failed(trial.partition(candidates.front().strategy)))
    return failure();
  entry.ranks =
      sampleRanks(trial, kReportEffort, mesh.countRanks() + kFewestSamples);
  entry.stage = readStage(op);
  if (auto change = dyn_cast<HandOverOp>(op))
    entry.sourceStage = change.getFromAttr();
  seconds[op] = candidates.front().worst.seconds / microBatches;
  if (isa<func::ReturnOp>(op) && findStageAxis(function))
    explanation->pipelines.push_back(
        modelPipeline(mesh, function, microBatches, seconds));
  // A loop with dynamic bounds counts once.
  for (auto loop = op->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (std::optional<APInt> trips = loop.getStaticTripCount())
      for (RankCost &cost : llvm::make_second_range(entry.ranks))
        cost.append(std::exchange(cost, {}), trips->roundToDouble());
  trial.describeTensors(entry, candidates.front().strategy);
  explanation->ops.push_back(std::move(entry));
  return success();
}

double Planner::countBytes(Operation *op, ArrayRef<Shard> operands) {
  Candidate only;
  return succeeded(assess(only, op, operands)) ? only.worst.bytesReceived : 0;
}

bool Planner::canFit(Operation *op, ArrayRef<Shard> operands) {
  if (!memoryLimit)
    return true;
  footprint.settleExtents(op, operands);
  return llvm::any_of(listCandidates(op, operands), [&](Candidate candidate) {
    return candidate.isAllowed && succeeded(assess(candidate, op, operands)) &&
           candidate.fits;
  });
}

/// Refuses a request that would move a paged cache.
static LogicalResult checkRequest(Operation *op, StrategyAttr chosen) {
  auto forward = dyn_cast<SdpaOp>(op);
  if (!forward || !chosen || !forward.getStrategyAttr() ||
      !forward.getClauses().get(Clause::Pages))
    return success();
  for (StringAttr axis : chosen.getAxes())
    if (Strategy wanted = forward.getStrategyAttr().getStrategyOn(axis);
        chosen.getStrategyOn(axis) == Strategy::SplitKV &&
        wanted != Strategy::SplitKV && wanted != Strategy::Auto)
      return op->emitOpError("cannot take the strategy ")
             << stringifyStrategy(wanted) << " along " << axis
             << ", which would move all its pages; use split_kv";
  return success();
}

FailureOr<StrategyAttr> Planner::choose(Operation *op,
                                        ArrayRef<Shard> operands) {
  footprint.settleExtents(op, operands);
  SmallVector<Candidate> candidates = listCandidates(op, operands);
  if (failed(checkRequest(op, candidates.front().strategy)))
    return failure();
  if (candidates.size() == 1 && !memoryLimit && !explanation)
    return candidates.front().strategy;

  for (Candidate &candidate : candidates)
    if (failed(assess(candidate, op, operands)))
      return failure();
  Reason reason = rank(candidates);
  if (memoryLimit && !candidates.front().fits)
    return reportMisfit(op, *memoryLimit, candidates);
  if (SdpaBackwardOp backward = findBackward(op);
      backward && candidates.size() > 1 &&
      backward.getStrategyAttr() == cast<SdpaOp>(op).getStrategyAttr()) {
    FailureOr<bool> differs =
        rankWithBackward(candidates, op, operands, backward);
    if (failed(differs))
      return failure();
    reason = *differs ? Reason::Backward : reason;
  }
  if (explanation && failed(explain(op, operands, candidates, reason)))
    return failure();
  return candidates.front().strategy;
}
