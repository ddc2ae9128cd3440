# Everything but main, so that tests can link it.
add_library(AttnRun STATIC
  Compilation.cpp
  Conversion.cpp
  Ending.cpp
  Inputs.cpp
  Job.cpp
  Loader.cpp
  Npy.cpp
  Options.cpp
  Profiler.cpp
  ShardedCall.cpp
  Statistics.cpp
  Team.cpp)
target_include_directories(AttnRun PUBLIC .)
target_link_libraries(AttnRun PUBLIC attn_runtime AttnRuntimeLayout AttnRuntimeMpi AttnToolSupport)

add_executable(attn-run attn-run.cpp)
target_link_libraries(attn-run PRIVATE AttnRun)
