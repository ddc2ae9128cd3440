//===- Alarm.h - Checks that only a kernel can make -------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_ALARM_H
#define ATTN_RUNTIME_EXECUTION_ALARM_H

#include "Device/Device.h"
#include "attn/abi.h"

#include <unordered_map>
#include <vector>

namespace attn::runtime {

/// The word in which a context's kernels name the first check that fails. See
/// `attn_rt_alarm`.
class Alarm {
public:
  explicit Alarm(Device &device)
      : device(device), word(device.allocateMapped(sizeof(uint64_t))) {}

  attn_rt_alarm get(const char *location, const char *message);

  /// Reports a failure once, or for as long as it has stopped the GPU.
  void throwIfRaised();

private:
  Device &device;
  MappedMemory word;
  /// A code holds a place in this list, counted from 1, above its flag.
  std::vector<std::string> reports;
  std::unordered_map<uint64_t, int64_t> placesByHash;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_ALARM_H
