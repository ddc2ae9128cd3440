//===- Strategies.cpp - Strategies as splits of attention's factors -------===//

#include "Strategies.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Variant.h"

using namespace mlir;
using namespace mlir::attn;

static bool has(SplitAttr split, StringAttr axis) {
  return llvm::is_contained(split.getAxes(), axis);
}

static SplitAttr getSplit(ArrayRef<StringAttr> axes, Layout layout,
                          int64_t block = 1,
                          ArrayRef<int64_t> weightSums = {}) {
  return SplitAttr::get(axes.front().getContext(), axes, layout, block,
                        weightSums);
}

SplitAttr attn::keepAxes(const Mesh &mesh, SplitAttr split,
                         ArrayRef<StringAttr> kept) {
  Axes axes = llvm::filter_to_vector(split.getAxes(), [&](StringAttr axis) {
    return llvm::is_contained(kept, axis);
  });
  if (axes.empty())
    return SplitAttr::getWhole(split.getContext());
  int64_t joined = 1;
  for (StringAttr axis : llvm::reverse(split.getAxes())) {
    if (axis == axes.back())
      break;
    joined *= mesh.countParts(axis);
  }
  if (split.getLayout() == Layout::Striped)
    return getSplit(axes, Layout::Striped,
                    std::min(split.getBlock() * joined, kMaxStripe));
  if (split.getLayout() != Layout::Weighted)
    return getSplit(axes, split.getLayout());
  if (split.getAxes().take_front(axes.size()) != ArrayRef(axes))
    return getSplit(axes, Layout::Contiguous);
  SmallVector<int64_t> sums;
  for (size_t part = 0; part < split.getWeightSums().size(); part += joined)
    sums.push_back(split.getWeightSums()[part]);
  return getSplit(axes, Layout::Weighted, /*block=*/1, sums);
}

static SplitAttr dropAxes(const Mesh &mesh, SplitAttr split,
                          ArrayRef<StringAttr> dropped) {
  return keepAxes(mesh, split,
                  llvm::filter_to_vector(split.getAxes(), [&](StringAttr axis) {
                    return !llvm::is_contained(dropped, axis);
                  }));
}

SplitAttr attn::addAxes(SplitAttr split, ArrayRef<StringAttr> added) {
  Axes axes(split.getAxes());
  llvm::copy_if(added, std::back_inserter(axes),
                [&](StringAttr axis) { return !has(split, axis); });
  if (axes.size() == split.getAxes().size())
    return split;
  if (split.getLayout() == Layout::Weighted)
    return getSplit(axes, Layout::Contiguous);
  return getSplit(axes, split.getLayout(), split.getBlock());
}

bool attn::selectsRows(MaskAttr mask) {
  return mask && mask.isDilated() &&
         (mask.getBranches().size() > 1 || mask.getBranches().front().rate > 1);
}

/// Whether the branch selects the same rows of every stripe.
static bool stripesSuit(SplitAttr split, Branch branch) {
  return branch.segment % branch.rate == 0 &&
         split.getBlock() % branch.rate == 0;
}

AttentionSplits::AttentionSplits(OpPartitioner &partitioner)
    : batches(partitioner.getFactorSplit(kQuery, kBatchDim)),
      heads(partitioner.getFactorSplit(kQuery, kHeadDim)),
      queries(partitioner.getFactorSplit(kQuery, kRowDim)),
      keys(partitioner.getStored(kKey).placements[kRowDim].split),
      isPaged(partitioner.getRule().tensors[kKey][kBatchDim].factor == kPage) {
  if (!keys.isSplit())
    keys = partitioner.getStored(kValue).placements[kRowDim].split;
}

Axes AttentionSplits::getSequenceAxes() const {
  return Axes(addAxes(queries, keys.getAxes()).getAxes());
}

