//===- LeakTest.cpp - A long loop holds no more than a short one ----------===//

#include "RingProgram.h"

#include <filesystem>
#include <malloc.h>

#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#include <sanitizer/allocator_interface.h>
static int64_t getHeapBytes() {
  return __sanitizer_get_current_allocated_bytes();
}
#else
static int64_t getHeapBytes() {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}
#endif

namespace attn::test {

static int64_t countOpenFiles() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                       {});
}

// The simulator keeps a GPU's memory, events and streams on the heap too.
TEST(Leaks, TenThousandCallsLeaveNothing) {
  Team team(2, getTestGpus());
  RingProgram ring(team.size());
  auto callOften = [&](int count) {
    team.forEachRank([&](int64_t rank) {
      for (int call = 0; call < count; ++call)
        check(ring.call(team, rank, /*extent=*/64 - call % 64));
    });
  };
  callOften(256);
  int64_t heapBytes = getHeapBytes(), openFiles = countOpenFiles();
  callOften(10'000);
  // The smallest leak in each call would be several times as much.
  EXPECT_LT(getHeapBytes() - heapBytes, 40'000);
  EXPECT_EQ(countOpenFiles(), openFiles);
  team.close();
}

} // namespace attn::test
