//===- Program.h - Reading what a library describes -------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_PROGRAM_H
#define ATTN_RUNTIME_EXECUTION_PROGRAM_H

#include "Device/Device.h"

namespace attn::runtime {

/// Refuses a program that is newer than the runtime. Nothing but its version
/// may be read before.
void checkAbiVersion(const attn_program &program);

int64_t getRankCount(const attn_program &program);
int64_t getExtentCount(const attn_function &function);
int64_t getElementBytes(int64_t elementType);

inline int64_t getTensorCount(const attn_function &function) {
  return function.argument_count + function.result_count;
}

/// Returns the argument whose buffer the tensor may be, or -1.
int64_t getSharedArgument(const attn_function &function, int64_t tensor);

inline bool hasStages(const attn_function &function) {
  return function.program->abi_version >= 4 && function.has_stages;
}

inline int64_t getFingerprint(const attn_function &function) {
  return function.program->abi_version >= 4 ? function.fingerprint : 0;
}

/// Returns "argument 1" or "result 0".
std::string nameTensor(const attn_function &function, int64_t tensor);

/// Refuses extents with which a body's own arithmetic might overflow.
void checkExtents(const attn_function &function, const int64_t *extents);

const attn_rt_variant &selectVariant(const attn_function &function,
                                     const Device &device);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_PROGRAM_H
