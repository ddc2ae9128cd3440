//===- KernelSupport.h - What the GPU kernels share -------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_KERNELSUPPORT_H
#define ATTN_RUNTIME_DEVICE_CUDA_KERNELSUPPORT_H

#include <stdint.h>

namespace attn::runtime {

/// Counts through the grid.
inline uint64_t getThreadIndex() {
  uint64_t block = unsigned(__nvvm_read_ptx_sreg_ctaid_x());
  return block * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
}

/// A value in global memory, which is accessed in pieces of `Alignment` bytes.
template <typename T, int Alignment = sizeof(T)>
struct Global {
  using Value __attribute__((aligned(Alignment))) = T;
  using Pointer = __attribute__((address_space(1))) Value *;

  static T load(uint64_t address) {
    return *reinterpret_cast<Pointer>(address);
  }
  static void store(uint64_t address, T value) {
    *reinterpret_cast<Pointer>(address) = value;
  }
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_KERNELSUPPORT_H
