//===- GlobalMemory.cpp - The memory of all devices -----------------------===//

#include "Machine/GlobalMemory.h"

#include "Support/Fault.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace attn::sim {

static constexpr uint64_t pageBytes = 4096;
static constexpr std::byte zeroPage[pageBytes] = {};

void copySparingly(std::byte *to, const std::byte *from, uint64_t size) {
  for (uint64_t done = 0; done < size; done += pageBytes)
    if (uint64_t count = std::min(pageBytes, size - done);
        std::memcmp(to + done, from + done, count))
      std::memmove(to + done, from + done, count);
}

void clearSparingly(std::byte *bytes, uint64_t size) {
  for (uint64_t done = 0; done < size; done += pageBytes)
    copySparingly(bytes + done, zeroPage, std::min(pageBytes, size - done));
}

static std::shared_ptr<std::byte[]> allocatePoison(uint64_t size) {
  std::shared_ptr<std::byte[]> bytes(new (std::nothrow) std::byte[size]);
  if (bytes)
    std::memset(bytes.get(), poisonByte, size);
  return bytes;
}

static std::shared_ptr<std::byte[]> allocateBlank(uint64_t size) {
  void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    return nullptr;
  // Reading then takes a fault for each huge page only.
  madvise(pages, size, MADV_HUGEPAGE);
  return {static_cast<std::byte *>(pages),
          [size](std::byte *first) { munmap(first, size); }};
}

uint64_t GlobalMemory::allocate(unsigned device, uint64_t size) {
  if (size > getFreeBytes(device))
    return 0;
  std::shared_ptr<std::byte[]> bytes =
      isBlank ? allocateBlank(size) : allocatePoison(size);
  if (!bytes)
    return 0;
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
