//===- MemoryAccess.h - Checked accesses by the lanes of a warp -*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_MEMORYACCESS_H
#define ATTN_SIM_MACHINE_MEMORYACCESS_H

#include "Machine/Block.h"
#include "Machine/TensorMap.h"
#include "PTX/Syntax.h"

namespace attn::sim {

/// A decoded `[base + offset]`.
struct Address {
  Space space;
  Slot base;
  /// Whether the base is a 32-bit register.
  bool isNarrow;
  int64_t offset;
  /// Whether the base is a variable's address, and so the same in all lanes.
  bool isConstant = false;
};

/// Where a space starts among generic addresses.
constexpr uint64_t windowBytes = uint64_t(1) << 48;
constexpr uint64_t getWindow(Space space) {
  return space == Space::Global ? 0 : uint64_t(space) * windowBytes;
}

/// For the instructions that each lane executes on its own. All but the first
/// throw a Fault at a bad address.
uint64_t computeAddress(Warp &warp, const Address &address, unsigned lane);
void checkAlignment(unsigned lane, uint64_t address, unsigned alignment);
/// Returns an offset in shared memory.
uint32_t findShared(Warp &warp, const Address &address, unsigned lane,
                    uint64_t size, unsigned alignment);
const GlobalMemory::Allocation &findGlobal(const Launch &launch, unsigned lane,
                                           uint64_t address, uint64_t size);
std::byte *findPlainShared(Block &block, unsigned lane, uint64_t address,
                           uint64_t size);
TensorMap findTensorMap(const Block &block, unsigned lane, uint64_t address);

constexpr unsigned maxAccessBytes = 32;
using LaneBytes = PerLane<std::array<std::byte, maxAccessBytes>>;

/// One execution of a memory instruction. The constructor checks the alignment
/// and range of every lane's address, and counts the access.
class MemoryAccess {
public:
  MemoryAccess(Warp &warp, const Address &address, LaneMask lanes,
               unsigned size);
  /// For a copy that reads only the first `usedBytes` of each lane's `size`.
  MemoryAccess(Warp &warp, const Address &address, LaneMask lanes,
               unsigned size, const PerLane<uint32_t> &usedBytes);

  /// Makes this an access by the warp as a whole.
  void setCollective() { agent.isCollective = true; }

  const std::byte *read(unsigned lane) {
    return isShared(lane)
               ? shared.read(getAgent(lane), sharedOffsets[lane], size)
               : pointers[lane];
  }
  void write(unsigned lane, const std::byte *data);
  std::byte *updateAtomically(unsigned lane) {
    return isShared(lane) ? shared.updateAtomically(getAgent(lane),
                                                    sharedOffsets[lane], size)
                          : pointers[lane];
  }
  /// Writes shared memory and queues the write until a wait covers it.
  void startCopy(const LaneBytes &data);

private:
  bool isShared(unsigned lane) const { return sharedLanes >> lane & 1; }
  SharedMemory::Agent getAgent(unsigned lane) const {
    SharedMemory::Agent result = agent;
    result.lane = lane;
    return result;
  }

  void locateGeneric(LaneMask lanes);
  void locateShared(LaneMask lanes);
  void locateGlobal(LaneMask lanes, const uint32_t *usedBytes);
  void locatePrivate(LaneMask lanes, Space space);
  LaneMask leaveWindow(LaneMask lanes, Space space);
  void computeAddresses(const Address &address, LaneMask lanes);

  Warp &warp;
  SharedMemory &shared;
  SharedMemory::Agent agent;
  unsigned size;
  LaneMask sharedLanes = 0;
  PerLane<uint64_t> addresses;
  PerLane<uint32_t> sharedOffsets;
  PerLane<std::byte *> pointers;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_MEMORYACCESS_H
