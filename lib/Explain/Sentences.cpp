//===- Sentences.cpp - What is parallel, what is sent, and why ------------===//

#include "Spelling.h"
#include "Wording.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using llvm::formatv;

using Candidate = OpExplanation::Candidate;
using Reason = OpExplanation::Reason;

std::string attn::describeMesh(const Mesh &mesh) {
  if (mesh.countRanks() == 1)
    return "One rank";
  SmallVector<std::string> axes;
  for (const Mesh::Axis &axis : mesh.getAxes())
    axes.push_back(formatv("{0} = {1}", spellName(axis.name), axis.size));
  return formatv("{0} ranks: {1}", mesh.countRanks(), llvm::join(axes, ", "));
}

std::string attn::describeReason(const Mesh &mesh, const OpExplanation &op) {
  const Candidate &best = op.candidates.front();
  if (op.candidates.size() == 1)
    return best.strategy ? "Every strategy comes to the same here."
                         : "No sequence is split, so none is needed.";

  const Candidate &next = op.candidates[1];
  ArrayRef<Strategy> byAxis = next.strategy.getStrategies();
  std::string rival = byAxis.size() == 1
                          ? stringifyStrategy(byAxis.front()).str()
                          : "(" + spellAttribute(next.strategy) + ")";
  auto compare = [&](StringRef claim, auto spell, double ours, double theirs) {
    return formatv("{0}: {1}, against {2}{3} with {4}.", claim, spell(ours),
                   spell(ours) == spell(theirs) ? "just over " : "",
                   spell(theirs), rival)
        .str();
  };
  switch (op.reason) {
  case Reason::Requested:
    return "It follows from the op's strategy attribute.";
  case Reason::Memory:
    return compare(
        "Only it fits the memory limit of " +
            spellBytes(*getAmount(mesh.getFigure(AttnDialect::kMemoryLimit))),
        spellBytes, best.worst.peakBytes, next.worst.peakBytes);
  case Reason::Cache:
    return "The keys are a cache, and it leaves their rows where they are.";
  case Reason::Backward:
    return "It costs the least together with its backward op.";
  case Reason::Time:
    return compare("Its slowest rank has the shortest modelled time",
                   spellSeconds, best.worst.seconds, next.worst.seconds);
  case Reason::Bytes:
    return compare("Its busiest rank receives the fewest bytes", spellBytes,
                   best.worst.bytesReceived, next.worst.bytesReceived);
  case Reason::MeanBytes:
    return compare("The busiest ranks tie, and its mean rank receives less",
                   spellBytes, best.meanBytesReceived, next.meanBytesReceived);
  case Reason::OnlyChoice:
  case Reason::Tie:
    break;
  }
  return "It ties with " + rival +
         ", and ties go to all_gather, ring, all_to_all and split_kv in that "
         "order.";
}

std::string attn::describePipeline(const PipelineExplanation &pipeline) {
  return formatv("{0} micro-batch{1} through the {2} stages along {3} in a "
                 "modelled {4}.",
                 pipeline.microBatches,
                 pipeline.microBatches == 1 ? " flows" : "es flow",
                 pipeline.busySeconds.size(), spellName(pipeline.axis),
                 spellSeconds(pipeline.seconds));
}

static std::string describeLevels(const Mesh &mesh, const Parallelism &levels) {
  SmallVector<std::string> split, whole;
  for (auto [name, level] : levels.getLevels()) {
    if (level.isSplit())
      split.push_back(formatv("{0} in {1} parts over {2}", name,
                              mesh.countParts(level.getAxes()),
                              spellAttribute(level)));
    else
      whole.push_back(name.str());
  }
  std::string text = split.empty() ? "Nothing is split."
                                   : "Split: " + llvm::join(split, "; ") + ".";
  if (!split.empty() && !whole.empty())
    text += " Whole: " + llvm::join(whole, ", ") + ".";
  if (!levels.repeated.empty())
    text += " Ranks along " + spellAxes(levels.repeated) + " do the same work.";
  return text;
}

static StringRef describeTiles(const OpExplanation &op) {
  if (isBackward(op))
    return "Batch entries, heads and tiles of keys or of queries, over GPU "
           "blocks or CPU threads.";
  return "Batch entries, heads and tiles of queries, over GPU blocks or CPU "
         "threads; in decoding, ranges of keys too.";
}

static std::string describeTransfers(const OpExplanation &op, StringAttr axis,
                                     Strategy strategy) {
  auto choose = [&](StringRef forward, StringRef backward) {
    return formatv("Along {0}, {1}.", spellName(axis),
                   isForward(op) ? forward : backward)
        .str();
  };
  switch (strategy) {
  case Strategy::Ring:
    return choose("the rows of K and V that a rank needs come block by block, "
                  "while it computes",
                  "the rows of K and V that a rank needs come block by block, "
                  "while it computes, and its terms of dK and dV go back");
  case Strategy::AllToAll:
    return choose("Q, K and V trade their split of the sequence for one of "
                  "the heads, and the results trade back",
                  "the operands trade their split of the sequence for one of "
                  "the heads, and the gradients trade back");
  case Strategy::SplitKV:
    return choose("K and V stay, and ranks exchange partial results for the "
                  "same queries and merge them",
                  "K and V stay, and ranks sum their terms of dQ");
  case Strategy::Auto:
  case Strategy::AllGather:
    break;
  }
  bool gathers = llvm::any_of(ArrayRef(op.operands).slice(1, 2), [&](auto &kv) {
    return llvm::is_contained(kv.stored[kRowDim].getAxes(), axis);
  });
  return gathers ? choose("K and V are gathered",
                          "K and V are gathered, and dK and dV are summed")
                 : choose("K and V need no gathering",
                          "ranks sum their terms of dK and dV");
}

