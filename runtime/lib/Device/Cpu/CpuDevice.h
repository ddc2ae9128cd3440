//===- CpuDevice.h - The host as a device -----------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_CPUDEVICE_H
#define ATTN_RUNTIME_DEVICE_CPU_CPUDEVICE_H

#include "Device/Cpu/ThreadPool.h"
#include "Device/Device.h"

namespace attn::runtime {

/// Returns how many cores this thread may run on.
int64_t getCoreCount();

/// Returns bytes that are equal for threads that may run on the same cores.
std::string describeCores();

std::unique_ptr<Device> createCpuDevice(int64_t threadCount,
                                        ThreadPool::Check check = nullptr,
                                        attn_parallel_for borrow = nullptr);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_CPUDEVICE_H
