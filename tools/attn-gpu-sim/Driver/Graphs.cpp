//===- Graphs.cpp - CUDA's stream capture and graphs ----------------------===//

#include "Driver/Driver.h"

#include <algorithm>

#include <utility>

using namespace attn::sim;

struct CUgraphExec_st {
  CUgraph_st graph;
  /// Launches of one graph never overlap.
  TaskRef lastLaunch = nullptr;
};

static Handles<CUgraph_st> &getGraphs() {
  return getGlobal<Handles<CUgraph_st>>();
}
static Handles<CUgraphExec_st> &getExecutables() {
  return getGlobal<Handles<CUgraphExec_st>>();
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return callDriver(__func__, [&](Driver &driver) {
    CUstream stream = driver.getStream(handle);
    if (stream->isBlocking)
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
           "only a non-blocking stream can be captured");
    if (stream->captured.capture)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    stream->captured.capture = std::make_shared<Capture>(Capture{stream, mode});
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return callDriver(__func__, [&](Driver &driver) {
    const Capture *capture = driver.getStream(handle)->captured.capture.get();
    *status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->isInvalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

/// Whether every node leads to one of `ends`.
static bool isJoined(const CUgraph_st &graph, std::set<size_t> ends) {
  for (const CUgraph_st::Node &node : graph.nodes)
    ends.insert(node.dependencies.begin(), node.dependencies.end());
  return ends.size() == graph.nodes.size();
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return callDriver(__func__, [&](Driver &driver) {
    *graph = nullptr;
    CUstream origin = driver.getStream(handle);
    auto [capture, ends] = origin->captured;
    if (!capture || capture->origin != origin)
      fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
           "no capture began on this stream");
    capture->hasEnded = true;
    for (const auto &[stream, owner] : driver.streams)
      if (stream->captured.capture == capture)
        stream->captured = {};
    // Events still refer to the capture, but must not keep its work alive.
    CUgraph_st recorded = std::exchange(capture->graph, {});
    if (capture->isInvalid)
      decline(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (!isJoined(recorded, ends))
      fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
           "the stream does not wait for all the work that forks from it");
    *graph = getGraphs().add(std::move(recorded));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return callDriver(__func__, [&](Driver &) { getGraphs().remove(graph); });
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph,
                            unsigned long long flags) {
  return callDriver(__func__, [&](Driver &) {
    if (flags)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported flags ", flags);
    *executable = getExecutables().add({*getGraphs().get(graph)});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return callDriver(__func__,
                    [&](Driver &) { getExecutables().remove(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return callDriver(__func__, [&](Driver &driver) {
    CUstream stream = driver.getStream(handle);
    if (stream->captured.capture)
      fail(CUDA_ERROR_NOT_SUPPORTED, "a graph's launch cannot be captured");
    TaskRef start = driver.mark(stream);
    start->dependencies.push_back(getExecutables().get(executable)->lastLaunch);

    // With a stream for each node, only the graph's edges order them.
    std::vector<TaskRef> tasks;
    for (const CUgraph_st::Node &node : executable->graph.nodes) {
      CUstream_st own{node.context, /*isBlocking=*/false, start};
      own.number = stream->number;
      TaskRef ready = driver.mark(&own);
      for (size_t earlier : node.dependencies)
        ready->dependencies.push_back(tasks[earlier]);
      node.issue(&own);
      tasks.push_back(own.last);
    }
    executable->lastLaunch = driver.mark(stream);
    std::ranges::copy(tasks,
                      std::back_inserter(executable->lastLaunch->dependencies));
  });
}
