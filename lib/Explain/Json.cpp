//===- Json.cpp - The report for other programs ---------------------------===//

#include "attn/Explain/Explain.h"

#include "Spelling.h"
#include "Wording.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::attn;
namespace json = llvm::json;

using Reason = OpExplanation::Reason;

static std::string toUtf8(StringRef name) {
  return json::isUTF8(name) ? name.str() : json::fixUTF8(name);
}

static json::Array listAxes(ArrayRef<StringAttr> axes) {
  return json::Array(llvm::map_range(axes, toUtf8));
}

static StringRef getKeyword(Reason reason) {
  switch (reason) {
  case Reason::OnlyChoice:
    return "only_choice";
  case Reason::Requested:
    return "requested";
  case Reason::Memory:
    return "memory";
  case Reason::Cache:
    return "cache";
  case Reason::Backward:
    return "backward";
  case Reason::Time:
    return "time";
  case Reason::Bytes:
    return "bytes";
  case Reason::MeanBytes:
    return "mean_bytes";
  case Reason::Tie:
    return "tie";
  }
  llvm_unreachable("unknown reason");
}

static json::Value toJson(StrategyAttr strategy) {
  json::Object byAxis;
  if (strategy)
    for (StringAttr axis : strategy.getAxes())
      byAxis[toUtf8(axis)] = stringifyStrategy(strategy.getStrategyOn(axis));
  return byAxis;
}

static json::Value toJson(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  if (!file)
    return nullptr;
  return json::Object{{"file", toUtf8(file.getFilename())},
                      {"line", file.getLine()},
                      {"column", file.getColumn()}};
}

static json::Value toJson(const std::optional<Parallelism> &levels) {
  if (!levels)
    return nullptr;
  json::Object axes{{"repeated", listAxes(levels->repeated)}};
  for (auto [name, split] : levels->getLevels())
    axes[name] = listAxes(split.getAxes());
  return axes;
}

/// JSON has no infinity, which an absurdly slow link leads to.
static double toFinite(double seconds) {
  return std::min(seconds, std::numeric_limits<double>::max());
}

static json::Value toJson(const PipelineExplanation *pipeline) {
  if (!pipeline)
    return nullptr;
  json::Array stages;
  for (auto [stage, seconds] : llvm::enumerate(pipeline->busySeconds))
    stages.push_back(
        json::Object{{"busy_seconds", toFinite(seconds)},
                     {"idle_share", pipeline->getIdleShare(stage)}});
  return json::Object{{"axis", toUtf8(pipeline->axis)},
                      {"micro_batches", pipeline->microBatches},
                      {"modelled_seconds", toFinite(pipeline->seconds)},
                      {"stages", std::move(stages)}};
}

namespace {
class JsonPrinter {
public:
  JsonPrinter(const Mesh &mesh, raw_ostream &os)
      : mesh(mesh), out(os, /*IndentSize=*/2) {}

  void print(const Explanation &explanation) {
    out.object([&] {
      out.attribute("version", 1);
      out.attribute("rank_count", mesh.countRanks());
      addObjects("mesh", mesh.getAxes(), [&](const Mesh::Axis &axis) {
        out.attribute("axis", toUtf8(axis.name));
        out.attribute("size", axis.size);
      });
      addObjects("remarks", explanation.remarks, [&](const auto &remark) {
        out.attribute("location", toJson(remark.first));
        out.attribute("message", toUtf8(remark.second));
      });
      addObjects("functions", summarize(explanation),
                 [&](const FunctionSummary &function) {
                   out.attribute("name", toUtf8(function.name));
                   addObjects("ops", function.ops,
                              [&](const OpExplanation *op) { addOp(*op); });
                   addRanks(function.totals);
                   addObjects("collectives", function.listTraffic(),
                              [&](Traffic each) {
                                out.attribute("kind",
                                              stringifyExchangeKind(each.kind));
                                out.attribute("ops", each.ops);
                                addInteger("bytes_received", each.bytes);
                              });
                   out.attribute("pipeline", toJson(function.pipeline));
                 });
    });
  }

private:
  void addObjects(StringRef key, const auto &elements, auto addFields) {
    out.attributeArray(key, [&] {
      for (const auto &element : elements)
        out.object([&] { addFields(element); });
    });
  }

  /// In digits, even beyond 64 bits.
  void addInteger(StringRef key, double value) {
    out.attributeBegin(key);
    out.rawValue([&](raw_ostream &os) { os << llvm::format("%.0f", value); });
    out.attributeEnd();
  }

  void addCost(const RankCost &cost) {
    addInteger("bytes_received", cost.bytesReceived);
    addInteger("flops", cost.flops);
    addInteger("estimated_peak_bytes", cost.peakBytes);
    out.attribute("modelled_seconds", toFinite(cost.seconds));
  }

  void addRanks(RankCosts ranks) {
    out.attribute("sampled", std::ssize(ranks) < mesh.countRanks());
    addObjects("ranks", ranks, [&](const auto &entry) {
      out.attribute("rank", entry.first);
      addCost(entry.second);
    });
  }

  void addOp(const OpExplanation &op) {
    out.attribute("op", op.name.getStringRef());
    out.attribute("location", toJson(op.loc));
    out.attribute("mask", op.mask ? json::Value(spellAttribute(op.mask))
                                  : json::Value(nullptr));
    out.attribute("stage", op.stage ? json::Value(op.stage.getIndex())
                                    : json::Value(nullptr));
    out.attribute("arguments",
                  json::Array(llvm::map_range(op.arguments, toUtf8)));
    out.attribute("typical_extents", hasTypicalExtents(op));
    addObjects("tensors", nameTensors(op), [&](const NamedTensor &named) {
      out.attribute("name", named.name);
      out.attribute("shape", json::Array(named.tensor.shape));
      out.attribute("element", llvm::to_string(named.tensor.element));
      out.attribute("stored", spellSharding(named.tensor.stored));
      out.attribute("working", spellSharding(named.tensor.working));
      out.attribute("by_query_head", named.tensor.cutsGroups);
    });
    out.attribute("parallel", toJson(Parallelism::of(mesh, op)));
    out.attribute("strategy", toJson(op.candidates.front().strategy));
    out.attribute("reason", getKeyword(op.reason));
    out.attribute("why", describeReason(mesh, op));
    addObjects("candidates", op.candidates, [&](const auto &candidate) {
      out.attribute("strategy", toJson(candidate.strategy));
      out.attribute("allowed", candidate.isAllowed);
      out.attribute("fits", candidate.fits);
      addCost(candidate.worst);
      addInteger("mean_bytes_received", candidate.meanBytesReceived);
    });
    addRanks(op.ranks);
  }

  const Mesh &mesh;
  json::OStream out;
};
} // namespace

void attn::printJson(const Explanation &explanation, raw_ostream &os) {
  JsonPrinter(explanation.mesh, os).print(explanation);
  os << '\n';
}
