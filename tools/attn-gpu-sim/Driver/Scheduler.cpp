//===- Scheduler.cpp - Runs queued work as late as it may -----------------===//

#include "Driver/Scheduler.h"

#include <algorithm>

namespace attn::sim {

/// Ranks in other processes wake nobody.
static constexpr std::chrono::milliseconds pollingInterval(10);

Task *Task::findObstacle() const {
  auto found = std::ranges::find_if(
      dependencies, [](const TaskRef &task) { return task && !task->isDone; });
  return found == dependencies.end() ? nullptr : found->get();
}

double Task::getReadyTime() const {
  double time = 0;
  for (const TaskRef &task : dependencies)
    time = std::max(time, task ? task->endTime : 0);
  return time;
}

void Scheduler::noteActivity() {
  ++activityCount;
  lastActivity = Clock::now();
  activity.notify_all();
}

TaskRef Scheduler::submit(Task task) {
  noteActivity();
  task.number = activityCount;
  return pending[activityCount] = std::make_shared<Task>(std::move(task));
}

std::vector<TaskRef> Scheduler::getPendingTasks(CUcontext context) const {
  std::vector<TaskRef> tasks;
  for (const auto &[number, task] : pending)
    if (task->context == context)
      tasks.push_back(task);
  return tasks;
}

void Scheduler::require(const TaskRef &root) {
  for (std::vector<Task *> work = {root.get()}; !work.empty();) {
    Task *task = work.back();
    work.pop_back();
    if (!task || task->isRequired)
      continue;
    task->isRequired = true;
    candidates[task->number] = task;
    noteActivity();
    for (const TaskRef &dependency : task->dependencies)
      work.push_back(dependency.get());
  }
}

void Scheduler::retire(uint64_t number) {
  TaskRef task = std::move(pending.extract(number).mapped());
  candidates.erase(number);
  for (Task *waiter : task->waiters)
    candidates[waiter->number] = waiter;
  double endTime = std::max(task->endTime, task->getReadyTime());
  // Drops what the task holds, as streams and events keep it for long.
  *task = {task->context, nullptr};
  task->endTime = endTime;
  task->isRequired = task->isDone = true;
  noteActivity();
}

void Scheduler::runRequiredTasks() {
  for (auto entry = candidates.begin(); entry != candidates.end();) {
    uint64_t activityBefore = activityCount;
    Task &task = *entry->second;
    if (Task *obstacle = task.findObstacle()) {
      obstacle->waiters.push_back(&task);
      entry = candidates.erase(entry);
      continue;
    }
    running = &task;
    bool isFinished = false;
    try {
      isFinished = task.attempt();
    } catch (const Fault &fault) {
      handleFault(task.context, fault);
      isFinished = true;
    }
    if (isFinished)
      retire(task.number);
    entry =
        activityCount == activityBefore ? std::next(entry) : candidates.begin();
  }
}

void Scheduler::abandonStuckTasks() {
  std::vector<uint64_t> stuck;
  for (const auto &[number, task] : pending) {
    if (!task->isRequired || !task->isReady())
      continue;
    handleFault(task->context, {CUDA_ERROR_LAUNCH_TIMEOUT,
                                "deadlock: " + task->describeWait()});
    stuck.push_back(number);
  }
  for (uint64_t number : stuck)
    retire(number);
}

bool Scheduler::poll(const TaskRef &task) {
  if (!task || task->isDone)
    return true;
  require(task);
  runRequiredTasks();
  if (!task->isDone && hasStalled())
    abandonStuckTasks();
  return task->isDone;
}

void Scheduler::wait(const TaskRef &task) {
  while (!poll(task))
    activity.wait_for(mutex, pollingInterval);
}

bool Scheduler::waitUntil(const std::function<bool()> &condition) {
  while (!condition()) {
    if (hasStalled())
      return false;
    activity.wait_for(mutex, pollingInterval);
  }
  return true;
}

} // namespace attn::sim
