//===- AsyncCopy.cpp - cp.async and its groups ----------------------------===//
//
// The bytes land at once, but SharedMemory holds them in flight until the last
// moment that a wait allows. Touching them sooner is an error, not a stale
// value that might happen to be right.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

template <unsigned Size>
static void startCopy(Warp &warp, LaneMask lanes, const Address &to,
                      const Address &from, Slot sourceSize) {
  const auto &usedBytes = *warp.getLanes<PerLane<uint32_t>>(sourceSize);
  LaneMask readers = 0;
  forEachBit(lanes, [&](unsigned lane) {
    if (usedBytes[lane] > Size)
      failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the source size ",
                 usedBytes[lane], " exceeds the copy size ", Size);
    readers |= LaneMask(usedBytes[lane] > 0) << lane;
  });

  MemoryAccess source(warp, from, readers, Size, usedBytes);
  LaneBytes data = {};
  forEachBit(readers, [&](unsigned lane) {
    if (usedBytes[lane] == Size)
      std::memcpy(&data[lane], source.read(lane), Size);
    else
      std::memcpy(&data[lane], source.read(lane), usedBytes[lane]);
  });
  MemoryAccess(warp, to, lanes, Size).startCopy(data);
}

static void decodeAsyncTransfer(Decoder &decoder) {
  bool bypassesL1 = decoder.take("cg");
  takeMemoryHints(decoder);
  if (decoder.takeSpace() != Space::Shared ||
      decoder.takeSpace() != Space::Global)
    decoder.refuse();
  Address to = decoder.bindAddress(0, Space::Shared),
          from = decoder.bindAddress(1, Space::Global);
  uint64_t size = decoder.getImmediate(2);
  if (size != 16 && (bypassesL1 || (size != 4 && size != 8)))
    decoder.refuse(concat("it cannot copy ", size, " bytes"));
  Slot sourceSize =
      decoder.bindSource(decoder.countOperands() > 3 ? 3 : 2, types::b32);
  auto start = size == 4   ? startCopy<4>
               : size == 8 ? startCopy<8>
                           : startCopy<16>;
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    start(warp, lanes, to, from, sourceSize);
  });
}

static void emitCommit(Decoder &decoder) {
  decoder.emit([](Warp &warp, LaneMask lanes) { warp.copies.commit(lanes); });
}

static void emitWait(Decoder &decoder, unsigned pendingGroups) {
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    warp.copies.wait(warp.getBlock().shared, lanes, pendingGroups);
  });
}

bool decodeAsyncCopy(Decoder &decoder) {
  if (decoder.getName() != "cp" || decoder.has("bulk") ||
      decoder.has("mbarrier") || !decoder.take("async"))
    return false;
  decoder.requireTarget(80);
  if (decoder.take("commit_group")) {
    emitCommit(decoder);
  } else if (decoder.take("wait_group")) {
    emitWait(decoder, decoder.getImmediate(0));
  } else if (decoder.take("wait_all")) {
    emitCommit(decoder);
    emitWait(decoder, 0);
  } else {
    decodeAsyncTransfer(decoder);
  }
  return true;
}

} // namespace attn::sim
