//===- Groups.cpp - NCCL's groups and the calls in them -------------------===//

#include "NCCL/Communicator.h"

#include <utility>

using namespace attn::sim;

Group &Group::get() {
  thread_local Group group;
  return group;
}

void attn::sim::giveUpConnecting(Driver &driver, ncclComm &comm) {
  driver.report(concat("device ", comm.context->device),
                "deadlock: not all ranks join in creating a communicator");
  comm.error = ncclRemoteError;
}

ncclResult_t Group::launchIfClosed(Driver &driver) {
  if (depth > 0)
    return ncclSuccess;
  Group closed = std::exchange(*this, {});
  if (!closed.connecting.empty() && !closed.calls.empty())
    failInNccl(ncclInvalidUsage,
               "a group holds both initialisation and communication");

  ncclResult_t status = ncclSuccess;
  for (const std::shared_ptr<ncclComm> &comm : closed.connecting) {
    if (!comm->isBlocking) {
      status = ncclInProgress;
    } else if (!driver.scheduler.waitUntil(
                   [&] { return comm->isConnected(); })) {
      giveUpConnecting(driver, *comm);
      return comm->error;
    }
  }

  std::vector<Call> immediate;
  for (const Call &call : closed.calls) {
    ncclComm &comm = *getCommunicators().get(call.comm);
    (comm.isBlocking ? immediate : comm.deferredCalls).push_back(call);
    if (!comm.isBlocking)
      status = ncclInProgress;
  }
  enqueueCalls(driver, immediate);
  return status;
}

static ncclResult_t post(const char *function, Call call) {
  return callNccl(function, [&](Driver &driver) {
    call.stream = driver.getStream(call.stream);
    checkCall(driver, call);
    Group::get().calls.push_back(call);
    return Group::get().launchIfClosed(driver);
  });
}

ncclResult_t ncclGroupStart() {
  ++Group::get().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return callNccl(__func__, [](Driver &driver) {
    if (Group::get().depth == 0)
      failInNccl(ncclInvalidUsage, "no group is open");
    --Group::get().depth;
    return Group::get().launchIfClosed(driver);
  });
}

ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return post(__func__,
              {Call::Send, source, nullptr, count, type, comm, stream, peer});
}

ncclResult_t ncclRecv(void *destination, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return post(__func__, {Call::Receive, nullptr, destination, count, type, comm,
                         stream, peer});
}

ncclResult_t ncclAllGather(const void *source, void *destination, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return post(__func__, {Call::AllGather, source, destination, count, type,
                         comm, stream});
}

ncclResult_t ncclAllReduce(const void *source, void *destination, size_t count,
                           ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t comm, cudaStream_t stream) {
  return post(__func__, {Call::AllReduce, source, destination, count, type,
                         comm, stream, /*peer=*/-1, reduction});
}

ncclResult_t ncclReduceScatter(const void *source, void *destination,
                               size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm,
                               cudaStream_t stream) {
  return post(__func__, {Call::ReduceScatter, source, destination, count, type,
                         comm, stream, /*peer=*/-1, reduction});
}
