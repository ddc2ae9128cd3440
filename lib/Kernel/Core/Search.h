//===- Search.h - Finding a place among offsets ---------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_SEARCH_H
#define ATTN_LIB_KERNEL_CORE_SEARCH_H

#include "Memory.h"
#include "attn/Support/Control.h"

namespace mlir::attn {

/// How many of the first `count` of some ascending offsets are at most `place`.
inline Expr countUpTo(const DeviceArray &offsets, Expr count, Expr place) {
  SmallVector<Expr> bounds{count.like(0), count};
  when(0 < count, {&bounds}, [&] {
    repeat(count.getBuilder(), {&bounds}, [&] {
      Expr middle = (bounds[0] + bounds[1]) / 2;
      Expr isPassed = offsets.read(middle).to(place.getType()) <= place;
      bounds = {select(isPassed, middle + 1, bounds[0]),
                select(isPassed, bounds[1], middle)};
      return bounds[0] < bounds[1];
    });
  });
  return bounds[0];
}

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_SEARCH_H
