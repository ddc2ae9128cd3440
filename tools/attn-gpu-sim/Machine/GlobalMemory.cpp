//===- GlobalMemory.cpp - The memory of all devices -----------------------===//

#include "Machine/GlobalMemory.h"

#include "Support/Fault.h"

#include <cstring>

namespace attn::sim {

uint64_t GlobalMemory::allocate(unsigned device, uint64_t size) {
  if (size > getFreeBytes(device))
    return 0;
  std::unique_ptr<std::byte[]> bytes(new (std::nothrow) std::byte[size]);
  if (!bytes)
    return 0;
  std::memset(bytes.get(), poisonByte, size);
  // No more than the 256-byte alignment that CUDA promises, and just below a
  // multiple of 2^32, which exposes address arithmetic that drops a carry.
  uint64_t address =
      firstAddress + allocations.size() * spacing + spacing / 2 - 256;
  allocations.push_back({address, size, device, std::move(bytes)});
  return address;
}

void GlobalMemory::free(uint64_t address) {
  const Allocation *allocation = find(address, 0);
  if (!allocation || allocation->address != address)
    fail(CUDA_ERROR_INVALID_VALUE, toHex(address),
         " is not the start of a live allocation");
  allocations[allocation - allocations.data()].bytes.reset();
}

void GlobalMemory::freeAll(unsigned device) {
  for (Allocation &allocation : allocations)
    if (allocation.device == device)
      allocation.bytes.reset();
}

uint64_t GlobalMemory::getFreeBytes(unsigned device) const {
  uint64_t bytes = bytesPerDevice;
  for (const Allocation &allocation : allocations)
    if (allocation.bytes && allocation.device == device)
      bytes -= allocation.size;
  return bytes;
}

std::byte *GlobalMemory::translate(uint64_t address, uint64_t size) const {
  if (const Allocation *allocation = find(address, size))
    return allocation->translate(address);
  fail(CUDA_ERROR_INVALID_VALUE, "access to ", explainMiss(address, size));
}

void GlobalMemory::checkOwner(uint64_t address, uint64_t size,
                              unsigned device) const {
  if (size == 0)
    return;
  translate(address, size);
  if (unsigned owner = findNearest(address)->device; owner != device)
    fail(CUDA_ERROR_INVALID_VALUE, toHex(address), " belongs to device ", owner,
         ", not to device ", device);
}

std::string GlobalMemory::explainMiss(uint64_t address, uint64_t size) const {
  std::string range =
      concat(size, " bytes at ", toHex(address), " is out of range: ");
  const Allocation *nearest = findNearest(address);
  if (!nearest)
    return range + "not device memory";
  return concat(range, "offset ", int64_t(address - nearest->address),
                nearest->bytes ? " of an" : " of a freed", " allocation of ",
                nearest->size, " bytes");
}

} // namespace attn::sim
