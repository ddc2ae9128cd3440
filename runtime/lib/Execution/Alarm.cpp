//===- Alarm.cpp - Checks that only a kernel can make ---------------------===//

#include "Execution/Alarm.h"
#include "Support/Error.h"
#include "Support/Hash.h"

#include <atomic>

namespace attn::runtime {

attn_rt_alarm Alarm::get(const char *location, const char *message) {
  // By content, since a library's addresses may be reused.
  Hash hash;
  hash.add(location);
  hash.add(message);
  int64_t &place = placesByHash[hash.get()];
  if (place == 0) {
    reports.push_back(concat(location, ": ", message));
    place = std::ssize(reports);
  }
  return {int64_t(word.onDevice),
          place << 1 | (device.stopsOnFailure() ? ATTN_RT_ALARM_STOPS : 0)};
}

void Alarm::throwIfRaised() {
  std::atomic_ref raised(*static_cast<uint64_t *>(word.onHost.get()));
  uint64_t code = raised.load();
  if (code == 0)
    return;
  if (!(code & ATTN_RT_ALARM_STOPS))
    raised.store(0);
  throw Error(ATTN_INVALID_ARGUMENT, reports.at((code >> 1) - 1));
}

} // namespace attn::runtime
