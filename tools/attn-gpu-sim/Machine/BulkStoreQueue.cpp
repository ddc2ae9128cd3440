//===- BulkStoreQueue.cpp - Bulk copies to global memory ------------------===//

#include "Machine/BulkStoreQueue.h"

#include "Support/Fault.h"

#include <algorithm>
#include <cstring>

namespace attn::sim {

static void land(const BulkStoreQueue::Store &store) {
  for (auto [target, offset, size] : store.pieces) {
    if (!store.addsFloats) {
      std::memcpy(target, &store.data[offset], size);
      continue;
    }
    auto *totals = reinterpret_cast<float *>(target);
    const auto *terms = reinterpret_cast<const float *>(&store.data[offset]);
    for (unsigned i = 0; i < size / sizeof(float); ++i)
      totals[i] += terms[i];
  }
}

void BulkStoreQueue::add(Store store) {
  store.group = openGroups[store.lane];
  reading.push_back(std::move(store));
}

void BulkStoreQueue::commit(LaneMask lanes) {
  forEachBit(lanes, [&](unsigned lane) { ++openGroups[lane]; });
}

std::optional<uint32_t> BulkStoreQueue::wait(LaneMask lanes,
                                             unsigned pendingGroups,
                                             bool isOnlyForReads) {
  auto takeCovered = [&](std::vector<Store> &stores, auto consume) {
    auto covered =
        std::ranges::stable_partition(stores, [&](const Store &store) {
          return !(lanes >> store.lane & 1) ||
                 openGroups[store.lane] - store.group <= pendingGroups;
        });
    std::ranges::for_each(covered, consume);
    stores.erase(covered.begin(), covered.end());
  };
  takeCovered(reading,
              [&](Store &store) { writing.push_back(std::move(store)); });
  if (!isOnlyForReads)
    takeCovered(writing, land);
  return reading.empty() ? std::nullopt
                         : std::optional(reading.front().stamp.time);
}

void BulkStoreQueue::finishBlock() {
  if (!reading.empty())
    failInLane(reading.front().lane, CUDA_ERROR_LAUNCH_FAILED,
               "missing bulk wait: the block exits while the copy at line ",
               unsigned(reading.front().stamp.line),
               " may still be reading shared memory");
  std::ranges::for_each(writing, land);
}

void BulkStoreQueue::clear() {
  reading.clear();
  writing.clear();
}

} // namespace attn::sim
