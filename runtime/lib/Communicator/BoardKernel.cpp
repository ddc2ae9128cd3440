//===- BoardKernel.cpp - What a GPU tells the host ------------------------===//
//
// The build compiles this file to PTX, which the runtime embeds.
//
//===----------------------------------------------------------------------===//

#include <stdint.h>

using Word = volatile __attribute__((address_space(1))) uint64_t;

/// Compares `count` words with `own`, in the bits of `mask`. A difference
/// always traps, as the transfers that follow would not fit each other.
extern "C" __attribute__((nvptx_kernel)) void
attn_compare(uint64_t words, uint64_t count, uint64_t own, uint64_t mask,
             uint64_t report, uint64_t isAborted) {
  for (uint64_t index = __nvvm_read_ptx_sreg_tid_x(); index < count;
       index += __nvvm_read_ptx_sreg_ntid_x()) {
    uint64_t word = reinterpret_cast<Word *>(words)[index];
    if (((word ^ own) & mask) == 0 || *reinterpret_cast<Word *>(isAborted))
      continue;
    *reinterpret_cast<Word *>(report) = word;
    __nvvm_membar_sys();
    __builtin_trap();
  }
}
