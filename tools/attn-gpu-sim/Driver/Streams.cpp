//===- Streams.cpp - CUDA's streams and events ----------------------------===//

#include "Driver/Driver.h"

using namespace attn::sim;

struct CUevent_st {
  CUcontext context;
  /// Null until it is recorded.
  TaskRef task = nullptr;
  CapturePoint captured = {};
};

static Handles<CUevent_st> &getEvents() {
  return getGlobal<Handles<CUevent_st>>();
}

static void query(Driver &driver, CUcontext context, const TaskRef &task) {
  driver.checkIsNotCapturing();
  bool isDone = driver.scheduler.poll(task);
  driver.check(context);
  if (!isDone)
    decline(CUDA_ERROR_NOT_READY);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return callDriver(__func__, [&](Driver &driver) {
    *stream = driver.streams.add(
        {driver.getCurrentContext(), !(flags & CU_STREAM_NON_BLOCKING)});
    (*stream)->number = ++(*stream)->context->createdStreams;
  });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  return callDriver(__func__, [&](Driver &driver) {
    *id = driver.getStream(stream)->number;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    // The default stream must still wait for what a blocking stream leaves.
    if (const CUstream_st &old = *driver.streams.get(stream); old.isBlocking)
      driver.mark(&old.context->defaultStream);
    driver.streams.remove(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return callDriver(__func__,
                    [&](Driver &driver) { driver.synchronize(stream); });
}

CUresult cuStreamQuery(CUstream handle) {
  return callDriver(__func__, [&](Driver &driver) {
    CUstream stream = driver.getStream(handle);
    stream->captured.forbidHostWait();
    query(driver, stream->context, stream->last);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  return callDriver(__func__, [&](Driver &driver) {
    const CUevent_st &recorded = *getEvents().get(event);
    CUstream stream = driver.getStream(handle);
    if (stream->captured.capture || recorded.captured.capture)
      stream->captured.follow(recorded.captured);
    else
      driver.mark(stream)->dependencies.push_back(recorded.task);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return callDriver(__func__, [&](Driver &driver) {
    *event = getEvents().add({driver.getCurrentContext()});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return callDriver(__func__, [&](Driver &) { getEvents().remove(event); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return callDriver(__func__, [&](Driver &driver) {
    CUstream stream = driver.getStream(handle);
    if (getEvents().get(event)->context != stream->context)
      fail(CUDA_ERROR_INVALID_HANDLE,
           "the event and the stream are on different devices");
    event->captured = stream->captured;
    event->task = stream->captured.capture ? nullptr : driver.mark(stream);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return callDriver(__func__, [&](Driver &driver) {
    CUevent_st event = *getEvents().get(handle);
    event.captured.forbidHostWait();
    driver.checkIsNotCapturing();
    driver.scheduler.wait(event.task);
    driver.check(event.context);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return callDriver(__func__, [&](Driver &driver) {
    const CUevent_st &event = *getEvents().get(handle);
    event.captured.forbidHostWait();
    query(driver, event.context, event.task);
  });
}
