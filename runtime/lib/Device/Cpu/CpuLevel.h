//===- CpuLevel.h - The instruction set of this processor -----------------===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_CPULEVEL_H
#define ATTN_RUNTIME_DEVICE_CPU_CPULEVEL_H

#include "attn/abi.h"

namespace attn::runtime {

inline attn_rt_cpu_level getCpuLevel() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4"))
    return __builtin_cpu_supports("avx512bf16") ? ATTN_RT_CPU_AVX512_BF16
                                                : ATTN_RT_CPU_AVX512;
  if (__builtin_cpu_supports("x86-64-v3"))
    return ATTN_RT_CPU_AVX2;
#endif
  return ATTN_RT_CPU_BASELINE;
}

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_CPULEVEL_H
