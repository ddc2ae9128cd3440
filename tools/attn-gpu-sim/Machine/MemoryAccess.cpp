//===- MemoryAccess.cpp - Checked accesses by the lanes of a warp ---------===//

#include "Machine/MemoryAccess.h"

#include <cstring>

namespace attn::sim {

MemoryAccess::MemoryAccess(Warp &warp, const Address &address, LaneMask lanes,
                           unsigned size)
    : warp(warp), shared(warp.getBlock().shared), agent(warp.getAgent()),
      size(size) {
  computeAddresses(address, lanes);
  if (address.space == Space::Shared)
    locateShared(lanes);
  else if (address.space == Space::Global)
    locateGlobal(lanes, nullptr);
  else if (address.space == Space::Generic)
    locateGeneric(lanes);
  else
    locatePrivate(lanes, address.space);
}

void MemoryAccess::locateGeneric(LaneMask lanes) {
  for (Space space : {Space::Local, Space::Parameter}) {
    LaneMask inside = leaveWindow(lanes, space);
    locatePrivate(inside, space);
    lanes &= ~inside;
  }
  LaneMask inShared = leaveWindow(lanes, Space::Shared);
  locateShared(inShared);
  locateGlobal(lanes & ~inShared, nullptr);
}

MemoryAccess::MemoryAccess(Warp &warp, const Address &address, LaneMask lanes,
                           unsigned size, const PerLane<uint32_t> &usedBytes)
    : warp(warp), shared(warp.getBlock().shared), agent(warp.getAgent()),
      size(size) {
  computeAddresses(address, lanes);
  locateGlobal(lanes, usedBytes.data());
}

void MemoryAccess::computeAddresses(const Address &address, LaneMask lanes) {
  const uint32_t *narrow = warp.getLanes<uint32_t>(address.base);
  const uint64_t *wide = warp.getLanes<uint64_t>(address.base);
  int64_t offset = address.offset;
  PerLane<uint64_t> sums;
  if (address.isNarrow)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      sums[lane] = uint32_t(narrow[lane] + offset);
  else
    for (unsigned lane = 0; lane < warpSize; ++lane)
      sums[lane] = wide[lane] + offset;
  addresses = sums;

  uint64_t anyBits = 0;
  for (uint64_t sum : sums)
    anyBits |= sum;
  if (anyBits & (size - 1))
    forEachBit(lanes, [&](unsigned lane) {
      if (sums[lane] & (size - 1))
        failInLane(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access to ",
                   size, " bytes at ", toHex(sums[lane]));
    });
}

/// Returns the lanes that point into `space`, and converts their addresses.
LaneMask MemoryAccess::leaveWindow(LaneMask lanes, Space space) {
  LaneMask inside = 0;
  forEachBit(lanes, [&](unsigned lane) {
    if (addresses[lane] - getWindow(space) >= windowBytes)
      return;
    addresses[lane] -= getWindow(space);
    inside |= 1u << lane;
  });
  return inside;
}

static void checkRange(unsigned lane, const char *space, uint64_t offset,
                       uint64_t size, uint64_t limit) {
  if (offset >= limit || offset + size > limit)
    failInLane(lane, CUDA_ERROR_ILLEGAL_ADDRESS, "access to ", size,
               " bytes is out of range: offset ", int64_t(offset), " of ",
               limit, " bytes of ", space, " memory");
}

uint64_t computeAddress(Warp &warp, const Address &address, unsigned lane) {
  if (address.isNarrow)
    return uint32_t(warp.getLanes<uint32_t>(address.base)[lane] +
                    address.offset);
  return warp.getLanes<uint64_t>(address.base)[lane] + address.offset;
}

void checkAlignment(unsigned lane, uint64_t address, unsigned alignment) {
  if (address % alignment)
    failInLane(lane, CUDA_ERROR_MISALIGNED_ADDRESS,
               "misaligned address: ", toHex(address), " is not a multiple of ",
               alignment);
}

uint32_t findShared(Warp &warp, const Address &address, unsigned lane,
                    uint64_t size, unsigned alignment) {
  uint64_t value = computeAddress(warp, address, lane);
  if (address.space == Space::Generic)
    value -= getWindow(Space::Shared);
  checkAlignment(lane, value, alignment);
  uint64_t offset = value - SharedMemory::firstAddress;
  checkRange(lane, "shared", offset, size, warp.getBlock().shared.getSize());
  return offset;
}

const GlobalMemory::Allocation &findGlobal(const Launch &launch, unsigned lane,
                                           uint64_t address, uint64_t size) {
  const GlobalMemory::Allocation *allocation =
      launch.memory.find(address, size);
  if (!allocation)
    failInLane(lane, CUDA_ERROR_ILLEGAL_ADDRESS, "access to ",
               launch.memory.explainMiss(address, size));
  if (!launch.reachableDevices[allocation->device])
    failInLane(lane, CUDA_ERROR_ILLEGAL_ADDRESS, toHex(address),
               " belongs to device ", allocation->device,
               ", and peer access is not enabled");
  return *allocation;
}

std::byte *findPlainShared(Block &block, unsigned lane, uint64_t address,
                           uint64_t size) {
  uint64_t offset = address - SharedMemory::firstAddress;
  checkRange(lane, "shared", offset, size, block.plainShared.size());
  return &block.plainShared[offset];
}

TensorMap findTensorMap(const Block &block, unsigned lane, uint64_t address) {
  checkAlignment(lane, address, TensorMap::alignment);
  uint64_t offset = address - getWindow(Space::Parameter);
  bool isParameter = offset < windowBytes &&
                     offset + sizeof(CUtensorMap) <= block.parameters.size();
  if (!isParameter && !GlobalMemory::isDeviceAddress(address))
    failInLane(
        lane, CUDA_ERROR_ILLEGAL_ADDRESS, toHex(address),
        " is not the generic address of a parameter or of global memory");
  TensorMap map;
  std::memcpy(&map,
              isParameter
                  ? &block.parameters[offset]
                  : findGlobal(block.launch, lane, address, sizeof(CUtensorMap))
                        .translate(address),
              sizeof(map));
  return map;
}

void MemoryAccess::locateShared(LaneMask lanes) {
  if (Block &block = warp.getBlock(); !block.plainShared.empty())
    return forEachBit(lanes, [&](unsigned lane) {
      pointers[lane] = findPlainShared(block, lane, addresses[lane], size);
    });
  sharedLanes = lanes;
  unsigned limit = shared.getSize();
  forEachBit(lanes, [&](unsigned lane) {
    uint64_t offset = addresses[lane] - SharedMemory::firstAddress;
    checkRange(lane, "shared", offset, size, limit);
    sharedOffsets[lane] = offset;
  });
  warp.getBlock().countSharedAccess(warp, lanes, sharedOffsets, size);
}

void MemoryAccess::locateGlobal(LaneMask lanes, const uint32_t *usedBytes) {
  const Launch &launch = warp.getBlock().launch;
  const GlobalMemory::Allocation *allocation = nullptr;
  forEachBit(lanes, [&](unsigned lane) {
    uint64_t address = addresses[lane];
    unsigned count = usedBytes ? usedBytes[lane] : size;
    if (!allocation || !allocation->contains(address, count))
      allocation = &findGlobal(launch, lane, address, count);
    pointers[lane] = allocation->translate(address);
  });
  warp.getBlock().countGlobalAccess(lanes, addresses);
}

void MemoryAccess::locatePrivate(LaneMask lanes, Space space) {
  bool isLocal = space == Space::Local;
  forEachBit(lanes, [&](unsigned lane) {
    std::span<std::byte> memory =
        isLocal ? warp.getLocalMemory(lane) : warp.getBlock().parameters;
    checkRange(lane, isLocal ? "local" : "parameter", addresses[lane], size,
               memory.size());
    pointers[lane] = &memory[addresses[lane]];
  });
}

void MemoryAccess::write(unsigned lane, const std::byte *data) {
  if (isShared(lane))
    shared.write(getAgent(lane), sharedOffsets[lane], size, data);
  // A page that a profile leaves blank takes no memory.
  else if (std::memcmp(pointers[lane], data, size) != 0)
    std::memcpy(pointers[lane], data, size);
}

void MemoryAccess::startCopy(const LaneBytes &data) {
  forEachBit(sharedLanes, [&](unsigned lane) {
    shared.startCopy(getAgent(lane), sharedOffsets[lane], size,
                     data[lane].data());
  });
  warp.copies.add(agent, sharedLanes, size, sharedOffsets);
}

} // namespace attn::sim
