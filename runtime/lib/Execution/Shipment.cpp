//===- Shipment.cpp - Messages that leave together ------------------------===//

#include "Execution/Shipment.h"
#include "Execution/Execution.h"

#include <algorithm>

namespace attn::runtime {

template <typename T>
static void append(std::vector<T> &to, const std::vector<T> &from) {
  to.insert(to.end(), from.begin(), from.end());
}

/// All members of a group give the same answer.
static bool canJoin(const Transfer &first, const Transfer &second) {
  bool gathers = first.kind == ATTN_RT_ALL_GATHER;
  if (first.isBackground != second.isBackground ||
      gathers != (second.kind == ATTN_RT_ALL_GATHER))
    return false;
  return !gathers || (first.group == second.group &&
                      first.gathers.empty() == second.gathers.empty());
}

static void join(Transfer &joint, const Transfer &other) {
  std::vector<int64_t> group;
  std::ranges::set_union(joint.group, other.group, std::back_inserter(group));
  joint.group = std::move(group);
  append(joint.sends, other.sends);
  append(joint.receives, other.receives);
  append(joint.gathers, other.gathers);
}

void Shipment::dispatch(Execution &execution, std::span<Shipment *const> all) {
  std::vector<StridedCopy> packing, meanwhile;
  for (Shipment *each : all) {
    append(packing, std::exchange(each->packing, {}));
    append(meanwhile, std::exchange(each->meanwhile, {}));
  }
  execution.copy(std::move(packing));
  for (auto first = all.begin(); first != all.end();) {
    Transfer joint = (*first)->transfer;
    auto end = std::next(first);
    for (; end != all.end() && canJoin(joint, (*end)->transfer); ++end)
      join(joint, (*end)->transfer);
    auto pending = std::make_shared<std::unique_ptr<PendingTransfer>>(
        execution.start(joint));
    for (; first != end; ++first)
      (*first)->pending = pending;
  }
  execution.copy(std::move(meanwhile));
}

void Shipment::wait() {
  if (pending && *pending) {
    blame(transfer.site.collective, [&] { (*pending)->wait(); });
    pending->reset();
  }
}

} // namespace attn::runtime
