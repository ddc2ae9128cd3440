//===- Tables.cpp - Tensors, candidates and ranks as rows -----------------===//

#include "Spelling.h"
#include "Wording.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::attn;

constexpr size_t kMostListedRanks = 8, kMostListedOps = 10;

ArrayRef<Figure> attn::getFigures() {
  static constexpr Figure kFigures[] = {
      {"Received", &RankCost::bytesReceived, spellBytes},
      {"Work", &RankCost::flops, spellFlops},
      {"Peak memory", &RankCost::peakBytes, spellBytes},
      {"Modelled time", &RankCost::seconds, spellSeconds}};
  return kFigures;
}

static void addRow(Table &table, ArrayRef<std::string> words,
                   function_ref<std::string(const Figure &)> getCell) {
  llvm::append_range(table.rows.emplace_back(words),
                     llvm::map_range(getFigures(), getCell));
}

static void addRow(Table &table, ArrayRef<std::string> words, RankCost cost) {
  addRow(table, words, [&](const Figure &figure) {
    return figure.spell(cost.*figure.member);
  });
}

static Table startCostTable(ArrayRef<std::string> titles) {
  Table table{titles.size(), {}};
  addRow(table, titles,
         [](const Figure &figure) { return figure.title.str(); });
  return table;
}

Table attn::tabulateTensors(const OpExplanation &op) {
  Table table{/*wordColumns=*/4,
              {{"Tensor", "Shape", "Stored", "While computing"}}};
  for (const auto &[name, tensor] : nameTensors(op)) {
    std::string shape;
    for (int64_t extent : tensor.shape)
      shape += std::to_string(extent) + "x";
    std::string working = tensor.working == tensor.stored
                              ? "the same"
                              : spellSharding(tensor.working);
    table.rows.push_back(
        {name, shape + llvm::to_string(tensor.element),
         spellSharding(tensor.stored),
         working + (tensor.cutsGroups ? ", by query head" : "")});
  }
  return table;
}

Table attn::tabulateCandidates(const OpExplanation &op) {
  Table table = startCostTable({"Candidate", "Verdict"});
  for (auto [index, candidate] : llvm::enumerate(op.candidates))
    addRow(table,
           {spellAttribute(candidate.strategy), index == 0 ? "chosen"
                                                : !candidate.isAllowed
                                                    ? "not requested"
                                                : !candidate.fits ? "too large"
                                                                  : ""},
           candidate.worst);
  return table;
}

Table attn::tabulateRanks(const Mesh &mesh, RankCosts ranks) {
  bool isListed = ranks.size() <= kMostListedRanks;
  std::string title = isListed ? "Rank" : "Of all ranks";
  if (std::ssize(ranks) < mesh.countRanks())
    title = llvm::formatv("Sample of {0} of the {1} ranks", ranks.size(),
                          mesh.countRanks());
  Table table = startCostTable(title);
  if (isListed) {
    for (auto [rank, cost] : ranks)
      addRow(table, std::to_string(rank), cost);
    return table;
  }

  RankCost lowest = ranks.front().second, highest, mean;
  for (const Figure &figure : getFigures()) {
    double RankCost::*member = figure.member;
    for (const RankCost &cost : llvm::make_second_range(ranks)) {
      lowest.*member = std::min(lowest.*member, cost.*member);
      highest.*member = std::max(highest.*member, cost.*member);
      mean.*member += cost.*member;
    }
    mean.*member /= ranks.size();
  }
  addRow(table, {"lowest"}, lowest);
  addRow(table, {"mean"}, mean);
  addRow(table, {"highest"}, highest);
  return table;
}

Table attn::tabulateTraffic(ArrayRef<Traffic> traffic) {
  Table table{/*wordColumns=*/1, {{"Collective", "Ops", "Received, at most"}}};
  for (auto [kind, ops, bytes] : traffic)
    table.rows.push_back({stringifyExchangeKind(kind).str(),
                          std::to_string(ops), spellBytes(bytes)});
  return table;
}

/// The strategy of attention, and the collectives of anything else.
static std::string describeWay(const OpExplanation &op) {
  if (StrategyAttr strategy = op.candidates.front().strategy)
    return spellAttribute(strategy);
  FunctionSummary alone{op.function, {&op}, op.ranks};
  return llvm::join(llvm::map_range(alone.listTraffic(),
                                    [](Traffic each) {
                                      return stringifyExchangeKind(each.kind);
                                    }),
                    ", ");
}

Table attn::tabulateRepeats(ArrayRef<Repeats> all) {
  auto getMost = [](const Repeats &repeats, double RankCost::*figure) {
    double most = 0;
    for (const RankCost &cost : llvm::make_second_range(repeats.front()->ranks))
      most = std::max(most, cost.*figure);
    return most * repeats.size();
  };
  auto order = llvm::to_vector(llvm::seq(all.size()));
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::pair(-getMost(all[index], &RankCost::seconds), index);
  });
  Table table{
      /*wordColumns=*/3,
      {{"Op", "Arguments", "By", "Times", "Received", "Modelled time"}}};
  for (size_t index : ArrayRef(order).take_front(kMostListedOps)) {
    const Repeats &repeats = all[index];
    table.rows.push_back(
        {repeats.front()->name.getStringRef().str(), describeArguments(repeats),
         describeWay(*repeats.front()), std::to_string(repeats.size()),
         spellBytes(getMost(repeats, &RankCost::bytesReceived)),
         spellSeconds(getMost(repeats, &RankCost::seconds))});
  }
  if (all.size() > kMostListedOps)
    table.rows.push_back(
        {llvm::formatv("{0} more", all.size() - kMostListedOps), "", "", "", "",
         ""});
  return table;
}

Table attn::tabulateStages(const PipelineExplanation &pipeline) {
  Table table{/*wordColumns=*/1, {{"Stage", "Busy", "Idle"}}};
  for (auto [stage, seconds] : llvm::enumerate(pipeline.busySeconds))
    table.rows.push_back(
        {std::to_string(stage), spellSeconds(seconds),
         llvm::formatv("{0:P0}", pipeline.getIdleShare(stage))});
  return table;
}
