//===- WgmmaQueue.cpp - A warp's wgmma and their registers ----------------===//

#include "Machine/WgmmaQueue.h"

#include "Support/Fault.h"

namespace attn::sim {

void WgmmaQueue::restart() {
  finishedGroups += commitTimes.size() + 1;
  commitTimes.clear();
  ++fences;
  hasFenced = false;
}

void WgmmaQueue::requireIdle() const {
  if (lastUsedGroup > finishedGroups)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "missing wgmma wait: the warp exits while the wgmma at line ",
         lastLine, " is in flight");
}

void WgmmaQueue::fence() {
  ++fences;
  hasFenced = true;
}

void WgmmaQueue::requireSettled(const State &state, const char *verb) const {
  if (isInFlight(state))
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing wgmma wait: ", verb,
         state.accumulatorSize ? " an accumulator" : " an A",
         " register of the wgmma at line ", state.wgmmaLine);
}

void WgmmaQueue::requireFence(const State &state, uint32_t accessedAt) const {
  if (accessedAt == fences)
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing wgmma.fence: line ",
         state.accessLine, " accessed one of the registers after the last one");
}

void WgmmaQueue::issue(std::span<const Watch> accumulator,
                       std::span<const Watch> left, unsigned line) {
  if (!hasFenced)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "missing wgmma.fence: the first wgmma needs one");
  lastUsedGroup = finishedGroups + commitTimes.size() + 1;
  lastLine = line;
  for (Watch watch : left) {
    State &state = states[watch];
    if (state.accumulatorSize)
      requireSettled(state, "reads");
    requireFence(state, state.writtenAt);
    state = {.group = lastUsedGroup, .wgmmaLine = line};
  }
  auto size = uint8_t(accumulator.size());
  for (uint8_t place = 0; place < size; ++place) {
    State &state = states[accumulator[place]];
    if (state.accumulatorSize != size || state.place != place)
      requireSettled(state, "writes");
    requireFence(state, state.writtenAt);
    requireFence(state, state.readAt);
    state = {.group = lastUsedGroup,
             .wgmmaLine = line,
             .accumulatorSize = size,
             .place = place};
  }
}

std::optional<uint32_t> WgmmaQueue::wait(unsigned pendingGroups) {
  std::optional<uint32_t> time;
  for (; commitTimes.size() > pendingGroups; commitTimes.pop_front()) {
    time = commitTimes.front();
    ++finishedGroups;
  }
  return time;
}

void WgmmaQueue::read(Watch watch, unsigned line) {
  State &state = states[watch];
  requireSettled(state, "reads");
  state.readAt = fences;
  state.accessLine = line;
}

void WgmmaQueue::write(Watch watch, unsigned line) {
  State &state = states[watch];
  if (!state.hasTwin)
    requireSettled(state, "writes");
  state = {.writtenAt = fences, .accessLine = line};
}

void WgmmaQueue::copy(Watch target, std::optional<Watch> source) {
  if (source == target)
    return;
  State &state = states[target];
  if (!state.hasTwin)
    requireSettled(state, "writes");
  if (!source) {
    state = {};
    return;
  }
  states[*source].hasTwin = true;
  state = states[*source];
  state.readAt = 0;
}

} // namespace attn::sim
