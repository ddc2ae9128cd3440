//===- Inputs.h - Reading the arguments of a call ---------------*- C++ -*-===//

#ifndef ATTN_RUN_INPUTS_H
#define ATTN_RUN_INPUTS_H

#include "Job.h"
#include "Options.h"

namespace attn::run {

struct Inputs {
  /// Also checks that the files given are as many as the function has tensors.
  /// In a profile, an argument without a file has no data.
  static Inputs read(const attn_function *function, const Options &options,
                     bool isProfiled);

  /// Refuses processes that have read different tensors.
  void compare(Job &job, const Options &options) const;

  std::vector<Tensor> arguments;
  std::vector<int64_t> extents; ///< The dynamic ones.
};

} // namespace attn::run

#endif // ATTN_RUN_INPUTS_H
