//===- MBarrier.cpp - mbarrier and cp.async.mbarrier.arrive ---------------===//

#include "Instructions/Families.h"

namespace attn::sim {

static Address bindBarrier(Decoder &decoder, size_t index) {
  decoder.require({"b64"});
  Space space = decoder.takeSpace();
  if (space != Space::Shared && space != Space::Generic)
    decoder.refuse("an mbarrier must be in shared memory");
  return decoder.bindAddress(index, space);
}

/// The default semantics are the only ones here, and no scope is any wider.
static void takeOrder(Decoder &decoder, std::string_view semantics) {
  decoder.take(semantics);
  decoder.takeAny({"cta", "cluster"});
}

static uint32_t locate(Warp &warp, const Address &address, unsigned lane) {
  return findShared(warp, address, lane, MBarrierTable::objectBytes,
                    MBarrierTable::objectBytes);
}

/// Emits `update(warp, lane, barrier)` for each lane.
template <typename Update>
static void emitUpdate(Decoder &decoder, Address address, Update update) {
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    Block &block = warp.getBlock();
    forEachBit(lanes, [&](unsigned lane) {
      update(warp, lane,
             block.mbarriers.get(warp.getAgent(lane),
                                 locate(warp, address, lane)));
    });
    block.noteProgress();
  });
}

static void decodeInit(Decoder &decoder) {
  Address address = bindBarrier(decoder, 0);
  Slot count = decoder.bindSource(1, types::b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      warp.getBlock().mbarriers.create(warp.getAgent(lane),
                                       locate(warp, address, lane),
                                       warp.getLanes<uint32_t>(count)[lane]);
    });
  });
}

static void decodeInvalidation(Decoder &decoder) {
  Address address = bindBarrier(decoder, 0);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      warp.getBlock().mbarriers.invalidate(warp.getAgent(lane),
                                           locate(warp, address, lane));
    });
  });
}

static void decodeArrival(Decoder &decoder) {
  takeOrder(decoder, "release");
  bool expectsBytes = decoder.take("expect_tx");
  Address address = bindBarrier(decoder, 1);
  Slot count = decoder.builder.getConstantSlot(1, 32),
       bytes = decoder.builder.getConstantSlot(0, 32);
  if (expectsBytes || decoder.countOperands() > 2) {
    decoder.requireTarget(90);
    (expectsBytes ? bytes : count) = decoder.bindSource(2, types::b32);
  }
  Slot token = decoder.bindResult(0, types::b64);
  emitUpdate(decoder, address,
             [=](Warp &warp, unsigned lane, MBarrier &barrier) {
               warp.getLanes<uint64_t>(token)[lane] = barrier.getPhase();
               warp.getBlock().ordering.release(warp.getIndex(), 1u << lane,
                                                barrier.getOpenClock());
               barrier.expectBytes(warp.getLanes<uint32_t>(bytes)[lane]);
               barrier.arrive(warp.getLanes<uint32_t>(count)[lane]);
             });
}

static void decodeExpectation(Decoder &decoder) {
  decoder.requireTarget(90);
  takeOrder(decoder, "relaxed");
  Address address = bindBarrier(decoder, 0);
  Slot bytes = decoder.bindSource(1, types::b32);
  emitUpdate(decoder, address,
             [=](Warp &warp, unsigned lane, MBarrier &barrier) {
               barrier.expectBytes(warp.getLanes<uint32_t>(bytes)[lane]);
             });
}

static void decodeCopyArrival(Decoder &decoder) {
  decoder.require({"async", "mbarrier", "arrive"});
  bool isCounted = decoder.take("noinc");
  emitUpdate(decoder, bindBarrier(decoder, 0),
             [=](Warp &warp, unsigned lane, MBarrier &barrier) {
               Block &block = warp.getBlock();
               SharedMemory::Stamp stamp{block.ordering.tick(), warp.getLine(),
                                         barrier.getActor()};
               warp.copies.handOver(block.shared, lane, stamp);
               barrier.arriveLater(stamp, isCounted);
             });
}

namespace {
struct Wait {
  unsigned getParity(Warp &warp, unsigned lane) const {
    if (!isParity)
      return warp.getLanes<uint64_t>(phase)[lane] % 2;
    uint32_t parity = warp.getLanes<uint32_t>(phase)[lane];
    if (parity > 1)
      failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "a parity is 0 or 1, not ", parity);
    return parity;
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    Block &block = warp.getBlock();
    PerLane<const MBarrier *> barriers;
    LaneMask passed = 0;
    forEachBit(lanes, [&](unsigned lane) {
      uint32_t offset = locate(warp, address, lane);
      MBarrier &barrier = block.mbarriers.get(warp.getAgent(lane), offset);
      barriers[lane] = &barrier;
      if (barrier.test(getParity(warp, lane)))
        passed |= 1u << lane;
      else
        warp.polledMBarrier = offset;
    });
    // Lanes at one barrier learn together, which is far cheaper.
    for (LaneMask left = passed; left;) {
      const MBarrier *barrier = barriers[std::countr_zero(left)];
      LaneMask peers = 0;
      forEachBit(left, [&](unsigned lane) {
        peers |= LaneMask(barriers[lane] == barrier) << lane;
      });
      block.ordering.acquire(warp.getIndex(), warp.withExitedLanes(peers),
                             barrier->getCompletedClock());
      left &= ~peers;
    }
    warp.setPredicate(result, lanes, passed);
    if (passed != lanes)
      warp.yield();
  }

  bool isParity;
  Address address;
  Slot phase, result;
};
} // namespace

static void decodeWait(Decoder &decoder, bool maySuspend) {
  takeOrder(decoder, "acquire");
  if (maySuspend) {
    decoder.requireTarget(90);
    // The time limit is only a hint.
    if (decoder.countOperands() > 3)
      decoder.bindSource(3, types::b32);
  }
  bool isParity = decoder.take("parity");
  decoder.emit(Wait{isParity, bindBarrier(decoder, 1),
                    decoder.bindSource(2, isParity ? types::b32 : types::b64),
                    decoder.bindResult(0, types::pred)});
}

bool decodeMBarrier(Decoder &decoder) {
  bool isCopy = decoder.getName() == "cp" && decoder.has("mbarrier");
  if (!isCopy && decoder.getName() != "mbarrier")
    return false;
  decoder.requireTarget(80);
  if (isCopy)
    decodeCopyArrival(decoder);
  else if (decoder.take("init"))
    decodeInit(decoder);
  else if (decoder.take("inval"))
    decodeInvalidation(decoder);
  else if (decoder.take("arrive"))
    decodeArrival(decoder);
  else if (decoder.take("expect_tx"))
    decodeExpectation(decoder);
  else if (decoder.take("try_wait"))
    decodeWait(decoder, /*maySuspend=*/true);
  else if (decoder.take("test_wait"))
    decodeWait(decoder, /*maySuspend=*/false);
  else
    decoder.refuse();
  return true;
}

} // namespace attn::sim
