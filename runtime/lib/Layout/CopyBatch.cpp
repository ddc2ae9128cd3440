//===- CopyBatch.cpp - Copies that share a GPU kernel ---------------------===//

#include "Layout/CopyBatch.h"
#include "Layout/View.h"

#include <algorithm>
#include <limits>

namespace attn::runtime {

bool CopyBatch::add(const StridedCopy &copy) {
  int64_t unitBytes = copy.getUnitBytes(), totalBytes = copy.getItemCount();
  int64_t blocks = ceilDiv(totalBytes, unitBytes * blockThreads);
  if (entryCount == maxEntries || loopCount + copy.loopCount > maxLoops ||
      (entryCount && blockCount + blocks > std::numeric_limits<int32_t>::max()))
    return false;
  entries[entryCount++] = {copy.start,           uint64_t(copy.runItems),
                           uint64_t(totalBytes), uint32_t(blockCount),
                           uint32_t(unitBytes),  loopCount};
  std::copy_n(copy.loops, copy.loopCount, loops + loopCount);
  loopCount += copy.loopCount;
  blockCount += blocks;
  return true;
}

} // namespace attn::runtime
