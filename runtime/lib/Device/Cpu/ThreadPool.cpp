//===- ThreadPool.cpp - Threads that share a kernel's blocks --------------===//

#include "Device/Cpu/ThreadPool.h"
#include "Support/Error.h"

namespace attn::runtime {

ThreadPool::ThreadPool(int64_t threadCount, Check check) try
    : check(std::move(check)) {
  for (int64_t thread = 1; thread < threadCount; ++thread)
    workers.emplace_back(
        [this, thread](const std::stop_token &stop) { work(stop, thread); });
} catch (const std::system_error &error) {
  throw Error(ATTN_OUT_OF_MEMORY, "cannot start ", threadCount,
              " threads: ", error.what());
}

void ThreadPool::postponeCheck() {
  nextCheck = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
}

void ThreadPool::checkIfDue() {
  if (!check || std::chrono::steady_clock::now() < nextCheck)
    return;
  check();
  postponeCheck();
}

void ThreadPool::run(int64_t blocks, const Task &newTask) {
  std::unique_lock lock(mutex);
  task = &newTask;
  blockCount = blocks;
  nextBlock = 0;
  lock.unlock();
  if (blocks > 1)
    started.notify_all();
  std::exception_ptr failure;
  try {
    takeBlocks(0);
  } catch (...) {
    // The blocks that have started will end, as they wait only for lower ones.
    nextBlock = blocks;
    failure = std::current_exception();
  }
  // Workers that wake up too late for a block are not waited for.
  lock.lock();
  finished.wait(lock, [&] { return busyWorkers == 0; });
  if (failure)
    std::rethrow_exception(failure);
}

void ThreadPool::work(const std::stop_token &stop, int64_t thread) {
  std::unique_lock lock(mutex);
  while (started.wait(lock, stop, [&] { return nextBlock < blockCount; })) {
    ++busyWorkers;
    lock.unlock();
    takeBlocks(thread);
    lock.lock();
    if (--busyWorkers == 0)
      finished.notify_one();
  }
}

void ThreadPool::takeBlocks(int64_t thread) {
  for (int64_t block = nextBlock++; block < blockCount; block = nextBlock++) {
    (*task)(block, thread);
    if (thread == 0)
      checkIfDue();
  }
}

void awaitTurn(int32_t &counter, int32_t turn) {
  // A turn is too short to sleep through, but whoever has it may need this
  // core.
  while (std::atomic_ref(counter).load(std::memory_order_acquire) != turn)
    std::this_thread::yield();
}

} // namespace attn::runtime
