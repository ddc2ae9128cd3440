//===- ThreadPool.h - Threads that share a kernel's blocks ------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H
#define ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H

#include "attn/runtime.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace attn::runtime {

class ThreadPool {
public:
  using Task = std::function<void(int64_t block, int64_t thread)>;

  /// Throws if the work is to be given up.
  using Check = std::function<void()>;

  /// The thread that calls `run` is one of the `threadCount`, with number 0.
  /// Between two blocks, it calls `check` if that is due.
  /// With `borrow`, the others are not the pool's own.
  ThreadPool(int64_t threadCount, Check check,
             attn_parallel_for borrow = nullptr);

  /// Starts the time until the next check anew.
  void postponeCheck();

  int64_t getThreadCount() const { return threadCount; }

  /// Of one kind of task: the most blocks that have lately been too little work
  /// to be worth another thread.
  struct History {
    int64_t fewBlocks = 0;
  };

  /// Returns when `task` has run for each block. A free thread takes the lowest
  /// block that is left, so kernels balance their load by numbering long blocks
  /// first.
  void run(int64_t blocks, const Task &task, History *history = nullptr);

private:
  using Clock = std::chrono::steady_clock;

  void work(const std::stop_token &stop, int64_t thread);
  void takeBlocks(int64_t thread,
                  Clock::duration patience = Clock::duration::max());
  void runOnOwnThreads();
  void runOnBorrowedThreads();

  int64_t threadCount;
  Check check;
  attn_parallel_for borrow;
  Clock::time_point nextCheck;

  const Task *task = nullptr;
  int64_t blockCount = 0;
  std::atomic<int64_t> nextBlock = 0;
  /// Of the present run: the time of all threads, and what a check has thrown.
  std::atomic<Clock::rep> busyTime = 0;
  std::exception_ptr failure;

  /// A worker may only look at the run while it is counted and the run is open.
  std::atomic<bool> isOpen = false;
  std::atomic<int64_t> runs = 0, busyWorkers = 0;
  std::mutex mutex;
  std::condition_variable_any started;
  std::vector<std::jthread> workers; ///< Last, so that they stop first.
};

/// Returns once `counter` is `turn`. A task may only wait for a lower block,
/// which is sure to have started.
void awaitTurn(int32_t &counter, int32_t turn);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H
