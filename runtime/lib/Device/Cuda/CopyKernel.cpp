//===- CopyKernel.cpp - StridedCopy on a GPU ------------------------------===//
//
// The build compiles this file to PTX, which the runtime embeds.
//
//===----------------------------------------------------------------------===//

#include "Device/Cuda/KernelSupport.h"
#include "Layout/CopyBatch.h"

using namespace attn::runtime;

template <typename Unit>
static void copyUnit(const StridedCopy::Place &place) {
  Global<Unit>::store(place.addresses[StridedCopy::Destination],
                      Global<Unit>::load(place.addresses[StridedCopy::Source]));
}

/// Neighbouring threads move neighbouring units. Unless `alarm` is null, the
/// kernel traps if the word there is set, also with an empty batch.
extern "C" __attribute__((nvptx_kernel)) void
attn_strided_copy(const CopyBatch batch, uint64_t alarm) {
  using Word = volatile __attribute__((address_space(1))) uint64_t;
  if (alarm && getThreadIndex() == 0 && *reinterpret_cast<Word *>(alarm))
    __builtin_trap();
  if (batch.entryCount == 0)
    return;

  uint32_t block = __nvvm_read_ptx_sreg_ctaid_x(), index = 0;
  for (uint32_t step = CopyBatch::maxEntries / 2; step != 0; step /= 2)
    if (index + step < batch.entryCount &&
        batch.entries[index + step].firstBlock <= block)
      index += step;
  const CopyBatch::Entry &entry = batch.entries[index];
  uint64_t unitBytes = entry.unitBytes;
  uint64_t offset =
      unitBytes *
      (getThreadIndex() - uint64_t(entry.firstBlock) * CopyBatch::blockThreads);
  if (offset >= entry.totalBytes)
    return;

  StridedCopy::Place place = entry.start;
  for (uint64_t &address : place.addresses)
    address += offset % entry.runBytes;
  StridedCopy::advance(place, offset / entry.runBytes, batch.loops,
                       int(entry.firstLoop));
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
