//===- ThreadPool.h - Threads that share a kernel's blocks ------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H
#define ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H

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
  ThreadPool(int64_t threadCount, Check check);

  /// Starts the time until the next check anew.
  void postponeCheck();

  int64_t getThreadCount() const { return int64_t(workers.size()) + 1; }

  /// Returns when `task` has run for each block. A free thread takes the lowest
  /// block that is left, so kernels balance their load by numbering long blocks
  /// first.
  void run(int64_t blocks, const Task &task);

private:
  void work(const std::stop_token &stop, int64_t thread);
  void takeBlocks(int64_t thread);
  void checkIfDue();

  Check check;
  std::chrono::steady_clock::time_point nextCheck;
  std::mutex mutex;
  std::condition_variable_any started;
  std::condition_variable finished;
  const Task *task = nullptr;
  int64_t blockCount = 0;
  std::atomic<int64_t> nextBlock = 0;
  int64_t busyWorkers = 0;
  std::vector<std::jthread> workers; ///< Last, so that they stop first.
};

/// Returns once `counter` is `turn`. A task may only wait for a lower block,
/// which is sure to have started.
void awaitTurn(int32_t &counter, int32_t turn);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_THREADPOOL_H
