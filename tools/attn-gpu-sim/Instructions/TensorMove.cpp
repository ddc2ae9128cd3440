//===- TensorMove.cpp - tcgen05, but for its products ---------------------===//

#include "Instructions/Families.h"

namespace attn::sim {

namespace {
struct Place {
  unsigned lane, column;
};

struct Shape {
  std::string_view name;
  /// Those of tensor memory, and of one repetition.
  unsigned lanes, columns;
  Place (*locate)(unsigned thread, unsigned index);
};
} // namespace

static constexpr Shape shapes[] = {
    {"32x32b", 32, 1, [](unsigned t, unsigned v) { return Place{t, v}; }},
    {"16x64b", 16, 2,
     [](unsigned t, unsigned v) {
       return Place{t / 4 + t % 2 * 8, t / 2 % 2 + 2 * v};
     }},
    {"16x128b", 16, 4,
     [](unsigned t, unsigned v) {
       return Place{t / 4 + v % 2 * 8, t % 4 + v / 2 * 4};
     }},
    {"16x256b", 16, 8, [](unsigned t, unsigned v) {
       return Place{t / 4 + v / 2 % 2 * 8, t % 4 * 2 + v % 2 + v / 4 * 8};
     }}};

static uint32_t getUniform(Warp &warp, Slot slot) {
  const auto &values = *warp.getLanes<PerLane<uint32_t>>(slot);
  if (std::ranges::count(values, values[0]) != warpSize)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "the threads of the warp disagree on an operand");
  return values[0];
}

template <typename Step>
static void emitForWholeWarp(Decoder &decoder, Step step) {
  decoder.require({"sync", "aligned"});
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (warp.convergeFully(lanes))
      step(warp, warp.getBlock().tensorMemory);
  });
}

static void decodeTransfer(Decoder &decoder, bool isStore) {
  const Shape *shape = std::ranges::find_if(
      shapes, [&](const Shape &each) { return decoder.take(each.name); });
  if (shape == std::end(shapes))
    decoder.refuse("expected 32x32b, 16x64b, 16x128b or 16x256b");
  unsigned repeats = 1, perRepeat = shape->lanes * shape->columns / warpSize;
  while (!decoder.take("x" + std::to_string(repeats)))
    if ((repeats *= 2) * perRepeat > 128)
      decoder.refuse("expected a power of two of repetitions, in at most 128 "
                     "registers");
  decoder.require({"b32"});
  unsigned count = repeats * perRepeat;
  Address address = bindTensorAddress(decoder, !isStore);
  std::vector<Slot> slots = isStore ? decoder.bindSources(1, types::b32, count)
                                    : decoder.bindResults(0, types::b32, count);
  std::vector<uint32_t> offsets;
  for (unsigned index = 0; index < count * warpSize; ++index) {
    Place place = shape->locate(index % warpSize, index / warpSize);
    offsets.push_back(place.lane * TensorMemory::columnCount + place.column);
  }
  emitForWholeWarp(decoder, [=](Warp &warp, TensorMemory &memory) {
    uint32_t first = getUniform(warp, address.base) + address.offset;
    TensorMemory::Range range{first >> 16, shape->lanes, first & 0xFFFF,
                              repeats * shape->columns};
    memory.startTransfer(warp.getIndex(), warp.getLine(), range, isStore);
    uint32_t *words = memory.getLane(range.lane) + range.column;
    const uint32_t *offset = offsets.data();
    for (Slot slot : slots)
      for (uint32_t &value : *warp.getLanes<PerLane<uint32_t>>(slot))
        isStore ? words[*offset++] = value : value = words[*offset++];
  });
}

static void decodeAllocation(Decoder &decoder) {
  decoder.require({"cta_group::1", "b32"});
  Address address = decoder.bindAddress(0, decoder.takeSpace());
  Slot columns = decoder.bindSource(1, types::b32);
  emitForWholeWarp(decoder, [=](Warp &warp, TensorMemory &memory) {
    std::optional<uint32_t> first = memory.allocate(getUniform(warp, columns));
    if (!first)
      return warp.retryLater();
    SharedMemory::Agent agent = warp.getAgent();
    agent.isCollective = true;
    // As a copy it needs no proxy fence, and Triton has none before TMA reuses
    // these bytes.
    SharedMemory &shared = warp.getBlock().shared;
    constexpr unsigned size = sizeof(*first);
    uint32_t offset = findShared(warp, address, 0, size, size);
    shared.startCopy(agent, offset, size,
                     reinterpret_cast<const std::byte *>(&*first));
    shared.finishCopy(agent, offset, size);
  });
}

static void decodeFreeing(Decoder &decoder) {
  decoder.require({"cta_group::1", "b32"});
  Slot address = decoder.bindSource(0, types::b32),
       columns = decoder.bindSource(1, types::b32);
  emitForWholeWarp(decoder, [=](Warp &warp, TensorMemory &memory) {
    memory.free(warp.getIndex(), getUniform(warp, address),
                getUniform(warp, columns));
    warp.getBlock().noteProgress();
  });
}

static void decodeTensorFence(Decoder &decoder, bool isBefore) {
  decoder.builder.kernel.fencesTensorMemory = true;
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    TensorMemory &memory = warp.getBlock().tensorMemory;
    isBefore ? memory.fenceBeforeSync(warp.getIndex())
             : memory.fenceAfterSync(warp.getIndex(), lanes);
  });
}

Address bindTensorAddress(Decoder &decoder, size_t index) {
  Address address = decoder.bindAddress(index, Space::Generic);
  if (!address.isNarrow)
    decoder.refuse("an address of tensor memory is a register of 32 bits");
  return address;
}

bool decodeTensorMove(Decoder &decoder) {
  if (decoder.getName() != "tcgen05" || decoder.has("mma") ||
      decoder.has("commit"))
    return false;
  decoder.requireAnyTarget({"sm_100a", "sm_103a"});
  if (std::string_view move = decoder.takeAny({"ld", "st"}); !move.empty()) {
    decodeTransfer(decoder, move == "st");
  } else if (std::string_view wait = decoder.takeAny({"wait::ld", "wait::st"});
             !wait.empty()) {
    emitForWholeWarp(decoder, [areStores = wait == "wait::st"](
                                  Warp &warp, TensorMemory &memory) {
      memory.awaitTransfers(warp.getIndex(), areStores);
    });
  } else if (decoder.take("alloc")) {
    decodeAllocation(decoder);
  } else if (decoder.take("dealloc")) {
    decodeFreeing(decoder);
  } else if (decoder.take("relinquish_alloc_permit")) {
    decoder.require({"cta_group::1"});
    emitForWholeWarp(decoder,
                     [](Warp &, TensorMemory &memory) { memory.relinquish(); });
  } else if (decoder.take("fence::before_thread_sync")) {
    decodeTensorFence(decoder, /*isBefore=*/true);
  } else if (decoder.take("fence::after_thread_sync")) {
    decodeTensorFence(decoder, /*isBefore=*/false);
  } else {
    decoder.refuse();
  }
  return true;
}

} // namespace attn::sim
