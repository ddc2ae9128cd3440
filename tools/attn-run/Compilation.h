//===- Compilation.h - Running attn-compile ---------------------*- C++ -*-===//

#ifndef ATTN_RUN_COMPILATION_H
#define ATTN_RUN_COMPILATION_H

#include "Job.h"

namespace attn::run {

std::string readFile(const std::string &path);
Library openLibrary(const std::string &path);

/// Compiles `file` once on each host of the job, and loads the result. The
/// compiler prints its own diagnostics.
Library compile(Job &job, const std::string &file, const std::string &targets);

} // namespace attn::run

#endif // ATTN_RUN_COMPILATION_H
