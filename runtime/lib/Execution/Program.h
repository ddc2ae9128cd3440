//===- Program.h - Reading what a library describes -------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_PROGRAM_H
#define ATTN_RUNTIME_EXECUTION_PROGRAM_H

#include "Device/Device.h"

namespace attn::runtime {

/// Refuses a program of another ABI version. Nothing but its version may be
/// read before.
void checkAbiVersion(const attn_program &program);

int64_t getRankCount(const attn_program &program);
int64_t getExtentCount(const attn_function &function);
/// The elements of the argument with `attn.documents`, which follow the
/// extents.
std::span<const int64_t> getDocumentOffsets(const attn_function &function,
                                            const int64_t *extents);
const attn_element_info &getElementInfo(int64_t elementType);

inline int64_t getElementBytes(int64_t elementType) {
  return getElementInfo(elementType).bytes;
}

inline int64_t getTensorCount(const attn_function &function) {
  return function.argument_count + function.result_count;
}

/// Returns the argument whose buffer the tensor may be, or -1.
int64_t getSharedArgument(const attn_function &function, int64_t tensor);

/// Returns "argument 1" or "result 0".
std::string nameTensor(const attn_function &function, int64_t tensor);

/// Refuses extents with which a body's own arithmetic might overflow, and
/// documents that are out of order.
void checkExtents(const attn_function &function, const int64_t *extents);

const attn_rt_target_build &selectBuild(const attn_function &function,
                                        const Device &device);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_PROGRAM_H
