//===- Driver.cpp - The state behind both stand-ins -----------------------===//

#include "Driver/Driver.h"
#include "Driver/Observer.h"

#include <algorithm>
#include <cstdlib>

static thread_local void (*callObserver)(const char *);

void attn_sim_observe_calls(void (*observer)(const char *)) {
  callObserver = observer;
}

namespace attn::sim {

void ContextStack::push(CUcontext context) {
  if (!context || depth == contexts.size())
    fail(CUDA_ERROR_INVALID_VALUE,
         context ? "too many contexts are pushed" : "the context is null");
  contexts[depth++] = context;
}

ContextStack &Driver::getContextStack() {
  thread_local ContextStack stack;
  return stack;
}

Driver::Driver(Settings chosen)
    : settings(std::move(chosen)), journal(settings.journalPath),
      scheduler(mutex, std::chrono::seconds(settings.deadlockSeconds),
                [this](CUcontext context, const Fault &fault) {
                  report(concat("device ", context->device), fault.message);
                  context->stickyError = fault.status;
                }),
      memory(/*isBlank=*/settings.isProfiling),
      contexts(settings.devices.size()) {
  for (unsigned device = 0; device < contexts.size(); ++device) {
    contexts[device] = {device,
                        settings.devices[device],
                        std::vector<bool>(contexts.size()),
                        {&contexts[device], /*isBlocking=*/true}};
    contexts[device].reachableDevices[device] = true;
  }
}

Driver &Driver::get() {
  static Driver *driver = [] {
    std::optional<Settings> settings = Settings::importFromEnvironment();
    if (!settings) {
      printError("this library works only in a command that attn-gpu-sim runs");
      std::_Exit(1);
    }
    return new Driver(std::move(*settings));
  }();
  return *driver;
}

CUcontext Driver::getDevice(CUdevice device) {
  if (device < 0 || device >= std::ssize(contexts))
    decline(CUDA_ERROR_INVALID_DEVICE);
  return &contexts[device];
}

CUcontext Driver::check(CUcontext context) const {
  if (std::ranges::none_of(contexts, [&](const CUctx_st &known) {
        return &known == context && known.references;
      }))
    fail(CUDA_ERROR_INVALID_CONTEXT,
         context ? "the context is not retained" : "no context is current");
  if (context->stickyError)
    decline(context->stickyError);
  return context;
}

CUcontext Driver::getCurrentContext() const {
  return check(getContextStack().getTop());
}

CUstream Driver::getStream(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY)
    return &getCurrentContext()->defaultStream;
  check(streams.get(handle)->context);
  return handle;
}

void Driver::enqueue(CUstream stream, std::function<void()> work) {
  if (stream->captured.capture)
    stream->captured.append(stream->context,
                            [this, work](CUstream on) { submit(on, work); });
  else
    submit(stream, std::move(work));
}

void Driver::checkIsNotCapturing() const {
  for (const auto &[stream, owner] : streams) {
    Capture *capture = stream->captured.capture.get();
    if (capture && (capture->thread == std::this_thread::get_id()
                        ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                        : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL))
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "not allowed during a capture");
  }
}

TaskRef Driver::submit(CUstream stream, std::function<void()> work) {
  CUcontext context = stream->context;
  Task task{context, [context, work = std::move(work)] {
              if (!context->stickyError)
                work();
              return true;
            }};
  if (settings.isProfiling && !isProfilerStopped &&
      (settings.profiledDevice < 0 ||
       settings.profiledDevice == int(context->device)))
    task.profiledStream = stream->number;
  CUstream defaultStream = &context->defaultStream;
  task.dependencies.push_back(stream->last);
  if (stream == defaultStream) {
    for (const auto &[other, owner] : streams)
      if (other->context == context && other->isBlocking)
        task.dependencies.push_back(other->last);
  } else if (stream->isBlocking) {
    task.dependencies.push_back(defaultStream->last);
  }
  return stream->last = scheduler.submit(std::move(task));
}

void Driver::synchronize(CUstream handle) {
  CUstream stream = getStream(handle);
  stream->captured.forbidHostWait();
  checkIsNotCapturing();
  CUcontext context = stream->context;
  scheduler.wait(mark(stream));
  check(context);
}

void Driver::drain(CUcontext context) {
  checkIsNotCapturing();
  std::vector<TaskRef> tasks = scheduler.getPendingTasks(context);
  for (const TaskRef &task : tasks)
    scheduler.require(task);
  for (const TaskRef &task : tasks)
    scheduler.wait(task);
}

void Driver::record(Activity activity) {
  if (!isProfiled())
    return;
  Task &task = scheduler.getRunningTask();
  activity.device = task.context->device;
  activity.stream = *task.profiledStream;
  activity.start = std::max(activity.start, task.getReadyTime());
  occupancies[activity.device].admit(activity, settings.multiprocessors);
  task.endTime = activity.getEnd();
  journal.addActivity(activity);
}

void Driver::report(std::string_view where, const std::string &message) const {
  if (!message.empty())
    journal.addError(concat(where, ": ", message));
}

CUresult callDriver(const char *function,
                    const std::function<void(Driver &)> &body) {
  if (callObserver)
    callObserver(function);
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  try {
    if (!driver.isInitialized)
      decline(CUDA_ERROR_NOT_INITIALIZED);
    body(driver);
    return CUDA_SUCCESS;
  } catch (const Fault &fault) {
    driver.report(function, fault.message);
    return fault.status;
  }
}

} // namespace attn::sim
