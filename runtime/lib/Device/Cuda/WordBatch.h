//===- WordBatch.h - Host data in a kernel's parameters ---------*- C++ -*-===//
//
// The GPU's store kernel includes this file, so it is free of the C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_WORDBATCH_H
#define ATTN_RUNTIME_DEVICE_CUDA_WORDBATCH_H

#include <stdint.h>

namespace attn::runtime {

/// It fits a kernel's 4 KiB of parameters.
struct WordBatch {
  static constexpr uint32_t capacity = 1000;

  uint64_t destination;
  uint64_t count;
  int32_t words[capacity];
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_WORDBATCH_H
