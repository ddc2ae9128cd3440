//===- Ending.cpp - Ending a process that cannot end itself ---------------===//

#include "Ending.h"
#include "Signals.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <iostream>
#include <semaphore.h>

namespace attn::run {

void reportError(std::string message) {
  // Messages quote files and drivers, but stay on one line.
  std::ranges::replace_if(
      message, [](unsigned char byte) { return std::iscntrl(byte); }, ' ');
  // In one piece, since other ranks write to the same stream.
  std::cerr << "attn-run: error: " + message + "\n";
}

static void enforce(const std::stop_token &stop, Seconds timeout,
                    const std::string &subject) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  WaitTimer timer(timeout);
  while (!timer.hasExpired())
    if (stopped.wait_for(lock, stop, timer.getSlice(),
                         [&] { return stop.stop_requested(); }))
      return;
  if (!subject.empty())
    reportError(concat(subject, ": ", timer.getError().what()));
  std::_Exit(1);
}

Deadline::Deadline(Seconds timeout, std::string subject)
    : thread(enforce, timeout, std::move(subject)) {}

namespace {
struct Termination {
  /// Never destroyed, since its thread outlasts `main`.
  static Termination &get() {
    static Termination &termination = *new Termination;
    return termination;
  }

  Termination() {
    sem_init(&arrival, /*pshared=*/0, /*value=*/0);
    std::thread([this] { serve(); }).detach();
  }

  void serve() {
    while (sem_wait(&arrival) != 0)
      continue;
    std::unique_lock lock(mutex);
    for (const auto &listener : listeners)
      listener();
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(800));
    tools::endBySignal(SIGTERM);
  }

  sem_t arrival;
  std::mutex mutex;
  std::list<std::function<void()>> listeners;
};
} // namespace

static std::atomic<bool> isTerminated;

static void handleTermination(int) {
  std::signal(SIGTERM, tools::endBySignal);
  isTerminated = true;
  sem_post(&Termination::get().arrival);
}

TerminationListener::TerminationListener(std::function<void()> listener) {
  Termination &termination = Termination::get();
  std::lock_guard lock(termination.mutex);
  auto &listeners = termination.listeners;
  entry = listeners.insert(listeners.end(), std::move(listener));
  if (!isTerminated)
    std::signal(SIGTERM, handleTermination);
}

TerminationListener::~TerminationListener() {
  Termination &termination = Termination::get();
  std::lock_guard lock(termination.mutex);
  termination.listeners.erase(entry);
}

bool TerminationListener::hasSignal() { return isTerminated; }

} // namespace attn::run
