//===- StoreKernel.cpp - A WordBatch on a GPU -----------------------------===//
//
// The build compiles this file to PTX, which the runtime embeds.
//
//===----------------------------------------------------------------------===//

#include "Device/Cuda/KernelSupport.h"
#include "Device/Cuda/WordBatch.h"

using namespace attn::runtime;

extern "C" __attribute__((nvptx_kernel)) void
attn_store_words(const WordBatch batch) {
  uint64_t index = getThreadIndex();
  if (index < batch.count)
    Global<int32_t>::store(batch.destination + index * sizeof(int32_t),
                           batch.words[index]);
}
