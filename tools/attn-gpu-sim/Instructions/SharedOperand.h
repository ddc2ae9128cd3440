//===- SharedOperand.h - A product's operand in shared memory -------------===//

#ifndef ATTN_SIM_INSTRUCTIONS_SHAREDOPERAND_H
#define ATTN_SIM_INSTRUCTIONS_SHAREDOPERAND_H

#include "Machine/SharedMemory.h"
#include "Machine/TensorMap.h"
#include "Support/Fault.h"

namespace attn::sim {

/// What a descriptor of wgmma or of tcgen05.mma says.
class SharedOperand {
public:
  SharedOperand(uint64_t bits, bool isTransposed)
      : isTransposed(isTransposed), start((bits & 0x3FFF) << 4),
        leading((bits >> 16 & 0x3FFF) << 4), stride((bits >> 32 & 0x3FFF) << 4),
        width(bits >> 62 ? 256 >> (bits >> 62) : 16) {
    // A base offset means nothing without a swizzle, and Triton sets one.
    if (width > 16 && bits >> 49 & 7)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported base offset in descriptor ",
           toHex(bits));
  }

  /// An operand is made of matrices of eight rows of 16 bytes. `strip` counts
  /// them along m or n, and `part` along k.
  const std::byte *readRow(SharedMemory &memory,
                           const SharedMemory::AsyncAgent &agent,
                           unsigned strip, unsigned part, unsigned row) const {
    uint32_t address = start + getOffset(strip, part) + row * width;
    uint64_t offset =
        uint64_t(swizzle(address, width)) - SharedMemory::firstAddress;
    if (offset >= memory.getSize() ||
        offset + SharedMemory::granuleBytes > memory.getSize())
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "an operand is out of range: offset ",
           int64_t(offset), " of ", memory.getSize(),
           " bytes of shared memory");
    return memory.readAsync(agent, offset);
  }

  /// Whether the elements of a row run along m or n, and not along k.
  bool isTransposed;

private:
  uint32_t getOffset(unsigned strip, unsigned part) const {
    if (width == 16)
      return strip * stride + part * leading;
    if (!isTransposed)
      return strip * stride + part * 16;
    return strip * 16 / width * leading + strip * 16 % width + part * stride;
  }

  uint32_t start, leading, stride;
  /// That of the swizzle, and the distance between the rows of a matrix.
  unsigned width;
};

} // namespace attn::sim

#endif // ATTN_SIM_INSTRUCTIONS_SHAREDOPERAND_H
