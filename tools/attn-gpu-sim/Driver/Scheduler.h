//===- Scheduler.h - Runs queued work as late as it may ---------*- C++ -*-===//
//
// Nothing runs until the host waits for it or for something that depends on it,
// and then the newest task that is ready goes first. Work that lacks a
// dependency thus overtakes what it should have waited for.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_DRIVER_SCHEDULER_H
#define ATTN_SIM_DRIVER_SCHEDULER_H

#include "Support/Fault.h"

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace attn::sim {

struct Task;
using TaskRef = std::shared_ptr<Task>;

struct Task {
  CUcontext context;
  /// Returns false if it waits for another rank. It is then tried again.
  std::function<bool()> attempt;
  /// Of a task that can wait.
  std::function<std::string()> describeWait = nullptr;
  /// May hold nulls.
  std::vector<TaskRef> dependencies = {};
  bool isRequired = false;
  bool isDone = false;
  /// Newer tasks have higher ones.
  uint64_t number = 0;
  /// Required tasks that are set aside until this one is done.
  std::vector<Task *> waiters = {};

  /// For a profile: the number of the stream, if the task is to be listed, and
  /// the modelled time at which it ends.
  std::optional<unsigned> profiledStream = std::nullopt;
  double endTime = 0;

  /// A dependency that is not done, or null if the task is ready.
  Task *findObstacle() const;
  bool isReady() const { return !isDone && !findObstacle(); }
  /// The modelled time at which a task that is ready became so.
  double getReadyTime() const;
};

/// The caller holds the mutex throughout; waits release it.
class Scheduler {
public:
  using FaultHandler = std::function<void(CUcontext, const Fault &)>;

  Scheduler(std::mutex &mutex, std::chrono::seconds patience,
            FaultHandler handleFault)
      : mutex(mutex), patience(patience), handleFault(std::move(handleFault)) {}

  TaskRef submit(Task task);
  std::vector<TaskRef> getPendingTasks(CUcontext context) const;

  /// Only for the work that a task does.
  Task &getRunningTask() const { return *running; }

  /// Allows the task and its dependencies to run.
  void require(const TaskRef &task);
  /// Runs what it can of the task, and returns whether it is done.
  bool poll(const TaskRef &task);
  void wait(const TaskRef &task);

  /// Waits for other threads, and returns false if they have stalled.
  bool waitUntil(const std::function<bool()> &condition);
  /// Says that something happened that a thread may be waiting for.
  void noteActivity();
  /// No one can know what another host thread will do, so a deadlock is a long
  /// time without activity.
  bool hasStalled() const { return Clock::now() >= lastActivity + patience; }

private:
  using Clock = std::chrono::steady_clock;

  void runRequiredTasks();
  void abandonStuckTasks();
  void retire(uint64_t number);

  std::mutex &mutex;
  std::chrono::seconds patience;
  FaultHandler handleFault;
  std::condition_variable_any activity;
  Task *running = nullptr;
  uint64_t activityCount = 0;
  Clock::time_point lastActivity = Clock::now();
  /// Newest first.
  std::map<uint64_t, TaskRef, std::greater<>> pending;
  /// The required tasks that are not set aside. Searching all pending ones
  /// after each task would take time quadratic in the queued work.
  std::map<uint64_t, Task *, std::greater<>> candidates;
};

} // namespace attn::sim

#endif // ATTN_SIM_DRIVER_SCHEDULER_H
