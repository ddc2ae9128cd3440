//===- WarpExchange.cpp - shfl, vote, elect and activemask ----------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {
namespace {

enum class ShuffleMode { Up, Down, Butterfly, Index };

struct Shuffle {
  /// Returns the lane to read, or nothing if it lies outside the segment.
  std::optional<unsigned> findSource(int lane, int operand, int control) const {
    int segmentMask = control >> 8 & 31;
    int first = lane & segmentMask;
    int bound = first | (control & 31 & ~segmentMask);
    operand &= 31;
    int source = mode == ShuffleMode::Up     ? lane - operand
                 : mode == ShuffleMode::Down ? lane + operand
                 : mode == ShuffleMode::Butterfly
                     ? lane ^ operand
                     : first | (operand & ~segmentMask);
    bool isInside = mode == ShuffleMode::Up ? source >= bound : source <= bound;
    return isInside ? std::optional<unsigned>(source) : std::nullopt;
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeMembers(lanes, members))
      return;
    LaneReader<uint32_t> values(warp, value), operands(warp, operand),
        controls(warp, control);
    PerLane<uint32_t> received;
    LaneMask inside = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      std::optional<unsigned> source =
          findSource(lane, operands[lane], controls[lane]);
      inside |= LaneMask(source.has_value()) << lane;
      // What an absent lane gives is undefined, so it is poison.
      unsigned from = source.value_or(lane);
      received[lane] = lanes >> from & 1 ? values[from] : ~uint32_t(0);
    }
    warp.setLanes(result, lanes, received);
    warp.setPredicate(isInside, lanes, inside);
  }

  ShuffleMode mode;
  Slot value, operand, control, members, result, isInside;
};

} // namespace

static void decodeShuffle(Decoder &decoder) {
  decoder.require({"sync", "b32"});
  ShuffleMode mode = ShuffleMode::Index;
  if (decoder.take("up"))
    mode = ShuffleMode::Up;
  else if (decoder.take("down"))
    mode = ShuffleMode::Down;
  else if (decoder.take("bfly"))
    mode = ShuffleMode::Butterfly;
  else
    decoder.require({"idx"});
  std::span<const Operand> results = decoder.getElements(0);
  decoder.emit(Shuffle{
      mode, decoder.bindSource(1, types::b32),
      decoder.bindSource(2, types::b32), decoder.bindSource(3, types::b32),
      decoder.bindSource(4, types::b32),
      decoder.bindResult(results[0], types::b32),
      results.size() > 1 ? decoder.bindResult(results[1], types::pred)
                         : decoder.builder.getTemporarySlot(1)});
}

static void decodeVote(Decoder &decoder) {
  decoder.require({"sync"});
  std::string_view mode = decoder.takeAny({"all", "any", "uni", "ballot"});
  Type type = decoder.takeType();
  Slot votes = decoder.bindSource(1, types::pred),
       members = decoder.bindSource(2, types::b32);
  Slot result = decoder.bindResult(0, type);
  bool ifAll = mode == "all" || mode == "uni", ifNone = mode == "uni",
       ifAny = mode == "any";
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.convergeMembers(lanes, members))
      return;
    PerLane<uint32_t> ballots;
    LaneMask outcomes = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      LaneMask voters = warp.getLanes<LaneMask>(members)[lane] & lanes;
      LaneMask yes = ballots[lane] = warp.getPredicate(votes) & voters;
      outcomes |= LaneMask((ifAll && yes == voters) || (yes ? ifAny : ifNone))
                  << lane;
    }
    if (type == types::pred)
      warp.setPredicate(result, lanes, outcomes);
    else
      warp.setLanes(result, lanes, ballots);
  });
}

static void decodeActiveMask(Decoder &decoder) {
  Slot result = decoder.bindResult(0, decoder.takeType());
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    warp.broadcast(result, lanes, lanes);
  });
}

static void decodeElection(Decoder &decoder) {
  decoder.requireTarget(90);
  decoder.require({"sync"});
  std::span<const Operand> results = decoder.getElements(0);
  if (results.size() != 2)
    decoder.refuse("expected a lane and a predicate as results");
  Slot members = decoder.bindSource(1, types::b32),
       leader = decoder.bindResult(results[0], types::b32),
       isLeader = decoder.bindResult(results[1], types::pred);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.convergeMembers(lanes, members))
      return;
    PerLane<uint32_t> leaders;
    LaneMask elected = 0;
    forEachBit(lanes, [&](unsigned lane) {
      leaders[lane] =
          std::countr_zero(warp.getLanes<LaneMask>(members)[lane] & lanes);
      elected |= 1u << leaders[lane];
    });
    warp.setLanes(leader, lanes, leaders);
    warp.setPredicate(isLeader, lanes, elected);
  });
}

bool decodeWarpExchange(Decoder &decoder) {
  if (decoder.getName() == "shfl")
    decodeShuffle(decoder);
  else if (decoder.getName() == "vote")
    decodeVote(decoder);
  else if (decoder.getName() == "elect")
    decodeElection(decoder);
  else if (decoder.getName() == "activemask")
    decodeActiveMask(decoder);
  else
    return false;
  return true;
}

} // namespace attn::sim
