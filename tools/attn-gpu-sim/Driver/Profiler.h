//===- Profiler.h - Leaving work out of a profile ---------------*- C++ -*-===//

#ifndef ATTN_SIM_DRIVER_PROFILER_H
#define ATTN_SIM_DRIVER_PROFILER_H

#include <cuda.h>

extern "C" {
/// As in cudaProfiler.h, but for all devices. A profile starts with the
/// process, and leaves out the work that is queued while it is stopped.
CUresult cuProfilerStart();
CUresult cuProfilerStop();

/// Whether the command runs under --profile. Only the stand-in has this.
bool attn_sim_is_profiling();
}

#endif // ATTN_SIM_DRIVER_PROFILER_H
