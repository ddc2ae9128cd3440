//===- Documents.h - Packed documents, as the host knows them ---*- C++ -*-===//
//
// The runtime and the compiler's cost model both have this code, so that they
// place and count rows alike. It needs neither LLVM nor the runtime.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DOCUMENTS_DOCUMENTS_H
#define ATTN_DOCUMENTS_DOCUMENTS_H

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace attn {

/// The positions `[begin, end)`.
struct Interval {
  int64_t begin = 0, end = 0;
};

/// Ascending. Those that are not needed are empty, and lie at the end of the
/// last one that is.
using Chunks = std::array<Interval, 4>;

/// Divides `length` positions into parts whose sizes differ by at most one, the
/// larger ones first, and whose causal attention is about equal work.
std::vector<Chunks> balance(std::span<const int64_t> offsets, int64_t length,
                            int64_t parts);

class Documents {
public:
  /// A document starts at each offset. They ascend, and count through all
  /// entries of the batch.
  explicit Documents(std::span<const int64_t> offsets = {})
      : offsets(offsets.begin(), offsets.end()) {}

  std::span<const int64_t> getOffsets() const { return offsets; }

  /// Returns what the documents at `position` of some batch entries span
  /// together. Each entry has `length` positions.
  Interval findSpan(Interval entries, int64_t length, int64_t position) const;

  /// Returns one part of the layout `balanced`.
  const Chunks &getPart(int64_t length, int64_t parts, int64_t index);

private:
  std::vector<int64_t> offsets;
  /// By the length and the number of parts.
  std::map<std::pair<int64_t, int64_t>, std::vector<Chunks>> placements;
};

} // namespace attn

#endif // ATTN_DOCUMENTS_DOCUMENTS_H