SmallVector<Strategy> AttentionSplits::getChoices(StringAttr axis) const {
  // A pool is far larger than what any call reads of it.
  if (isPaged && has(keys, axis))
    return {Strategy::SplitKV};
  // Along such an axis, ranks need different entries or heads of K and V.
  bool isTaken = has(batches, axis) || has(heads, axis);
  SmallVector<Strategy> choices{Strategy::AllGather};
  if (has(keys, axis) && !isTaken)
    choices.push_back(Strategy::Ring);
  if (!isTaken)
    choices.push_back(Strategy::AllToAll);
  if (has(keys, axis))
    choices.push_back(Strategy::SplitKV);
  return choices;
}

void AttentionSplits::follow(const Mesh &mesh, StrategyAttr strategy,
                             AttentionOpInterface op) {
  auto getAxesOf = [&, all = getSequenceAxes()](Strategy wanted) {
    return llvm::filter_to_vector(all, [&](StringAttr axis) {
      return strategy.getStrategyOn(axis) == wanted;
    });
  };
  gatherAxes = getAxesOf(Strategy::AllGather);
  ringAxes = getAxesOf(Strategy::Ring);
  exchangeAxes = getAxesOf(Strategy::AllToAll);
  mergeAxes = getAxesOf(Strategy::SplitKV);

  keys = dropAxes(mesh, dropAxes(mesh, keys, exchangeAxes), gatherAxes);
  batches = dropAxes(mesh, batches, mergeAxes);
  heads = addAxes(dropAxes(mesh, heads, mergeAxes), exchangeAxes);
  queries = dropAxes(mesh, dropAxes(mesh, queries, exchangeAxes), mergeAxes);
  // Ranks of a ring that have the same queries would repeat each other's work.
  queries = queries.isSplit() ? addAxes(queries, ringAxes)
                              : keepAxes(mesh, keys, ringAxes);

  // `attn.dilate` cannot select from just any stripes, nor from intervals.
  MaskAttr mask = op.getMaskAttr();
  for (Branch branch : mask ? mask.getBranches() : ArrayRef<Branch>()) {
    if (branch.rate > 1 &&
        (heads.getLayout() == Layout::Striped || heads.isBalanced()))
      heads = getSplit(heads.getAxes(), Layout::Contiguous);
    for (SplitAttr *rows : {&queries, &keys})
      if (rows->getLayout() == Layout::Striped
              ? !stripesSuit(*rows, branch)
              : rows->isBalanced() && selectsRows(mask))
        *rows = getSplit(rows->getAxes(), Layout::Zigzag);
  }

  // Stripes give every rank queries of nearly every document.
  fetchesKeys =
      !ringAxes.empty() && mergeAxes.empty() && !selectsRows(mask) &&
      !Variant(op).findsMaxima && queries.getLayout() != Layout::Striped &&
      (queries.isBalanced() || op.getClauses().get(Clause::Documents));
  if (fetchesKeys)
    keys = queries;
}

/// Only K, V and their gradients go around a ring.
static void keepKeysOfClausesWhole(OpPartitioner &partitioner) {
  size_t operands = partitioner.countOperands();
  for (auto [tensor, uses] : llvm::enumerate(partitioner.getRule().tensors)) {
    size_t index = tensor < operands ? tensor : tensor - operands;
    for (auto [dim, use] : llvm::enumerate(uses))
      if (use.factor == kPairKey && index != kKey && index != kValue)
        partitioner.keepWhole(tensor, dim);
  }
}

void AttentionSplits::imposeOn(OpPartitioner &partitioner) const {
  partitioner.getFactorSplit(kQuery, kBatchDim) = batches;
  partitioner.getFactorSplit(kQuery, kHeadDim) = heads;
  partitioner.getFactorSplit(kQuery, kRowDim) = queries;
  partitioner.getFactorSplit(kKey, kRowDim) = keys;
  if (!ringAxes.empty() && !fetchesKeys)
    keepKeysOfClausesWhole(partitioner);
  if (!exchangeAxes.empty())
    partitioner.setExchangeKinds(ExchangeKind::AllToAll,
                                 ExchangeKind::AllToAll);
  else if (!gatherAxes.empty() && keys.isSplit() && !fetchesKeys)
    partitioner.setExchangeKinds(ExchangeKind::AllGather,
                                 ExchangeKind::SendRecv);
}
