//===- StridedCopy.cpp - The one way in which data is rearranged ----------===//

#include "Layout/StridedCopy.h"
#include "Layout/View.h"

#include <algorithm>
#include <cstring>

namespace attn::runtime {

StridedCopy::StridedCopy(const LoopNest &elements) : LoopNest(elements) {
  runItems *= itemBytes[Source];
  std::ranges::fill(itemBytes, 1);
}

StridedCopy StridedCopy::between(const View &source, const View &destination) {
  return StridedCopy(over({source, destination}));
}

int64_t StridedCopy::getUnitBytes() const {
  int64_t bytes = 16;
  while (!isAligned(bytes))
    bytes /= 2;
  return bytes;
}

bool StridedCopy::isShift() const {
  return std::ranges::all_of(std::span(loops, loopCount), [](const Loop &loop) {
    return loop.strides[Source] == loop.strides[Destination];
  });
}

/// `bytes` is of a run. If its type has the number, no function is called.
static void runLoops(const StridedCopy &copy, int64_t depth, Address source,
                     Address destination, auto bytes) {
  if (depth == 0) {
    std::memcpy(toPointer(destination), toPointer(source), bytes);
    return;
  }
  const auto &[count, strides] = copy.loops[depth - 1];
  for (int64_t index = 0; index < count; ++index) {
    Address from = source + index * strides[StridedCopy::Source],
            to = destination + index * strides[StridedCopy::Destination];
    if (depth == 1)
      std::memcpy(toPointer(to), toPointer(from), bytes);
    else
      runLoops(copy, depth - 1, from, to, bytes);
  }
}

void StridedCopy::runOnHost() const {
  auto run = [&](auto bytes) {
    runLoops(*this, loopCount, start.addresses[Source],
             start.addresses[Destination], bytes);
  };
  // The runs of a transposition are single elements.
  if (runItems == 2)
    run(std::integral_constant<size_t, 2>());
  else if (runItems == 4)
    run(std::integral_constant<size_t, 4>());
  else
    run(runItems);
}

} // namespace attn::runtime
