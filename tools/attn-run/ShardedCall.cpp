//===- ShardedCall.cpp - Calling a function on whole tensors --------------===//

#include "ShardedCall.h"
#include "Layout/Overlap.h"

#include <algorithm>
#include <chrono>

namespace attn::run {

/// Copies a part from the side `from` to the other. The whole tensor is what is
/// held, and `local` is what is wanted.
static void copyPart(Side from, const Tensor &whole, const attn_part_info &part,
                     std::string &local) {
  size_t dimCount = whole.shape.size();
  std::vector<IndexSet> everything, runs;
  for (size_t dim = 0; dim < dimCount; ++dim) {
    everything.push_back({0, 1, 1, whole.shape[dim]});
    std::ranges::copy(part.runs[dim], std::back_inserter(runs));
  }
  std::vector<int64_t> runCounts(dimCount, ATTN_MAX_RUNS);
  View views[] = {whole.getView(), makeDenseView(toAddress(local.data()),
                                                 {part.local_shape, dimCount},
                                                 whole.elementBytes)};
  Side to = from == Held ? Wanted : Held;
  Overlap(Box(everything), Box(runs, runCounts))
      .forEachCopy(from, views[from], to, views[to], &StridedCopy::runOnHost);
}

ShardedCall::ShardedCall(Job &job, Team &team, const attn_function *function,
                         Inputs inputs)
    : job(job), team(team), function(function),
      info(ask<attn_function_info>(attn_function_describe, function)),
      extents(inputs.extents), ranks(team.size()) {
  int64_t tensorCount = info.argument_count + info.result_count;
  // Extents that do not suit the function are no particular rank's fault.
  if (tensorCount)
    getPart(0, 0);

  team.forEachRank([&](int64_t rank) {
    Shards &shards = ranks[rank];
    for (int64_t tensor = 0; tensor < tensorCount; ++tensor) {
      auto &part = shards.parts.emplace_back(getPart(tensor, rank));
      int64_t shared =
          ask<attn_tensor_info>(attn_function_tensor, function, tensor)
              .shared_argument;
      shards.buffers.push_back(
          shared < 0 ? attn_buffer{team.allocate(rank, part.bytes), nullptr}
                     : shards.buffers[shared]);
      if (tensor < info.argument_count)
        upload(rank, tensor, inputs.arguments[tensor]);
    }
  });
  for (int64_t tensor = info.argument_count; tensor < tensorCount; ++tensor)
    if (int64_t shared =
            ask<attn_tensor_info>(attn_function_tensor, function, tensor)
                .shared_argument;
        shared >= 0)
      overwritten.emplace_back(shared, std::move(inputs.arguments[shared]));
}

attn_part_info ShardedCall::getPart(int64_t tensor, int64_t rank) const {
  return ask<attn_part_info>(attn_function_part, function, tensor,
                             extents.data(), rank);
}

void ShardedCall::upload(int64_t rank, int64_t argument, const Tensor &whole) {
  // It is empty, or a profile's zeros.
  if (whole.data.empty())
    return;
  const attn_part_info &part = ranks[rank].parts[argument];
  std::string local(part.bytes, 0);
  copyPart(Held, whole, part, local);
  check(attn_memory_upload(team.getContext(rank),
                           ranks[rank].buffers[argument].data, local.data(),
                           local.size()));
}

std::string ShardedCall::download(int64_t rank, int64_t tensor) const {
  std::string local(ranks[rank].parts[tensor].bytes, 0);
  check(attn_memory_download(team.getContext(rank), local.data(),
                             ranks[rank].buffers[tensor].data, local.size()));
  return local;
}

double ShardedCall::execute() {
  if (std::exchange(hasRun, true))
    team.forEachRank([&](int64_t rank) {
      for (auto &[argument, whole] : overwritten)
        upload(rank, argument, whole);
    });

  using Clock = std::chrono::steady_clock;
  std::vector starts(team.size(), Clock::time_point::max());
  std::vector ends(team.size(), Clock::time_point::min());
  team.forEachRank([&](int64_t rank) {
    attn_context *context = team.getContext(rank);
    const attn_buffer *buffers = ranks[rank].buffers.data();
    starts[rank] = Clock::now();
    check(attn_call(function, context, extents.data(), buffers,
                    buffers + info.argument_count));
    check(attn_context_synchronize(context));
    ends[rank] = Clock::now();
  });
  return Seconds(std::ranges::max(ends) - std::ranges::min(starts)).count();
}

std::vector<Tensor> ShardedCall::joinResults() const {
  std::vector<Tensor> results;
  for (int64_t result = 0; result < info.result_count; ++result) {
    int64_t tensor = info.argument_count + result;
    auto type = ask<attn_tensor_info>(attn_function_tensor, function, tensor);
    const int64_t *shape = ranks[job.getProcess()].parts[tensor].whole_shape;
    Tensor whole{type.element_type, type.element_bytes,
                 std::vector(shape, shape + type.dim_count)};
    if (job.getProcess() == 0)
      whole.data.resize(getDenseBytes(whole.shape, whole.elementBytes));
    for (int64_t rank = 0; rank < team.size(); ++rank)
      if (auto local = job.fetch(rank, [&] { return download(rank, tensor); }))
        copyPart(Wanted, whole, getPart(tensor, rank), *local);
    if (job.getProcess() == 0)
      results.push_back(std::move(whole));
  }
  return results;
}

std::vector<attn_statistics> ShardedCall::getStatistics() const {
  std::vector<attn_statistics> statistics;
  for (int64_t rank = 0; rank < team.size(); ++rank)
    if (auto bytes = job.fetch(rank, [&] {
          return toBytes(ask<attn_statistics>(attn_context_statistics,
                                              team.getContext(rank)));
        }))
      statistics.push_back(fromBytes<attn_statistics>(*bytes));
  return statistics;
}

} // namespace attn::run
