//===- Products.h - Matrix products on the CPU ----------------------------===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_H
#define ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_H

#include "Device/Cpu/Products/Block.h"
#include "Device/Cpu/ThreadPool.h"

namespace attn::runtime {

/// Each element's sum has an order that does not depend on the threads.
/// `getScratch` gives a thread's `ProductBlock::scratchBytes`.
void multiplyOnCpu(const Gemm &gemm, attn_rt_cpu_level level, ThreadPool &pool,
                   const std::function<void *(int64_t thread)> &getScratch);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_H
