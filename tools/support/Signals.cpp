//===- Signals.cpp - Ending cleanly on a signal ---------------------------===//
//
// `endBySignal` runs as a signal handler, so it neither allocates nor locks.
//
//===----------------------------------------------------------------------===//

#include "Signals.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace attn::tools {
namespace {
struct TemporaryPath {
  std::string path;
  const TemporaryPath *earlier;
};
} // namespace

/// Entries stay for good, since a handler may be reading them.
static std::atomic<const TemporaryPath *> lastTemporaryPath;

void removeOnSignal(std::string path) {
  lastTemporaryPath = new TemporaryPath{std::move(path), lastTemporaryPath};
}

/// Of its main thread, which is where the tools start them.
static int openListOfChildren(pid_t process) {
  char path[64] = {}, *end = path;
  for (std::string_view folder : {"/proc/", "/task/"})
    end = std::to_chars(std::ranges::copy(folder, end).out, std::end(path),
                        process)
              .ptr;
  std::ranges::copy(std::string_view("/children"), end);
  return open(path, O_RDONLY);
}

/// A child may be a script, which would leave its own children running.
static void terminateDescendants(pid_t process) {
  char list[1024];
  int file = openListOfChildren(process);
  const char *end = list + std::max<ssize_t>(read(file, list, sizeof(list)), 0);
  close(file);
  if (process != getpid())
    kill(process, SIGTERM);
  // A space follows each number.
  for (const char *next = list; next < end; ++next) {
    pid_t child = 0;
    next = std::from_chars(next, end, child).ptr;
    if (child > 0 && next < end)
      terminateDescendants(child);
  }
}

void endBySignal(int signal) {
  terminateDescendants(getpid());
  // Children remove their own files, which may be in a temporary folder.
  while (wait(nullptr) > 0)
    continue;
  for (const TemporaryPath *entry = lastTemporaryPath; entry;
       entry = entry->earlier)
    if (unlink(entry->path.c_str()) != 0)
      rmdir(entry->path.c_str());

  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
}

/// As `nohup` leaves them, and before `main` lets LLVM install its handlers.
static const sigset_t ignoredSignals = [] {
  sigset_t signals;
  sigemptyset(&signals);
  struct sigaction action = {};
  for (int signal = 1; signal < SIGRTMIN; ++signal)
    if (sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      sigaddset(&signals, signal);
  return signals;
}();

static void setHandler(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

void handleSignals() {
  for (int signal :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU})
    setHandler(signal,
               sigismember(&ignoredSignals, signal) ? SIG_IGN : endBySignal);
  // Not SIG_IGN, which would pass to children that may not check their writes.
  for (int signal : {SIGPIPE, SIGXFSZ})
    setHandler(signal, [](int) {});
}

} // namespace attn::tools
