//===- Loader.h - From a file to a function and its devices -----*- C++ -*-===//

#ifndef ATTN_RUN_LOADER_H
#define ATTN_RUN_LOADER_H

#include "Job.h"
#include "Options.h"

namespace attn::run {

struct LoadedProgram {
  int64_t getRankCount() const {
    return ask<attn_program_info>(attn_program_describe,
                                  attn_library_program(library.get()))
        .rank_count;
  }

  Library library;
  const attn_function *main;
  std::vector<int> gpus; ///< Empty to run on the CPU.
};

/// Compiles the file if it is IR, loads it and chooses where it runs.
LoadedProgram loadProgram(Job &job, const Options &options);

} // namespace attn::run

#endif // ATTN_RUN_LOADER_H
