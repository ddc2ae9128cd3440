//===- Barrier.cpp - Barriers of a block and of a warp --------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

static void decodeWarpBarrier(Decoder &decoder) {
  decoder.require({"sync"});
  Slot members = decoder.bindSource(0, types::b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (warp.convergeMembers(lanes, members))
      warp.getBlock().ordering.synchronizeLanes(warp.getIndex());
  });
}

/// Binds the barrier's number and its optional thread count, which are the
/// operands in [first, last). Lanes vote with the predicate `votes`.
static void emitArrival(Decoder &decoder, size_t first, size_t last, bool waits,
                        Slot votes) {
  Slot barrier = decoder.bindSource(first, types::b32);
  std::optional<Slot> threads;
  if (last - first > 1)
    threads = decoder.bindSource(first + 1, types::b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.converge(lanes))
      return;
    auto read = [&](Slot slot) {
      return warp.getLanes<uint32_t>(slot)[std::countr_zero(lanes)];
    };
    warp.getBlock().arrive(
        warp, {read(barrier),
               threads ? std::optional(read(*threads)) : std::nullopt,
               waits,
               {unsigned(std::popcount(warp.getPredicate(votes) & lanes)),
                unsigned(std::popcount(lanes))}});
  });
}

static void decodeReduction(Decoder &decoder) {
  std::string_view reduction = decoder.takeAny({"popc", "and", "or"});
  Type type = decoder.takeType();
  size_t last = decoder.countOperands() - 1;
  emitArrival(decoder, 1, last, /*waits=*/true,
              decoder.bindSource(last, types::pred));
  Slot result = decoder.bindResult(0, type);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    auto [yes, all] = warp.barrierVotes;
    if (type == types::pred)
      return warp.setPredicate(
          result, lanes,
          (reduction == "and" ? yes == all : yes > 0) ? allLanes : 0);
    warp.broadcast(result, lanes, yes);
  });
}

bool decodeBarrier(Decoder &decoder) {
  if (!decoder.isAnyOf({"bar", "barrier"}))
    return false;
  decoder.take("cta");
  decoder.take("aligned");
  if (decoder.take("warp"))
    decodeWarpBarrier(decoder);
  else if (decoder.take("red"))
    decodeReduction(decoder);
  else
    emitArrival(decoder, 0, decoder.countOperands(),
                decoder.takeAny({"sync", "arrive"}) == "sync",
                decoder.builder.getConstantSlot(false, 1));
  return true;
}

} // namespace attn::sim
