//===- Profiler.cpp - Running under attn-gpu-sim --profile ----------------===//

#include "Profiler.h"

#include <dlfcn.h>

namespace attn::run {

std::optional<Profiler> Profiler::find() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  auto lookup = [&]<typename Result>(Result, const char *name) {
    return reinterpret_cast<Result (*)()>(driver ? dlsym(driver, name)
                                                 : nullptr);
  };
  if (auto isProfiling = lookup(bool(), "attn_sim_is_profiling");
      !isProfiling || !isProfiling())
    return std::nullopt;
  return Profiler{lookup(int(), "cuProfilerStart"),
                  lookup(int(), "cuProfilerStop")};
}

} // namespace attn::run
