# What all tools share. It needs no LLVM, since attn-run does not.
add_library(AttnToolSupport STATIC OutputFiles.cpp Signals.cpp Version.cpp)
target_compile_definitions(AttnToolSupport PRIVATE ATTN_VERSION="${PROJECT_VERSION}")
target_include_directories(AttnToolSupport PUBLIC .)
find_package(Threads REQUIRED)
target_link_libraries(AttnToolSupport PUBLIC Threads::Threads)
