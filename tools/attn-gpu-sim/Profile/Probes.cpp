//===- Probes.cpp - The instructions that only a slice has ----------------===//

#include "Profile/Probes.h"

#include "PTX/Decoder.h"
#include "Profile/CountingBlock.h"
#include "Profile/PlainBarriers.h"

#include <cstring>

namespace attn::sim {

static void decodeTally(Decoder &decoder) {
  Work work{decoder.getImmediate(0), decoder.getImmediate(1),
            decoder.getImmediate(2), /*sectors=*/0, decoder.getImmediate(3)};
  bool converges = decoder.take("sync");
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!converges || warp.converge(lanes))
      CountingBlock::of(warp).getWork(warp) += work;
  });
}

static Use takeUse(Decoder &decoder) {
  std::string_view use = decoder.takeAny({"read", "write", "update"});
  return {use != "write", use != "read"};
}

static std::byte *locateGlobal(Warp &warp, unsigned lane, uint64_t address,
                               uint64_t bytes) {
  return findGlobal(warp.getBlock().launch, lane, address, bytes)
      .translate(address);
}

/// Stores zeros, for neighbouring lanes at once.
static void clear(Warp &warp, LaneMask lanes, const uint64_t *addresses,
                  int64_t offset, unsigned bytes) {
  while (lanes) {
    unsigned lane = std::countr_zero(lanes);
    uint64_t first = addresses[lane], end = first;
    for (; lanes && addresses[std::countr_zero(lanes)] == end;
         lanes &= lanes - 1)
      end += bytes;
    clearSparingly(locateGlobal(warp, lane, first + offset, end - first),
                   end - first);
  }
}

template <typename T, typename Test>
static LaneMask findLanes(const T *values, Test test) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= LaneMask(test(values[lane])) << lane;
  return lanes;
}

static void decodeLaneAccess(Decoder &decoder) {
  Use use = takeUse(decoder);
  bool clears = decoder.take("clear"), isGeneric = decoder.take("generic");
  const Operand &bytes = decoder.getOperand(1);
  bool hasVaryingSize = bytes.kind != Operand::Immediate || !bytes.literal.bits;
  Address address = decoder.bindAddress(0, Space::Global);
  Slot size = decoder.bindSource(1, types::b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    const auto *addresses = warp.getLanes<uint64_t>(address.base);
    const auto *sizes = warp.getLanes<uint32_t>(size);
    // A generic address may be in another space, and a copy may read nothing.
    if (isGeneric)
      lanes &= findLanes(addresses, GlobalMemory::isDeviceAddress);
    if (hasVaryingSize)
      lanes &= findLanes(sizes, [](uint32_t bytes) { return bytes != 0; });
    CountingBlock::of(warp).countLanes(warp, lanes, addresses, address.offset,
                                       use);
    if (clears)
      clear(warp, lanes, addresses, address.offset, sizes[0]);
  });
}

/// Emits `step(block, warp, lane, address)` for each lane, with the address of
/// the first operand.
template <typename Step>
static void emitForEachLane(Decoder &decoder, Space space, Step step) {
  Address address = decoder.bindAddress(0, space);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      step(CountingBlock::of(warp), warp, lane,
           computeAddress(warp, address, lane));
    });
  });
}

static void decodeRange(Decoder &decoder) {
  Use use = takeUse(decoder);
  Slot size = decoder.bindSource(1, types::b32);
  emitForEachLane(
      decoder, Space::Global,
      [=](CountingBlock &block, Warp &warp, unsigned lane, uint64_t address) {
        block.countRange(warp, address, warp.getLanes<uint32_t>(size)[lane],
                         use);
      });
}

static void decodeBox(Decoder &decoder) {
  Use use = takeUse(decoder);
  std::vector<Slot> coordinates =
      decoder.bindCoordinates(0, decoder.getOperand(0).elements.size());
  emitForEachLane(
      decoder, Space::Global,
      [=](CountingBlock &block, Warp &warp, unsigned lane, uint64_t map) {
        TensorMap::Corner corner = {};
        for (size_t axis = 0; axis < coordinates.size(); ++axis)
          corner[axis] = warp.getLanes<int32_t>(coordinates[axis])[lane];
        block.countBox(warp, lane, map, corner, use);
      });
}

static void decodeFetch(Decoder &decoder) {
  Address source = decoder.bindAddress(1, Space::Global);
  Slot size = decoder.bindSource(2, types::b32),
       usedSize = decoder.bindSource(3, types::b32);
  emitForEachLane(
      decoder, Space::Shared,
      [=](CountingBlock &block, Warp &warp, unsigned lane, uint64_t address) {
        uint32_t bytes = warp.getLanes<uint32_t>(size)[lane],
                 used =
                     std::min(warp.getLanes<uint32_t>(usedSize)[lane], bytes);
        std::byte *to = findPlainShared(block, lane, address, bytes);
        std::memset(to + used, 0, bytes - used);
        if (used)
          std::memcpy(to,
                      locateGlobal(warp, lane,
                                   computeAddress(warp, source, lane), used),
                      used);
      });
}

static void decodeHandOver(Decoder &decoder) {
  auto step = decoder.takeAny({"publish", "follow"}) == "publish"
                  ? &CountingBlock::publishTicket
                  : &CountingBlock::followTicket;
  Address address = decoder.bindAddress(0, Space::Shared);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    (CountingBlock::of(warp).*
     step)(warp, computeAddress(warp, address, std::countr_zero(lanes)));
  });
}

static void decodeTicket(Decoder &decoder) {
  if (decoder.take("taken"))
    return decoder.emit(
        [](Warp &warp, LaneMask) { CountingBlock::of(warp).endTicket(); });
  decoder.require({"take"});
  bool startsItem = decoder.take("start");
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    // Several lanes at a counter reserve places, as in a list.
    CountingBlock::of(warp).beginTicket(warp, startsItem &&
                                                  std::has_single_bit(lanes));
  });
}

static void decodeRerun(Decoder &decoder) {
  unsigned label =
      decoder.builder.findLabel(decoder.getOperand(0).name)->number;
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (CountingBlock::of(warp).hasRunBefore())
      warp.branch(lanes, label);
  });
}

bool decodeProbe(Decoder &decoder) {
  if (decoder.take("rerun"))
    decodeRerun(decoder);
  else if (decoder.getName() != "probe")
    return decodePlainBarrier(decoder);
  else if (decoder.take("tally"))
    decodeTally(decoder);
  else if (decoder.take("lanes"))
    decodeLaneAccess(decoder);
  else if (decoder.take("range"))
    decodeRange(decoder);
  else if (decoder.take("box"))
    decodeBox(decoder);
  else if (decoder.take("fetch"))
    decodeFetch(decoder);
  else if (decoder.has("publish") || decoder.has("follow"))
    decodeHandOver(decoder);
  else
    decodeTicket(decoder);
  decoder.finish();
  return true;
}

} // namespace attn::sim
