//===- SumKernel.cpp - StridedSum on a GPU --------------------------------===//
//
// The build compiles this file to PTX, which the runtime embeds.
//
//===----------------------------------------------------------------------===//

#include "Device/Cuda/KernelSupport.h"
#include "Layout/StridedSum.h"

using namespace attn::runtime;

template <typename T, int Width>
using Vector __attribute__((ext_vector_type(Width))) = T;

template <typename Wide, int Width, bool IsAligned, typename Round>
__attribute__((always_inline)) static void
sumUnit(const StridedSum &sum, const StridedSum::Place &place, Round round) {
  using Sums = Vector<Wide, Width>;
  using Results = Vector<decltype(round(Wide())), Width>;
  using Source = Global<Sums, IsAligned ? sizeof(Sums) : 1>;
  using Bits = Vector<uint16_t, Width>;
  using NarrowSource = Global<Bits, IsAligned ? sizeof(Bits) : 1>;
  using Destination = Global<Results, IsAligned ? sizeof(Results) : 1>;

  Sums sums = Wide(sum.terms.initial);
  // Unrolling keeps the loads of several terms in flight.
#pragma unroll(Width > 1 ? 4 : 1)
  for (int64_t term = 0; term < sum.terms.count; ++term) {
    uint64_t address = sum.locateTerm(place, term);
    if (sizeof(Wide) != sizeof(float) || !sum.isNarrow(term)) {
      sums += Source::load(address);
      continue;
    }
    Bits bits = NarrowSource::load(address);
    for (int index = 0; index < Width; ++index)
      sums[index] += widenBF16(bits[index]);
  }

  Results results;
  for (int index = 0; index < Width; ++index)
    results[index] = round(sums[index]);
  Destination::store(place.addresses[StridedSum::Destination], results);
}

/// Each thread computes `width` elements: one, or as many as 16 bytes of sums
/// hold. Only a single element may lack its alignment.
extern "C" __attribute__((nvptx_kernel, flatten)) void
attn_strided_sum(const StridedSum sum, uint64_t width, uint64_t isAligned,
                 uint64_t elementCount) {
  uint64_t element = width * getThreadIndex();
  if (element >= elementCount)
    return;

  StridedSum::Place place = sum.locate(element);
  sum.dispatch([&]<typename Wide>(Wide, auto round) {
    if (width > 1)
      sumUnit<Wide, 16 / sizeof(Wide), true>(sum, place, round);
    else if (isAligned)
      sumUnit<Wide, 1, true>(sum, place, round);
    else
      sumUnit<Wide, 1, false>(sum, place, round);
  });
}
