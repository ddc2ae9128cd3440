//===- Positions.h - Index sets that are picked from others ---------------===//
//
// What a ring sends and what a dilated branch selects is no run, but a run
// picks it out of another. For the even positions of a zigzag part:
//
//   position    0 1 2 3 4 5 6 7 8 9 10 11   start block stride count
//   outer       0 . 1 . 2 . 3 . 4 . 5  .      0     1      2     6
//   inner       . . 0 . . . . . 1 . .  .      1     1      3     2
//
// Both questions that a set answers pass through such a chain level by level.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_POSITIONS_H
#define ATTN_DIALECT_ATTN_IR_POSITIONS_H

#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "attn/Dialect/Attn/IR/Intervals.h"
#include "attn/Dialect/Attn/IR/Limits.h"

#include <memory>
#include <variant>

namespace mlir::attn {

template <typename Int>
class Positions {
public:
  using Level = std::variant<IndexSet<Int>, Intervals<Int>>;

  Positions() = default;
  Positions(IndexSet<Int> run) : count(run.count), levels{run} {}
  Positions(Intervals<Int> intervals)
      : count(intervals.count), levels{std::move(intervals)} {}

  /// The positions at some local indices.
  Positions at(const Positions &indices) const {
    Positions result = *this;
    result.levels.append(indices.levels);
    result.count = indices.count;
    return result;
  }

  /// Those at the local indices `[begin, end)`.
  Positions slice(Int begin, Int end) const {
    return at(IndexSet<Int>::getInterval(begin, max(end - begin, 0)));
  }

  /// Those in two ranges of local indices. The second may overlap the first,
  /// but begins and ends no earlier.
  Positions sliceTwice(Int begin, Int end, Int secondBegin,
                       Int secondEnd) const {
    end = max(end, begin);
    secondBegin = max(secondBegin, end);
    Int first = end - begin, second = max(secondEnd - secondBegin, 0);
    // A run's first block is whole, so it starts early, and a slice drops that.
    Int block = max(max(first, second), 1), start = end - block;
    return at(IndexSet<Int>{start, block, secondBegin - start, block + second})
        .slice(block - first, block + second);
  }

  /// Those from the first of `span` through its last.
  Positions clip(const Positions &span) const {
    auto [begin, end] = span.getSpan();
    return slice(countBelow(begin), countBelow(end));
  }

  /// These positions in each of `times` stretches of `size`, one after the
  /// other, as a rank holds the same rows of every page. The result has no
  /// levels or runs to ask for.
  Positions repeat(Int size, Int times) const {
    Positions result = IndexSet<Int>::getRange(count * times);
    result.repeated = std::make_shared<Positions>(*this);
    result.period = size;
    return result;
  }

  /// The same pattern without an end.
  Positions getEndless() const {
    Positions result = *this;
    result.count = constantLike(count, kEndless);
    for (Level &level : result.levels)
      if (auto *run = std::get_if<IndexSet<Int>>(&level))
        run->count = result.count;
    return result;
  }

  /// The global position of a local index. Past the count, they go on rising.
  Int getPosition(Int local) const {
    for (const Level &level : llvm::reverse(levels))
      local = std::visit(
          [&](const auto &set) { return set.getPosition(local); }, level);
    if (!repeated)
      return local;
    Int each = max(repeated->count, 1);
    return local / each * period + repeated->getPosition(local % each);
  }

  Int countBelow(Int position) const {
    if (repeated) {
      Int end = max(position, 0), size = max(period, 1);
      position =
          end / size * repeated->count + repeated->countBelow(end % size);
    }
    for (const Level &level : levels)
      position = std::visit(
          [&](const auto &set) { return set.countBelow(position); }, level);
    return position;
  }

  /// The first position and the one after the last; equal for an empty set.
  std::pair<Int, Int> getSpan() const {
    Int zero = constantLike(count, 0), first = getPosition(zero);
    Int end = getPosition(max(count - 1, 0)) + 1;
    return {first, select(equal(count, 0), first, end)};
  }

  /// The interval from the first position's group through the last one's.
  IndexSet<Int> getGroups(int64_t size) const {
    auto [begin, end] = getSpan();
    return IndexSet<Int>::getInterval(begin, end - begin).getGroups(size);
  }

  /// See `attn.dilate`.
  static Positions dilate(IndexSet<Int> part, Branch branch, Int offset,
                          bool isStriped);

  /// Outermost first.
  ArrayRef<Level> getLevels() const { return levels; }
  /// The outermost level as runs, one after the other.
  SmallVector<IndexSet<Int>, 1> getRuns() const {
    if (const auto *run = std::get_if<IndexSet<Int>>(&levels.front()))
      return {*run};
    SmallVector<IndexSet<Int>, 1> runs;
    for (auto [start, size] : std::get<Intervals<Int>>(levels.front()).getAll())
      runs.push_back(IndexSet<Int>::getInterval(start, size));
    return runs;
  }

  Int count{};

private:
  static constexpr int64_t kEndless = kMaxExtent << 8;

  SmallVector<Level, 3> levels;
  /// See `repeat`. It lies outside all levels.
  std::shared_ptr<const Positions> repeated;
  Int period{};
};

template <typename Int>
Positions<Int> Positions<Int>::dilate(IndexSet<Int> part, Branch branch,
                                      Int offset, bool isStriped) {
  auto number = [&](int64_t value) { return constantLike(offset, value); };
  auto [segment, rate] = branch;
  Positions all(
      IndexSet<Int>{offset, number(1), number(rate), number(kEndless)});
  if (segment % rate != 0) {
    // Each segment starts afresh. An offset beyond it selects nothing, and
    // a rate beyond it would only make numbers overflow.
    rate = std::min(rate, segment);
    Int perSegment = divideUp(max(segment - offset, 0), rate);
    Int count = select(equal(perSegment, 0), perSegment, number(kEndless));
    all = Positions(IndexSet<Int>{offset, max(perSegment, 1) * rate,
                                  number(segment), count})
              .at(IndexSet<Int>{number(0), number(1), number(rate), count});
  }

  if (isStriped) {
    IndexSet<Int> stripes{part.start / rate, part.block / rate,
                          part.stride / rate, number(kEndless)};
    stripes.count =
        stripes.countBelow(all.countBelow(Positions(part).getSpan().second));
    return all.at(stripes);
  }
  Int early = min(part.block, part.count), second = part.start + part.stride;
  return all.sliceTwice(
      all.countBelow(part.start), all.countBelow(part.start + early),
      all.countBelow(second), all.countBelow(second + part.count - early));
}

/// The operands of the `attn.run`s, `attn.intervals` and `attn.subset`s that
/// define `set`.
Positions<Expr> getPositions(ImplicitLocOpBuilder &builder, Value set);

inline Expr getCount(ImplicitLocOpBuilder &builder, Value set) {
  return getPositions(builder, set).count;
}

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_POSITIONS_H
