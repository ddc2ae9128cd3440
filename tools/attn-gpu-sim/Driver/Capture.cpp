//===- Capture.cpp - Recording a stream's work in a graph -----------------===//

#include "Driver/Capture.h"

namespace attn::sim {

void Capture::invalidate(CUresult status, const char *cause) {
  isInvalid = true;
  fail(status, cause);
}

void CapturePoint::append(CUcontext context,
                          std::function<void(CUstream)> issue) {
  if (capture->isInvalid)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
  capture->graph.nodes.push_back({std::move(issue), context, nodes});
  nodes = {capture->graph.nodes.size() - 1};
}

void CapturePoint::follow(const CapturePoint &event) {
  if (!event.capture)
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                        "a capture waits for work outside it");
  if (event.capture->hasEnded)
    fail(CUDA_ERROR_CAPTURED_EVENT, "the event's capture has ended");
  if (capture && capture != event.capture)
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                        "a capture waits for another");
  capture = event.capture;
  nodes.insert(event.nodes.begin(), event.nodes.end());
}

void CapturePoint::forbidHostWait() const {
  if (capture)
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                        "the host waits for work that is only captured");
}

} // namespace attn::sim
