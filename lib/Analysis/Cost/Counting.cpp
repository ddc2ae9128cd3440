//===- Counting.cpp - Sizes that the cost model needs ---------------------===//

#include "Counting.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

int64_t attn::countCommon(IndexSet<int64_t> lhs, IndexSet<int64_t> rhs) {
  if (lhs.count == 0 || rhs.count == 0)
    return 0;
  for (IndexSet<int64_t> *set : {&lhs, &rhs})
    if (set->block == set->stride || set->count <= set->block)
      *set = {set->start, set->count, set->count, set->count};
  if (divideUp(lhs.count, lhs.block) > divideUp(rhs.count, rhs.block))
    std::swap(lhs, rhs);

  // The blocks of `lhs`, of which it has the fewer, from `begin` to `end`.
  auto countIn = [&](int64_t begin, int64_t end) {
    int64_t common = 0;
    for (int64_t block = begin; block < end; ++block) {
      int64_t start = lhs.start + block * lhs.stride;
      int64_t length = min(lhs.block, lhs.count - block * lhs.block);
      common += rhs.countBelow(start + length) - rhs.countBelow(start);
    }
    return common;
  };
  // Within the span of `rhs`, the whole blocks repeat with a period.
  auto [first, last] = Positions(rhs).getSpan();
  int64_t blocks = divideUp(lhs.count, lhs.block);
  int64_t begin = divideUp(lhs.countBelow(first), lhs.block);
  int64_t end = max(lhs.countBelow(last) / lhs.block, begin);
  int64_t period = rhs.stride / std::gcd(lhs.stride, rhs.stride);
  int64_t repeats = (end - begin) / period;
  return countIn(max(begin - 1, 0), begin) +
         (repeats ? repeats * countIn(begin, begin + period) : 0) +
         countIn(begin + repeats * period, min(end + 1, blocks));
}

int64_t attn::countCommonOfRuns(const Positions<int64_t> &lhs,
                                const Positions<int64_t> &rhs) {
  int64_t common = 0;
  for (IndexSet<int64_t> one : lhs.getRuns())
    for (IndexSet<int64_t> other : rhs.getRuns())
      common += countCommon(one, other);
  return common;
}

constexpr double kAccuracy = 1e-3;

namespace {
struct Sample {
  int64_t x, y;
};
} // namespace

/// Sums a function that never falls, from `low` up to but without `high`. It
/// takes for straight what is within `tolerance` of a line.
static double sumRising(function_ref<int64_t(int64_t)> function, Sample low,
                        Sample high, double tolerance, int depth) {
  auto width = static_cast<double>(high.x - low.x);
  double slope = static_cast<double>(high.y - low.y) / width;
  double ifStraight = width * (low.y + slope * (width - 1) / 2);
  if (low.y == high.y || width == 1 || depth == 0)
    return ifStraight;
  auto isOnLine = [&](Sample sample) {
    return std::abs(low.y + slope * (sample.x - low.x) - sample.y) <=
           std::min(tolerance, kAccuracy * (high.y - low.y));
  };
  // Off centre, because a staircase would pass for a line there. It may at any
  // one point, so three must agree.
  int64_t x = low.x + max((high.x - low.x) * 7 / 16, 1);
  Sample inner{x, function(x)};
  if (isOnLine(inner) && isOnLine({x + 1, function(x + 1)}) &&
      isOnLine({(x + high.x) / 2, function((x + high.x) / 2)}))
    return ifStraight;
  return sumRising(function, low, inner, tolerance, depth - 1) +
         sumRising(function, inner, high, tolerance, depth - 1);
}

double attn::countPairs(const Mask<int64_t> &mask, int64_t queryCount) {
  if (queryCount == 0)
    return 0;
  // The result is a difference, which a narrow window makes small.
  int64_t width = 0;
  for (int64_t query : {int64_t{0}, queryCount / 2, queryCount - 1})
    width = max(width, mask.getKeyEnd(query) - mask.getKeyBegin(query));
  double tolerance = std::max(kAccuracy * width, 1.0);
  constexpr int kDepth = 10;
  auto sum = [&](function_ref<int64_t(int64_t)> function) {
    Sample last{queryCount - 1, function(queryCount - 1)};
    return last.y + (last.x > 0 ? sumRising(function, {0, function(0)}, last,
                                            tolerance, kDepth)
                                : 0);
  };
  double pairs = sum([&](int64_t query) { return mask.getKeyEnd(query); }) -
                 sum([&](int64_t query) { return mask.getKeyBegin(query); });
  return std::max(std::round(pairs), 0.0);
}
