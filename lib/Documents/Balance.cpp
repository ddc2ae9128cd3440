//===- Balance.cpp - Parts of equal size and equal work -------------------===//
//
// A token's work is its depth in its document. The sequence is cut into as many
// cells as there are parts, and the cells are lined up by rising work. Each
// part then takes a stretch from the light end of that line and one from the
// heavy end, in the proportion that gives it its share of the work.
//
// For one document that is `zigzag`. A stretch crosses at most one border
// between cells, so a part has at most four chunks. Few and long chunks keep
// documents together: a rank fetches only what precedes each in its document.
//
//===----------------------------------------------------------------------===//

#include "attn/Documents/Documents.h"

#include <algorithm>
#include <bit>

namespace attn {
namespace {

/// Pairs of query and key. All ranks must reach the same placement, which
/// floating point would not promise on different processors.
__extension__ using Work = __int128;

/// A part is cut at one of about this many places.
constexpr int64_t cutsPerPart = 128;
/// To miss a share of the work by one in so many is good enough.
constexpr int64_t toleranceDivisor = 64;

/// The work at each position, summed over the entries of the batch.
class WorkProfile {
public:
  WorkProfile(std::span<const int64_t> offsets, int64_t length);

  Work sum(Interval positions) const {
    return sumBelow(positions.end) - sumBelow(positions.begin);
  }

private:
  /// From here on, the documents of all entries start at `starts` in sum.
  struct Step {
    int64_t position;
    Work starts, startsBelow;
  };

  Work sumBelow(int64_t position) const {
    const Step &step =
        std::ranges::upper_bound(steps, position, {}, &Step::position)[-1];
    return Work(position) * (position + 1) / 2 * entries - step.startsBelow -
           step.starts * (position - step.position);
  }

  int64_t entries;
  std::vector<Step> steps{{0, 0, 0}};
};

/// Which cells lie backwards on a line, by which of their halves is heavier.
struct Orientation {
  bool turnsFalling, turnsRising;
};

/// The cells in the order of their work, as one line of tokens.
class Line {
public:
  Line(const WorkProfile &profile, int64_t length, int64_t parts,
       Orientation orientation);

  Work sumBelow(int64_t index) const {
    const Cell &cell = findCell(index);
    return cell.workBelow + profile.sum(cell.locate({cell.index, index}));
  }

  /// Appends the positions of a stretch of the line.
  void locate(Interval stretch, std::vector<Interval> &chunks) const;

private:
  struct Cell {
    int64_t getEnd() const { return index + positions.end - positions.begin; }
    Interval locate(Interval stretch) const {
      int64_t from = stretch.begin - index, to = stretch.end - index;
      return isTurned ? Interval{positions.end - to, positions.end - from}
                      : Interval{positions.begin + from, positions.begin + to};
    }

    Interval positions;
    bool isTurned;
    Work work, workBelow = 0;
    /// Where it starts on the line.
    int64_t index = 0;
  };

  const Cell &findCell(int64_t index) const {
    return std::ranges::upper_bound(cells, index, {}, &Cell::index)[-1];
  }

