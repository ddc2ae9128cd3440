//===- ThreadPool.cpp - Threads that share a kernel's blocks --------------===//

#include "Device/Cpu/ThreadPool.h"
#include "Support/Error.h"

#include <algorithm>

namespace attn::runtime {

using namespace std::chrono_literals;

/// Less work takes no longer alone than with other threads to start.
constexpr auto littleWork = 8us;
/// The next kernel of a call mostly comes within this time, and waking a thread
/// that sleeps takes about half of it.
constexpr auto spinTime = 100us;

ThreadPool::ThreadPool(int64_t threadCount, Check check,
                       attn_parallel_for borrow) try
    : threadCount(threadCount), check(std::move(check)), borrow(borrow) {
  for (int64_t thread = 1; thread < threadCount && !borrow; ++thread)
    workers.emplace_back(
        [this, thread](const std::stop_token &stop) { work(stop, thread); });
} catch (const std::system_error &error) {
  throw Error(ATTN_OUT_OF_MEMORY, "cannot start ", threadCount,
              " threads: ", error.what());
}

void ThreadPool::postponeCheck() { nextCheck = Clock::now() + 50ms; }

void ThreadPool::run(int64_t blocks, const Task &newTask, History *history) {
  task = &newTask;
  blockCount = blocks;
  nextBlock = busyTime = 0;
  if (threadCount == 1 || blocks == 1)
    takeBlocks(0);
  else if (history && blocks <= history->fewBlocks)
    takeBlocks(0, littleWork);
  if (nextBlock < blocks)
    borrow ? runOnBorrowedThreads() : runOnOwnThreads();
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
  if (history)
    history->fewBlocks = Clock::duration(busyTime) < littleWork
                             ? std::max(history->fewBlocks, blocks)
                             : std::min(history->fewBlocks, blocks - 1);
}

void ThreadPool::runOnBorrowedThreads() {
  borrow(
      std::min(threadCount, blockCount),
      [](int64_t thread, int64_t, void *pool) {
        static_cast<ThreadPool *>(pool)->takeBlocks(thread);
      },
      this);
}

void ThreadPool::runOnOwnThreads() {
  isOpen = true;
  {
    std::lock_guard lock(mutex);
    ++runs;
  }
  started.notify_all();
  takeBlocks(0);
  // Workers that wake up too late for a block are not waited for.
  isOpen = false;
  for (auto end = Clock::now() + spinTime;
       busyWorkers != 0 && Clock::now() < end;)
    std::this_thread::yield();
  while (int64_t busy = busyWorkers)
    busyWorkers.wait(busy);
}

void ThreadPool::work(const std::stop_token &stop, int64_t thread) {
  for (int64_t seen = 0;;) {
    for (auto end = Clock::now() + spinTime;
         runs == seen && Clock::now() < end;)
      std::this_thread::yield();
    if (runs == seen) {
      std::unique_lock lock(mutex);
      if (!started.wait(lock, stop, [&] { return runs != seen; }))
        return;
    }
    seen = runs;
    ++busyWorkers;
    if (isOpen)
      takeBlocks(thread);
    if (--busyWorkers == 0)
      busyWorkers.notify_one();
  }
}

void ThreadPool::takeBlocks(int64_t thread, Clock::duration patience) try {
  Clock::time_point start = Clock::now(), now = start;
  while (now - start < patience) {
    int64_t block = nextBlock++;
    if (block >= blockCount)
      break;
    (*task)(block, thread);
    now = Clock::now();
    if (thread == 0 && check && now >= nextCheck) {
      check();
      postponeCheck();
    }
  }
  busyTime += (now - start).count();
} catch (...) {
  // Only the check throws. The blocks that have started will end, as they wait
  // only for lower ones.
  nextBlock = blockCount;
  failure = std::current_exception();
}

void awaitTurn(int32_t &counter, int32_t turn) {
  // A turn is too short to sleep through, but whoever has it may need this
  // core.
  while (std::atomic_ref(counter).load(std::memory_order_acquire) != turn)
    std::this_thread::yield();
}

} // namespace attn::runtime
