//===- IndexSet.cpp - Intersecting index sets in closed form --------------===//

#include "Layout/IndexSet.h"
#include "Layout/View.h"

#include <algorithm>
#include <numeric>

namespace attn::runtime {

/// Returns the position after the last one of a set that is not empty.
static int64_t getEnd(const IndexSet &set) {
  return getPosition(set, set.count - 1) + 1;
}

/// Returns how many positions lie below `position`, which is within the set's
/// span or at its end.
static int64_t countBelow(const IndexSet &set, int64_t position) {
  int64_t offset = position - set.start;
  return offset / set.stride * set.block +
         std::min(offset % set.stride, set.block);
}

/// Gives consecutive positions the period 1, which divides every other.
static IndexSet withLeastPeriod(const IndexSet &set) {
  if (set.block == set.stride || set.count <= set.block)
    return {set.start, 1, 1, set.count};
  return set;
}

bool isValid(const IndexSet &set, int64_t extent) {
  if (set.count < 0 || set.block < 1 || set.stride < set.block)
    return false;
  return set.count == 0 || (set.start >= 0 && set.start < extent &&
                            set.count <= countBelow(set, extent));
}

bool mayIntersect(const IndexSet &lhs, const IndexSet &rhs) {
  return lhs.count && rhs.count && lhs.start < getEnd(rhs) &&
         rhs.start < getEnd(lhs);
}

namespace {
/// Cuts the set with the shorter period to each block of the other. The blocks
/// of one common period stand for all, so the extent does not affect the cost.
class Intersection {
public:
  Intersection(const IndexSet &held, const IndexSet &wanted)
      : coarseSide(held.stride >= wanted.stride ? Held : Wanted),
        coarse(coarseSide == Held ? held : wanted),
        fine(coarseSide == Held ? wanted : held) {}

  std::vector<Piece> compute() && {
    int64_t begin = countBelow(coarse, std::max(coarse.start, fine.start));
    int64_t end = countBelow(coarse, std::min(getEnd(coarse), getEnd(fine)));
    Blocks blocks = splitAtBlocks(coarse, begin, end);
    cut(begin, blocks.begin - begin, once);

    int64_t divisor = std::gcd(coarse.stride, fine.stride);
    int64_t period = fine.stride / divisor; // In coarse blocks.
    for (int64_t phase = 0; phase < std::min(period, blocks.count); ++phase) {
      // A period that does not repeat may be too long for 64 bits.
      Piece::Loop periods = once;
      if (int64_t count = ceilDiv(blocks.count - phase, period); count > 1)
        periods = {count, perSide(period * coarse.block,
                                  coarse.stride / divisor * fine.block)};
      cut(blocks.begin + phase * coarse.block, coarse.block, periods);
    }

    cut(blocks.end, end - blocks.end, once);
    return std::move(pieces);
  }

private:
  static constexpr Piece::Loop once{1, {}};

  /// The whole blocks within a range of local indices.
  struct Blocks {
    int64_t begin, end, count;
  };

  static Blocks splitAtBlocks(const IndexSet &set, int64_t begin, int64_t end) {
    int64_t first = std::min(roundUp(begin, set.block), end);
    int64_t count = (end - first) / set.block;
    return {first, first + count * set.block, count};
  }

  PerSide perSide(int64_t ofCoarse, int64_t ofFine) const {
    return coarseSide == Held ? PerSide{ofCoarse, ofFine}
                              : PerSide{ofFine, ofCoarse};
  }

  /// Adds what the fine set has of `length` consecutive coarse positions.
  void cut(int64_t coarseIndex, int64_t length, const Piece::Loop &periods) {
    if (length == 0)
      return;
    int64_t position = getPosition(coarse, coarseIndex);
    auto add = [&](int64_t fineIndex, int64_t run, int64_t repeats) {
      if (run == 0 || repeats == 0)
        return;
      int64_t offset = getPosition(fine, fineIndex) - position;
      append(
          {perSide(coarseIndex + offset, fineIndex),
           {Piece::Loop{run, perSide(1, 1)},
            Piece::Loop{repeats, perSide(fine.stride, fine.block)}, periods}});
    };
    int64_t begin = countBelow(fine, position);
    int64_t end = countBelow(fine, position + length);
    Blocks blocks = splitAtBlocks(fine, begin, end);
    add(begin, blocks.begin - begin, 1);
    add(blocks.begin, fine.block, blocks.count);
    add(blocks.end, end - blocks.end, 1);
  }

  void append(Piece piece) {
    piece.starts[Packed] = packedCount;
    int64_t size = 1;
    for (Piece::Loop &loop : piece.loops) {
      loop.strides[Packed] = size;
      size *= loop.count;
    }
    packedCount += size;
    pieces.push_back(piece);
  }

  Side coarseSide;
  IndexSet coarse, fine;
  std::vector<Piece> pieces;
  int64_t packedCount = 0;
};
} // namespace

std::vector<Piece> intersect(const IndexSet &held, const IndexSet &wanted) {
  if (!mayIntersect(held, wanted))
    return {};
  return Intersection(withLeastPeriod(held), withLeastPeriod(wanted)).compute();
}

} // namespace attn::runtime
