//===- Capture.h - Recording a stream's work in a graph ---------*- C++ -*-===//

#ifndef ATTN_SIM_DRIVER_CAPTURE_H
#define ATTN_SIM_DRIVER_CAPTURE_H

#include "Support/Fault.h"

#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

struct CUgraph_st {
  struct Node {
    /// Queues the node's work on the stream that it is given.
    std::function<void(CUstream)> issue;
    CUcontext context;
    /// Of earlier nodes.
    std::set<size_t> dependencies;
  };

  std::vector<Node> nodes;
};

namespace attn::sim {

struct Capture {
  /// Fails the call, and the capture when it ends.
  [[noreturn]] void invalidate(CUresult status, const char *cause);

  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  CUgraph_st graph = {};
  bool isInvalid = false;
  bool hasEnded = false;
};

/// Where a stream or an event stands in a capture, if it is in one.
struct CapturePoint {
  void append(CUcontext context, std::function<void(CUstream)> issue);

  /// Makes a stream wait for an event, and so join the event's capture.
  void follow(const CapturePoint &event);

  /// Refuses a wait on the host for work that is only recorded.
  void forbidHostWait() const;

  std::shared_ptr<Capture> capture = nullptr;
  /// What the next node depends on.
  std::set<size_t> nodes = {};
};

} // namespace attn::sim

#endif // ATTN_SIM_DRIVER_CAPTURE_H