static std::string describeTraffic(const OpExplanation &op) {
  if (!movesData(op))
    return "Nothing.";
  if (op.sourceStage)
    return "The tensor, from " + spellAttribute(op.sourceStage) + ".";
  if (op.name.getStringRef() == "func.return" ||
      op.name.getStringRef() == "attn.shard")
    return "What a rank lacks of its part of the results.";
  if (!isForward(op) && !isBackward(op))
    return "What is split otherwise while it computes, and the terms of any "
           "sum.";

  SmallVector<std::string> sentences, moved;
  if (StrategyAttr strategy = op.candidates.front().strategy)
    for (StringAttr axis : strategy.getAxes())
      sentences.push_back(
          describeTransfers(op, axis, strategy.getStrategyOn(axis)));
  if (op.operands[1].cutsGroups)
    sentences.push_back("The split of the heads cuts groups, so ranks share "
                        "K/V heads.");
  for (const auto &[name, tensor] : nameTensors(op))
    if (tensor.stored != tensor.working)
      moved.push_back(name);
  if (!moved.empty())
    sentences.push_back("Resharded: " + llvm::join(moved, ", ") + ".");
  return sentences.empty() ? "Terms of the gradients, to be summed."
                           : llvm::join(sentences, " ");
}

std::string attn::describeArguments(const Repeats &repeats) {
  SmallVector<std::string> names;
  for (auto [index, name] : llvm::enumerate(repeats.front()->arguments)) {
    StringRef last = repeats.back()->arguments[index];
    std::string pattern = generalizeName(name);
    names.push_back(spellName(name == last        ? name
                              : pattern == "arg*" ? name + " to " + last.str()
                                                  : pattern));
  }
  return llvm::join(names, ", ");
}

SmallVector<std::string, 0> attn::listRemarks(const Explanation &explanation) {
  llvm::MapVector<StringRef, SmallVector<Location>> places;
  for (const auto &[loc, message] : explanation.remarks)
    places[message].push_back(loc);
  return llvm::map_to_vector<0>(places, [](const auto &entry) {
    auto &[message, locs] = entry;
    std::string others =
        locs.size() > 1 ? llvm::formatv(" and {0} more", locs.size() - 1).str()
                        : "";
    return "At " + spellLocation(locs.front()) + others + ": " +
           spellName(message) + ".";
  });
}

SmallVector<Fact> attn::listFacts(const Mesh &mesh, const Repeats &repeats) {
  const OpExplanation &op = *repeats.front();
  SmallVector<Fact> facts;
  if (std::optional<Parallelism> levels = Parallelism::of(mesh, op)) {
    StrategyAttr strategy = op.candidates.front().strategy;
    facts = {{"Mask", op.mask ? spellAttribute(op.mask) : "none"},
             {"Strategy", strategy ? spellAttribute(strategy) : "none"},
             {"Why", describeReason(mesh, op)},
             {"Across ranks", describeLevels(mesh, *levels)},
             {"Within a rank", describeTiles(op).str()}};
  }
  if (op.stage)
    facts.push_back({"Stage", spellAttribute(op.stage)});
  if (!op.arguments.empty() && !isForward(op) && !isBackward(op))
    facts.push_back({"Arguments", describeArguments(repeats)});
  if (repeats.size() > 1)
    facts.push_back(
        {"Repeats",
         llvm::formatv("{0} ops are like this one. The last is at {1}.",
                       repeats.size(), spellLocation(repeats.back()->loc))});
  facts.push_back({"Sent", describeTraffic(op)});
  if (hasTypicalExtents(op))
    facts.push_back({"Extents", "Some are dynamic. The figures are for the "
                                "typical shapes in the table."});
  return facts;
}

SmallVector<StringRef> attn::listNotes(const Explanation &explanation) {
  if (explanation.ops.empty())
    return {"No function has attention or shardings."};
  SmallVector<StringRef> notes{
      "Work counts the matrix products on the pairs that the mask allows.",
      "Peak memory is an upper estimate, with the function's arguments and "
      "results.",
      explanation.mesh.statesLinks()
          ? "Times are modelled from the mesh's figures, not measured."
      : explanation.mesh.hasLinks()
          ? "Times are modelled, not measured. They assume NVLink in a node "
            "and a network between nodes."
          : "Times are modelled, not measured. The mesh has no attn.links, so "
            "they assume NVLink and decide nothing."};
  if (llvm::any_of(explanation.ops, [](const OpExplanation &op) {
        return op.candidates.size() > 1;
      }))
    notes.push_back("A candidate's figures are the highest in a sample of the "
                    "ranks.");
  return notes;
}
