//===- PlainBarriers.cpp - The mbarriers of a slice -----------------------===//

#include "Profile/PlainBarriers.h"

#include "PTX/Decoder.h"

namespace attn::sim {
namespace {

/// It lies in shared memory, as on a GPU.
struct PlainBarrier {
  uint64_t expected : 20, pending : 20, phase : 24;
};

static_assert(sizeof(PlainBarrier) == MBarrierTable::objectBytes);

} // namespace

static PlainBarrier &locate(Warp &warp, const Address &address, unsigned lane) {
  uint64_t value = computeAddress(warp, address, lane);
  if (address.space == Space::Generic)
    value -= getWindow(Space::Shared);
  return *reinterpret_cast<PlainBarrier *>(
      findPlainShared(warp.getBlock(), lane, value, sizeof(PlainBarrier)));
}

static void decodeInit(Decoder &decoder) {
  Address address = decoder.bindAddress(0, decoder.takeSpace());
  Slot count = decoder.bindSource(1, types::b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      uint32_t arrivals = warp.getLanes<uint32_t>(count)[lane];
      locate(warp, address, lane) = {arrivals, arrivals, 0};
    });
  });
}

static void decodeArrival(Decoder &decoder, bool hasToken) {
  Address address = decoder.bindAddress(hasToken, decoder.takeSpace());
  Slot count = decoder.countOperands() > 2 && !decoder.has("expect_tx")
                   ? decoder.bindSource(2, types::b32)
                   : decoder.builder.getConstantSlot(1, 32);
  Slot token = hasToken ? decoder.bindResult(0, types::b64)
                        : decoder.builder.getTemporarySlot(64);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      PlainBarrier &barrier = locate(warp, address, lane);
      warp.getLanes<uint64_t>(token)[lane] = barrier.phase;
      barrier.pending -= warp.getLanes<uint32_t>(count)[lane];
      if (barrier.pending)
        return;
      barrier.pending = barrier.expected;
      ++barrier.phase;
      warp.getBlock().noteProgress();
    });
  });
}

/// The first lane waits for all.
static void decodeWait(Decoder &decoder, bool suspends) {
  Address address = decoder.bindAddress(1, decoder.takeSpace());
  Slot phase = decoder.bindSource(2, types::b32),
       result = decoder.bindResult(0, types::pred);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    unsigned lane = std::countr_zero(lanes);
    bool hasPassed = locate(warp, address, lane).phase % 2 !=
                     warp.getLanes<uint32_t>(phase)[lane] % 2;
    warp.setPredicate(result, lanes, hasPassed ? allLanes : 0);
    if (!hasPassed)
      suspends ? warp.retryLater() : warp.yield();
  });
}

bool decodePlainBarrier(Decoder &decoder) {
  if (decoder.getName() != "mbarrier" && !decoder.has("mbarrier"))
    return false;
  if (decoder.has("init"))
    decodeInit(decoder);
  else if (decoder.has("noinc"))
    decodeArrival(decoder, /*hasToken=*/false);
  else if (decoder.has("arrive") && decoder.getName() == "mbarrier")
    decodeArrival(decoder, /*hasToken=*/true);
  else if (decoder.has("try_wait") || decoder.has("test_wait"))
    decodeWait(decoder, /*suspends=*/decoder.has("try_wait"));
  return true;
}

} // namespace attn::sim