  const WorkProfile &profile;
  std::vector<Cell> cells;
};

} // namespace

WorkProfile::WorkProfile(std::span<const int64_t> offsets, int64_t length)
    : entries(
          offsets.empty()
              ? 1
              : std::max<int64_t>((offsets.back() + length - 1) / length, 1)) {
  int64_t previous = 0;
  for (int64_t offset : offsets) {
    int64_t position = offset % length;
    steps.push_back({position, std::min(offset - previous, position), 0});
    previous = offset;
  }
  std::ranges::sort(steps, {}, &Step::position);
  for (size_t index = 1; index < steps.size(); ++index) {
    const Step &before = steps[index - 1];
    Step &step = steps[index];
    step.starts += before.starts;
    step.startsBelow =
        before.startsBelow + before.starts * (step.position - before.position);
  }
}

static int64_t getPartSize(int64_t length, int64_t parts, int64_t index) {
  return length / parts + (index < length % parts);
}

Line::Line(const WorkProfile &profile, int64_t length, int64_t parts,
           Orientation orientation)
    : profile(profile) {
  for (int64_t begin = 0, end = 0; begin < length; begin = end) {
    end = begin + getPartSize(length, parts, std::ssize(cells));
    Work work = profile.sum({begin, end});
    bool falls = 2 * profile.sum({begin, (begin + end) / 2}) > work;
    cells.push_back({{begin, end},
                     falls ? orientation.turnsFalling : orientation.turnsRising,
                     work});
  }
  std::ranges::sort(cells, {}, [](const Cell &cell) {
    return std::pair(cell.work, cell.positions.begin);
  });
  for (size_t index = 1; index < cells.size(); ++index) {
    const Cell &before = cells[index - 1];
    cells[index].workBelow = before.workBelow + before.work;
    cells[index].index = before.getEnd();
  }
}

void Line::locate(Interval stretch, std::vector<Interval> &chunks) const {
  while (stretch.begin < stretch.end) {
    const Cell &cell = findCell(stretch.begin);
    int64_t end = std::min(stretch.end, cell.getEnd());
    chunks.push_back(cell.locate({stretch.begin, end}));
    stretch.begin = end;
  }
}

/// Returns how many of its `size` tokens a part takes from the heavy end of
/// what is `left` of the line, which `parts` parts have yet to share.
static int64_t chooseCut(const Line &line, Interval left, int64_t size,
                         int64_t parts) {
  Work low = line.sumBelow(left.begin), high = line.sumBelow(left.end);
  Work share = (high - low) / parts;
  auto getMiss = [&](int64_t heavy) {
    Work work = line.sumBelow(left.begin + size - heavy) - low + high -
                line.sumBelow(left.end - heavy);
    return std::max(work - share, share - work);
  };
  int64_t best = getMiss(size) < getMiss(0) ? size : 0;
  Work least = getMiss(best);
  // One stretch keeps more documents together than two.
  if (least * toleranceDivisor <= share)
    return best;
  // With a power of two, the chunks of a long part are whole tiles.
  auto step =
      int64_t(std::bit_floor(std::max<uint64_t>(size / cutsPerPart, 1)));
  for (int64_t heavy = step; heavy < size; heavy += step) {
    if (Work miss = getMiss(heavy); miss < least) {
      least = miss;
      best = heavy;
    }
  }
  return best;
}

static Chunks join(std::vector<Interval> &pieces) {
  std::ranges::sort(pieces, {}, &Interval::begin);
  Chunks chunks;
  size_t count = 0;
  for (Interval piece : pieces) {
    if (count != 0 && chunks[count - 1].end == piece.begin)
      chunks[count - 1].end = piece.end;
    else
      chunks.at(count++) = piece;
  }
  int64_t end = count == 0 ? 0 : chunks[count - 1].end;
  std::ranges::fill(std::span(chunks).subspan(count), Interval{end, end});
  return chunks;
}

static std::vector<Chunks> deal(const Line &line, int64_t length,
                                int64_t parts) {
  std::vector<Chunks> placement;
  Interval left{0, length};
  std::vector<Interval> pieces;
  for (int64_t part = 0; part < parts; ++part) {
    int64_t size = getPartSize(length, parts, part);
    int64_t heavy = chooseCut(line, left, size, parts - part);
    Interval rest{left.begin + size - heavy, left.end - heavy};
    pieces.clear();
    line.locate({left.begin, rest.begin}, pieces);
    line.locate({rest.end, left.end}, pieces);
    placement.push_back(join(pieces));
    left = rest;
  }
  return placement;
}

static Work findMostWork(const WorkProfile &profile,
                         std::span<const Chunks> placement) {
  Work most = 0;
  for (const Chunks &chunks : placement) {
    Work work = 0;
    for (Interval chunk : chunks)
      work += profile.sum(chunk);
    most = std::max(most, work);
  }
  return most;
}

std::vector<Chunks> balance(std::span<const int64_t> offsets, int64_t length,
                            int64_t parts) {
  std::vector<Chunks> best(parts);
  if (length <= 0)
    return best;
  WorkProfile profile(offsets, length);
  Work total = profile.sum({0, length}), share = total / parts;
  Work least = total + 1;
  // Where both ends of the line are too light or too heavy, no cut meets the
  // share. That seldom happens in every orientation.
  for (Orientation orientation : {Orientation{true, false},
                                  {false, false},
                                  {true, true},
                                  {false, true}}) {
    std::vector<Chunks> placement =
        deal(Line(profile, length, parts, orientation), length, parts);
    if (Work most = findMostWork(profile, placement); most < least) {
      least = most;
      best = std::move(placement);
    }
    if ((least - share) * toleranceDivisor <= 2 * share)
      break;
  }
  return best;
}

} // namespace attn
