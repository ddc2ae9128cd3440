//===- CopyKernel.cpp - StridedCopy on a GPU ------------------------------===//
//
// The build compiles this file to PTX, which the runtime embeds.
//
//===----------------------------------------------------------------------===//

#include "Device/Cuda/KernelSupport.h"
#include "Layout/StridedCopy.h"

using namespace attn::runtime;

template <typename Unit>
static void copyUnit(const StridedCopy::Place &place) {
  Global<Unit>::store(place.addresses[StridedCopy::Destination],
                      Global<Unit>::load(place.addresses[StridedCopy::Source]));
}

/// Each thread moves one unit, and neighbours move neighbouring ones.
extern "C" __attribute__((nvptx_kernel)) void
attn_strided_copy(const StridedCopy copy, uint64_t unitBytes,
                  uint64_t totalBytes) {
  uint64_t offset = unitBytes * getThreadIndex();
  if (offset >= totalBytes)
    return;

  StridedCopy::Place place = copy.locate(offset);
  if (unitBytes == 16)
    copyUnit<uint32_t __attribute__((vector_size(16)))>(place);
  else if (unitBytes == 8)
    copyUnit<uint64_t>(place);
  else if (unitBytes == 4)
    copyUnit<uint32_t>(place);
  else if (unitBytes == 2)
    copyUnit<uint16_t>(place);
  else
    copyUnit<uint8_t>(place);
}
