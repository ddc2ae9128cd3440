//===- Waiting.cpp - Waiting for other ranks, but not for ever ------------===//

#include "Support/Waiting.h"

#include <algorithm>
#include <charconv>
#include <thread>

namespace attn::runtime {

using namespace std::chrono_literals;

Seconds checkTimeout(double seconds, const char *source) {
  require(seconds >= 0 && seconds <= 1e9, source, " is ", seconds,
          ", outside the limits of 0 and 1e9 seconds");
  return Seconds(seconds);
}

Seconds parseTimeout(const std::string &text, const char *source) {
  double seconds = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, seconds);
  require(error == std::errc() && stop == end, source,
          " needs a number of seconds, not '", text, "'");
  return checkTimeout(seconds, source);
}

Seconds getEnvironmentTimeout() {
  const char *text = std::getenv("ATTN_TIMEOUT");
  return text && *text ? parseTimeout(text, "ATTN_TIMEOUT") : 5min;
}

std::string nameRanks(std::vector<int64_t> ranks) {
  constexpr size_t most = 8;
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  for (size_t index = 0; index < std::min(ranks.size(), most); ++index)
    text += concat(index ? ", " : " ", ranks[index]);
  return ranks.size() > most
             ? concat(text, " and ", ranks.size() - most, " more")
             : text;
}

bool WaitTimer::hasExpired() {
  Clock::time_point now = Clock::now();
  waited += std::min<Seconds>(now - std::exchange(lastLook, now), 2s);
  return timeout > 0s && waited >= timeout;
}

Error WaitTimer::getError() const {
  return Error(ATTN_COMMUNICATION_ERROR, "timed out after ", timeout.count(),
               " s");
}

void WaitTimer::throwIfExpired() {
  if (hasExpired())
    throw getError();
}

Seconds WaitTimer::getSlice() const {
  return timeout > 0s ? std::min<Seconds>(timeout - waited, 1s) : 1s;
}

void WaitTimer::pause(Seconds spin) const {
  if (waited < spin)
    std::this_thread::yield();
  else
    std::this_thread::sleep_for(std::clamp<Seconds>(waited / 64, 50us, 2ms));
}

} // namespace attn::runtime
