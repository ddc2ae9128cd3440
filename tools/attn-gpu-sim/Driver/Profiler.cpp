//===- Profiler.cpp - Leaving work out of a profile -----------------------===//

#include "Driver/Profiler.h"

#include "Driver/Driver.h"

using namespace attn::sim;

CUresult cuProfilerStart() {
  return callDriver(__func__,
                    [](Driver &driver) { driver.isProfilerStopped = false; });
}

CUresult cuProfilerStop() {
  return callDriver(__func__,
                    [](Driver &driver) { driver.isProfilerStopped = true; });
}

bool attn_sim_is_profiling() { return Driver::get().settings.isProfiling; }
