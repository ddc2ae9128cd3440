//===- Driver.h - The state behind both stand-ins ---------------*- C++ -*-===//
//
// One mutex guards it all. A kernel runs under it, spread over the host's
// cores.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_DRIVER_DRIVER_H
#define ATTN_SIM_DRIVER_DRIVER_H

#include "Driver/Capture.h"
#include "Driver/Scheduler.h"
#include "Machine/GlobalMemory.h"
#include "Profile/TimeModel.h"
#include "Support/Journal.h"
#include "Support/Settings.h"

#include <unordered_map>

struct CUstream_st {
  CUcontext context;
  /// Whether it is ordered with the default stream.
  bool isBlocking;
  attn::sim::TaskRef last = nullptr;
  attn::sim::CapturePoint captured = {};
  /// Counts a device's streams as they are created, after the default one.
  unsigned number = 0;
};

/// A device and its primary context, which is the only kind.
struct CUctx_st {
  unsigned device;
  const attn::sim::Chip *chip;
  std::vector<bool> reachableDevices;
  CUstream_st defaultStream;
  unsigned references = 0;
  unsigned createdStreams = 0;
  CUresult stickyError = CUDA_SUCCESS;
};

namespace attn::sim {

/// Returns a status to the caller without failing the run. It is for answers
/// that a correct program may get, and for errors that were reported before.
[[noreturn]] inline void decline(CUresult status) { throw Fault{status, ""}; }

/// Owns the objects behind one type of handle.
template <typename Object>
class Handles {
public:
  Object *add(Object object) {
    auto owner = std::make_shared<Object>(std::move(object));
    return objects.emplace(owner.get(), owner).first->first;
  }

  const std::shared_ptr<Object> &get(Object *handle) const {
    auto found = objects.find(handle);
    if (found == objects.end())
      fail(CUDA_ERROR_INVALID_HANDLE, "invalid or destroyed handle ",
           static_cast<void *>(handle));
    return found->second;
  }

  void remove(Object *handle) { objects.erase(get(handle).get()); }

  auto begin() const { return objects.begin(); }
  auto end() const { return objects.end(); }

private:
  std::unordered_map<Object *, std::shared_ptr<Object>> objects;
};

/// Never destroyed, because the program's own destructors still call us.
template <typename T>
T &getGlobal() {
  static T *value = new T;
  return *value;
}

/// Has no destructor, so that it works while a thread or the process ends.
class ContextStack {
public:
  void push(CUcontext context);
  /// Both return null if the stack is empty.
  CUcontext pop() { return depth ? contexts[--depth] : nullptr; }
  CUcontext getTop() const { return depth ? contexts[depth - 1] : nullptr; }

private:
  std::array<CUcontext, 64> contexts;
  unsigned depth = 0;
};

class Driver {
public:
  /// Ends a process that attn-gpu-sim did not start.
  static Driver &get();

  /// The calling thread's.
  static ContextStack &getContextStack();

  CUcontext getDevice(CUdevice device);
  /// Throws unless the context is retained and healthy.
  CUcontext check(CUcontext context) const;
  CUcontext getCurrentContext() const;
  /// Resolves the default stream, and checks the context.
  CUstream getStream(CUstream handle);

  /// Queues or captures work. It is skipped once the context has an error.
  void enqueue(CUstream stream, std::function<void()> work);
  /// Returns a task that is done when all that the stream now holds is.
  TaskRef mark(CUstream stream) {
    return submit(stream, [] {});
  }
  /// Refuses an allocation or a wait while a capture's mode forbids that.
  void checkIsNotCapturing() const;
  /// Waits for the stream, and throws if its context is then unhealthy.
  void synchronize(CUstream handle);
  /// Runs all of a context's work, healthy or not.
  void drain(CUcontext context);

  /// Whether the running task belongs in the profile.
  bool isProfiled() const {
    return scheduler.getRunningTask().profiledStream.has_value();
  }
  /// Lists what the running task does, if it belongs in the profile. It starts
  /// once its dependencies have ended, and not before its own `start`.
  void record(Activity activity);
  /// By device.
  std::map<unsigned, Occupancy> occupancies;

  /// Fails the run, unless the message is empty.
  void report(std::string_view where, const std::string &message) const;

  const Settings settings;
  const Journal journal;
  std::mutex mutex;
  Scheduler scheduler;
  GlobalMemory memory;
  Handles<CUstream_st> streams;
  bool isInitialized = false;
  bool isProfilerStopped = false;

private:
  explicit Driver(Settings settings);
  TaskRef submit(CUstream stream, std::function<void()> work);

  std::vector<CUctx_st> contexts;
};

/// Runs the body of a CUDA function, and turns a Fault into its status.
CUresult callDriver(const char *function,
                    const std::function<void(Driver &)> &body);

} // namespace attn::sim

#endif // ATTN_SIM_DRIVER_DRIVER_H
