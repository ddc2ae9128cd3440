//===- Summary.cpp - What every format derives from an explanation --------===//

#include "Summary.h"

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

std::vector<NamedTensor> attn::nameTensors(const OpExplanation &op) {
  SmallVector<std::string> operands, results;
  if (isForward(op)) {
    operands = {"q", "k", "v"};
    results = {"out", "lse"};
  } else if (isBackward(op)) {
    operands = {"q", "k", "v", "out", "lse", "dout"};
    results = {"dq", "dk", "dv"};
  } else if (is<UpdateCacheOp>(op)) {
    operands = {"cache", "rows", "starts"};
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
