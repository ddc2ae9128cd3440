//===- Intervals.h - Positions that follow the documents ------------------===//
//
// Documents end anywhere, so a part of `balanced`, and what its queries see,
// is no run. But it is a fixed, small number of intervals. Both questions that
// a set answers then stay arithmetic on a kernel's parameters, and new
// documents need no new code.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_INTERVALS_H
#define ATTN_DIALECT_ATTN_IR_INTERVALS_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// As many as a part of `balanced` has, and as the runtime takes.
constexpr int64_t kMaxIntervals = 4;

template <typename Int>
class Intervals {
public:
  struct Interval {
    Int start, count;
  };

  /// It may be empty, but starts no earlier than the last one ends.
  void append(Int start, Int size) {
    count = all.empty() ? size : count + size;
    all.push_back({start, size});
  }
  ArrayRef<Interval> getAll() const { return all; }

  /// These two are as in `IndexSet`.
  Int getPosition(Int local) const {
    Int shift = all.front().start, before = all.front().count;
    for (const Interval &each : llvm::drop_begin(all)) {
      shift = select(local < before, shift, each.start - before);
      before = before + each.count;
    }
    return local + shift;
  }
  Int countBelow(Int position) const {
    Int below = constantLike(position, 0);
    for (const Interval &each : all)
      below = below + clampTo(position - each.start, each.count);
    return below;
  }

  Int count{};

private:
  SmallVector<Interval, 0> all;
};

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_INTERVALS_H
