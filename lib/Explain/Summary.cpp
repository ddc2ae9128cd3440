//===- Summary.cpp - What every format derives from an explanation --------===//

#include "Summary.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::attn;

template <typename Op>
static bool is(const OpExplanation &op) {
  return op.name.getTypeID() == TypeID::get<Op>();
}

bool attn::isForward(const OpExplanation &op) { return is<SdpaOp>(op); }

bool attn::isBackward(const OpExplanation &op) {
  return is<SdpaBackwardOp>(op);
}

bool attn::movesData(const OpExplanation &op) {
  return llvm::any_of(llvm::make_second_range(op.ranks),
                      [](RankCost cost) { return cost.bytesReceived > 0; });
}

bool attn::hasTypicalExtents(const OpExplanation &op) {
  return llvm::any_of(op.operands,
                      std::mem_fn(&OpExplanation::Tensor::isTypical));
}

static void addCosts(FunctionSummary &function, RankCosts costs) {
  DenseMap<int64_t, RankCost> byRank(costs.begin(), costs.end());
  llvm::erase_if(function.totals, [&](const auto &total) {
    return !byRank.contains(total.first);
  });
  for (auto &[rank, total] : function.totals)
    total.append(byRank.at(rank));
}

SmallVector<FunctionSummary, 0>
attn::summarize(const Explanation &explanation) {
  SmallVector<FunctionSummary, 0> functions;
  for (const OpExplanation &op : explanation.ops) {
    if (functions.empty() || functions.back().name != op.function)
      functions.push_back({op.function, {}, op.ranks});
    else
      addCosts(functions.back(), op.ranks);
    if (movesData(op) || (isa_and_present<AttnDialect>(op.name.getDialect()) &&
                          !is<HandOverOp>(op)))
      functions.back().ops.push_back(&op);
  }
  for (const PipelineExplanation &pipeline : explanation.pipelines)
    llvm::find_if(functions, [&](const FunctionSummary &function) {
      return function.name == pipeline.function;
    })->pipeline = &pipeline;
  return functions;
}

SmallVector<Traffic> FunctionSummary::listTraffic() const {
  SmallVector<Traffic> all;
  for (uint32_t kind :
       llvm::seq_inclusive(0U, getMaxEnumValForExchangeKind())) {
    auto getMost = [&](RankCosts ranks) {
      double most = 0;
      for (const RankCost &cost : llvm::make_second_range(ranks))
        most = std::max(most, cost.bytesByKind[kind]);
      return most;
    };
    if (int64_t count = llvm::count_if(ops, [&](const OpExplanation *op) {
          return getMost(op->ranks) > 0;
        }))
      all.push_back({ExchangeKind{kind}, count, getMost(totals)});
  }
  return all;
}

std::string attn::generalizeName(StringRef name) {
  // The first number is that of the layer, as in `h.3.fc1`.
  StringRef before = name.take_until(llvm::isDigit);
  if (before.size() == name.size())
    return name.str();
  return (before + "*" +
          name.drop_front(before.size()).drop_while(llvm::isDigit))
      .str();
}

/// Equal for ops whose reports would differ only in locations and memory.
static std::string getLikeness(const OpExplanation &op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << op.name << op.mask << op.candidates.front().strategy << op.stage;
  for (const auto &[name, tensor] : nameTensors(op)) {
    os << name << tensor.element;
    llvm::interleaveComma(tensor.shape, os);
    for (SplitAttr split :
         llvm::concat<const SplitAttr>(tensor.stored, tensor.working))
      os << split.getAsOpaquePointer();
  }
  for (StringRef name : op.arguments)
    os << generalizeName(name) << ',';
  llvm::hash_code figures(0);
  for (const auto &[rank, cost] : op.ranks)
    figures = llvm::hash_combine(figures, rank,
                                 llvm::bit_cast<uint64_t>(cost.bytesReceived),
                                 llvm::bit_cast<uint64_t>(cost.flops));
  os << size_t{figures};
  return text;
}

SmallVector<Repeats, 0> FunctionSummary::findRepeats() const {
  SmallVector<Repeats, 0> all;
  llvm::StringMap<size_t> places;
  for (const OpExplanation *op : ops) {
    auto [place, isNew] = places.try_emplace(getLikeness(*op), all.size());
    (isNew ? all.emplace_back() : all[place->second]).push_back(op);
  }
  return all;
}

std::vector<NamedTensor> attn::nameTensors(const OpExplanation &op) {
  SmallVector<std::string> operands, results;
  if (isForward(op)) {
    operands = {"q", "k", "v"};
    results = {"out", "lse", "maxima"};
  } else if (isBackward(op)) {
    operands = {"q", "k", "v", "out", "lse", "dout"};
    results = {"dq", "dk", "dv"};
  } else if (is<UpdateCacheOp>(op)) {
    operands = {"cache", "rows", "starts"};
  } else if (is<UpdatePagesOp>(op)) {
    operands = {"pool", "rows", "starts", "table"};
  }
  for (Clause clause : op.clauses) {
    operands.push_back(getName(clause).str());
    if (getInfo(clause).has(ClauseInfo::HasGradient))
      results.push_back("d" + operands.back());
  }
  std::vector<NamedTensor> named;
  auto add = [&](ArrayRef<OpExplanation::Tensor> tensors,
                 ArrayRef<std::string> names, StringRef role) {
    for (auto [index, tensor] : llvm::enumerate(tensors))
      named.push_back({index < names.size() ? names[index]
                                            : (role + " " + Twine(index)).str(),
                       tensor});
  };
  add(op.operands, operands, "operand");
  add(op.results, results, "result");
  return named;
}

std::optional<Parallelism> Parallelism::of(const Mesh &mesh,
                                           const OpExplanation &op) {
  if (!isForward(op) && !isBackward(op))
    return std::nullopt;
  ArrayRef<SplitAttr> q = op.operands[0].working, k = op.operands[1].working;
  Parallelism result{q[kBatchDim], q[kHeadDim], q[kRowDim], k[kRowDim]};
  for (const Mesh::Axis &axis : mesh.getAxes())
    if (axis.size > 1 && !(op.stage && op.stage.getAxis() == axis.name) &&
        llvm::none_of(result.getLevels(), [&](auto level) {
          return llvm::is_contained(level.second.getAxes(), axis.name);
        }))
      result.repeated.push_back(axis.name);
  return result;
}
