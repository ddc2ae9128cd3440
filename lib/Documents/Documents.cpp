//===- Documents.cpp - Packed documents, as the host knows them -----------===//

#include "attn/Documents/Documents.h"

#include <algorithm>

namespace attn {

Interval Documents::findSpan(Interval entries, int64_t length,
                             int64_t position) const {
  Interval span{position, position};
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    int64_t origin = entry * length;
    auto next = std::ranges::upper_bound(offsets, origin + position);
    span.begin =
        std::min(span.begin, next == offsets.begin() ? 0 : next[-1] - origin);
    span.end =
        std::max(span.end, next == offsets.end() ? length : *next - origin);
    if (span.begin <= 0 && span.end >= length)
      break;
  }
  return {std::max<int64_t>(span.begin, 0), std::min(span.end, length)};
}

const Chunks &Documents::getPart(int64_t length, int64_t parts, int64_t index) {
  std::vector<Chunks> &placement = placements[{length, parts}];
  if (placement.empty())
    placement = balance(offsets, length, parts);
  return placement.at(index);
}

} // namespace attn
