//===- StridedSum.cpp - Adding strided tensors in a fixed order -----------===//

#include "Layout/StridedSum.h"
#include "Layout/View.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace attn::runtime {

/// Few enough that their sums stay in the first-level cache.
static constexpr int64_t maxStretch = 1024;

/// Computes `count` consecutive elements, which may have any alignment.
template <typename Wide, typename Round>
static void sumStretch(const StridedSum &sum, const StridedSum::Place &place,
                       int64_t count, Round round) {
  Wide sums[maxStretch];
  std::fill_n(sums, count, sum.terms.initial);
  for (int64_t term = 0; term < sum.terms.count; ++term) {
    auto *source = static_cast<char *>(toPointer(sum.locateTerm(place, term)));
    auto add = [&]<typename Stored>(Stored value, auto widen) {
      for (int64_t index = 0; index < count; ++index) {
        std::memcpy(&value, source + index * sizeof(value), sizeof(value));
        sums[index] += widen(value);
      }
    };
    if (sum.isNarrow(term))
      add(uint16_t(), [](uint16_t bits) { return widenBF16(bits); });
    else
      add(Wide(), std::identity());
  }
  auto *destination =
      static_cast<char *>(toPointer(place.addresses[StridedSum::Destination]));
  for (int64_t index = 0; index < count; ++index) {
    auto value = round(sums[index]);
    std::memcpy(destination + index * sizeof(value), &value, sizeof(value));
  }
}

void StridedSum::runOnHost(int64_t begin, int64_t end) const {
  dispatch([&]<typename Wide>(Wide, auto round) {
    for (int64_t item = begin, count; item < end; item += count) {
      count = std::min({end - item, runItems - item % runItems, maxStretch});
      sumStretch<Wide>(*this, locate(item), count, round);
    }
  });
}

} // namespace attn::runtime
