//===- OpenBlas.h - Matrix products on the CPU ----------------------------===//

#ifndef ATTN_RUNTIME_LIB_DEVICE_OPENBLAS_H
#define ATTN_RUNTIME_LIB_DEVICE_OPENBLAS_H

#include "Device/Cpu/ThreadPool.h"
#include "Device/Gemm.h"

namespace attn::runtime {

/// Throws if the library is missing.
void loadOpenBlas();

/// For f32 and f64.
void multiplyOnCpu(const Gemm &gemm, ThreadPool &pool);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LIB_DEVICE_OPENBLAS_H
