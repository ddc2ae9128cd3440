//===- GlobalMemory.h - The memory of all devices ---------------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_GLOBALMEMORY_H
#define ATTN_SIM_MACHINE_GLOBALMEMORY_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace attn::sim {

/// Fills fresh memory. It is a NaN in every floating-point type.
constexpr int poisonByte = 0xFF;

/// Both leave alone what already has the value, so that a page of blank memory
/// stays blank.
void copySparingly(std::byte *to, const std::byte *from, uint64_t size);
void clearSparingly(std::byte *bytes, uint64_t size);

/// A device address is an allocation's number and an offset. It lies outside
/// the host's address space, far from any other allocation, and is never
/// reused.
class GlobalMemory {
public:
  /// Blank memory starts as zeros in place of poison, and a page of it takes
  /// the host's memory only once it holds something else.
  explicit GlobalMemory(bool isBlank)
      : isBlank(isBlank), bytesPerDevice(uint64_t(isBlank ? 80 : 16) << 30) {}

  const bool isBlank;
  const uint64_t bytesPerDevice;

  struct Allocation {
    uint64_t address = 0;
    uint64_t size = 0;
    unsigned device = 0;
    /// Null once freed.
    std::shared_ptr<std::byte[]> bytes;

    bool contains(uint64_t first, uint64_t count) const {
      return bytes && first - address <= size &&
             count <= size - (first - address);
    }
    std::byte *translate(uint64_t first) const {
      return bytes.get() + (first - address);
    }
  };

  /// Returns 0 if there is no room.
  uint64_t allocate(unsigned device, uint64_t size);
  void free(uint64_t address);
  void freeAll(unsigned device);
  uint64_t getFreeBytes(unsigned device) const;

  static bool isDeviceAddress(uint64_t address) {
    return address >= firstAddress;
  }

  /// Returns the allocation that holds the whole range, if there is one.
  const Allocation *find(uint64_t address, uint64_t size) const {
    const Allocation *nearest = findNearest(address);
    return nearest && nearest->contains(address, size) ? nearest : nullptr;
  }

  /// Throws a Fault unless one allocation holds the whole range.
  std::byte *translate(uint64_t address, uint64_t size) const;
  /// The same, if the range is not empty, and it must be on `device` as well.
  void checkOwner(uint64_t address, uint64_t size, unsigned device) const;

  /// Says why `find` failed.
  std::string explainMiss(uint64_t address, uint64_t size) const;

private:
  static constexpr uint64_t firstAddress = uint64_t(1) << 54;
  static constexpr uint64_t spacing = uint64_t(1) << 38;

  const Allocation *findNearest(uint64_t address) const {
    uint64_t index = (address - firstAddress) / spacing;
    return index < allocations.size() ? &allocations[index] : nullptr;
  }

  std::vector<Allocation> allocations;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_GLOBALMEMORY_H
