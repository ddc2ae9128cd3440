# What all tools share. It needs no LLVM, since attn-run does not.
add_library(AttnToolSupport STATIC OutputFiles.cpp Signals.cpp)
target_include_directories(AttnToolSupport PUBLIC .)
