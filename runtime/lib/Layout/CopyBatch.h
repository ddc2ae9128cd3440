//===- CopyBatch.h - Copies that share a GPU kernel -------------*- C++ -*-===//
//
// The GPU's copy kernel includes this file, so it is free of the C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LAYOUT_COPYBATCH_H
#define ATTN_RUNTIME_LAYOUT_COPYBATCH_H

#include "Layout/StridedCopy.h"

namespace attn::runtime {

/// Independent copies, in a form that fits a kernel's 4 KiB of parameters. A
/// thread moves one unit, and a block works on one copy.
struct CopyBatch {
  static constexpr int blockThreads = 256, maxEntries = 32, maxLoops = 64;
  static_assert(maxLoops >= StridedCopy::maxLoops);

  struct Entry {
    StridedCopy::Place start;
    uint64_t runBytes, totalBytes;
    uint32_t firstBlock, unitBytes, firstLoop;
  };

  /// Returns false if there is no room, which an empty batch always has.
  bool add(const StridedCopy &copy);

  Entry entries[maxEntries];
  StridedCopy::Loop loops[maxLoops];
  uint32_t entryCount = 0, loopCount = 0;
  int64_t blockCount = 0;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_COPYBATCH_H
