//===- Slicing.h - Cuts a kernel down to its control ------------*- C++ -*-===//
//
// The slice is PTX again, and runs on the ordinary machine. It has the
// operations that Dependences finds, and probes where the others were. Probes.h
// lists those.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_SLICING_H
#define ATTN_SIM_PROFILE_SLICING_H

#include "PTX/KernelBuilder.h"

namespace attn::sim {

struct SlicedKernel {
  Kernel kernel;
  /// Nothing if the slice has no use for shared memory.
  std::optional<unsigned> staticSharedBytes;
  /// Whether the slice leaves the same in memory as the kernel does.
  bool isIntegerOnly = false;
};

/// The kernel must be one that KernelBuilder accepts.
SlicedKernel buildSlice(const ModuleContext &module, const Function &entry);

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_SLICING_H
