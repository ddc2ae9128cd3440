//===- Transfers.cpp - Matches calls and moves their data -----------------===//
//
// Nothing is buffered. Data moves when every rank's call is at the front of its
// stream, and each call holds up its stream until then.
//
//===----------------------------------------------------------------------===//

#include "NCCL/Communicator.h"
#include "Profile/TimeModel.h"
#include "Support/Float16.h"

#include <algorithm>
#include <cstring>
#include <list>

namespace attn::sim {

struct Transfer {
  struct Part {
    Call call;
    std::shared_ptr<ncclComm> comm;
    TaskRef task;
  };

  /// By rank for a collective, and otherwise the send and then the receive. The
  /// part of a rank that has not called yet has no communicator.
  std::vector<Part> parts;
  bool isDone = false;
  /// The modelled time at which the last rank was ready.
  double startTime = 0;
};

static size_t getElementBytes(ncclDataType_t type) {
  switch (type) {
  case ncclInt8:
  case ncclUint8:
    return 1;
  case ncclFloat16:
  case ncclBfloat16:
    return 2;
  case ncclInt32:
  case ncclUint32:
  case ncclFloat32:
    return 4;
  case ncclInt64:
  case ncclUint64:
  case ncclFloat64:
    return 8;
  default:
    failInNccl(ncclInvalidArgument, "unsupported data type ", int(type));
  }
}

size_t getBytes(const Call &call) {
  return call.count * getElementBytes(call.type);
}

static size_t getSourceBytes(const Call &call) {
  return call.kind == Call::Receive
             ? 0
             : getBytes(call) * (call.kind == Call::ReduceScatter
                                     ? call.comm->getSize()
                                     : 1);
}

static size_t getDestinationBytes(const Call &call) {
  return call.kind == Call::Send
             ? 0
             : getBytes(call) *
                   (call.kind == Call::AllGather ? call.comm->getSize() : 1);
}

std::string describe(const Call &call) {
  static constexpr const char *names[] = {"ncclSend", "ncclRecv",
                                          "ncclAllGather", "ncclAllReduce",
                                          "ncclReduceScatter"};
  return concat(names[call.kind], " of ", getBytes(call), " bytes on rank ",
                call.comm->rank,
                call.isCollective()
                    ? ""
                    : concat(call.kind == Call::Send ? " to" : " from",
                             " rank ", call.peer));
}

using Accumulate = void (*)(std::vector<std::byte> &totals,
                            const std::byte *terms, ncclRedOp_t reduction);

/// Rounds after every rank, as NCCL does.
template <typename T>
static void accumulate(std::vector<std::byte> &totals, const std::byte *terms,
                       ncclRedOp_t reduction) {
  for (size_t offset = 0; offset < totals.size(); offset += sizeof(T)) {
    T total, term;
    std::memcpy(&total, &totals[offset], sizeof(T));
    std::memcpy(&term, terms + offset, sizeof(T));
    total = T(reduction == ncclSum   ? total + term
              : reduction == ncclMax ? std::fmax(+total, +term)
                                     : std::fmin(+total, +term));
    std::memcpy(&totals[offset], &total, sizeof(T));
  }
}

static Accumulate getAccumulate(const Call &call) {
  if (call.reduction != ncclSum && call.reduction != ncclMax &&
      call.reduction != ncclMin)
    failInNccl(ncclInvalidArgument, "unsupported reduction ",
               int(call.reduction));
  switch (call.type) {
  case ncclFloat16:
    return accumulate<Half>;
  case ncclBfloat16:
    return accumulate<BFloat>;
  case ncclFloat32:
    return accumulate<float>;
  case ncclFloat64:
    return accumulate<double>;
  default:
    failInNccl(ncclInvalidArgument, "unsupported reduction of data type ",
               int(call.type));
  }
}

void checkCall(Driver &driver, const Call &call) {
  ncclComm &comm = getReadyCommunicator(call.comm);
  if (call.stream->context != comm.context)
    failInNccl(ncclInvalidUsage,
               "the stream and the communicator are on different devices");
  if (!call.isCollective() && (call.peer < 0 || call.peer >= comm.getSize()))
    failInNccl(ncclInvalidArgument, "there is no rank ", call.peer, " among ",
               comm.getSize());
  if (call.kind == Call::AllReduce || call.kind == Call::ReduceScatter)
    getAccumulate(call);

  auto source = reinterpret_cast<uint64_t>(call.source),
       destination = reinterpret_cast<uint64_t>(call.destination);
  size_t sourceBytes = getSourceBytes(call),
         destinationBytes = getDestinationBytes(call);
  driver.memory.checkOwner(source, sourceBytes, comm.context->device);
  driver.memory.checkOwner(destination, destinationBytes, comm.context->device);
  // In place, the smaller buffer is the rank's own part of the larger.
  bool overlaps = source < destination + destinationBytes &&
                  destination < source + sourceBytes;
  size_t ownOffset =
      call.kind == Call::AllReduce ? 0 : comm.rank * getBytes(call);
  if (overlaps &&
      std::max(source, destination) - std::min(source, destination) !=
          ownOffset)
    failInNccl(ncclInvalidArgument,
               "the buffers overlap, but are not in place");
}

static void moveData(const GlobalMemory &memory,
                     const std::vector<Transfer::Part> &parts) {
  const Call &first = parts.front().call;
  for (const auto &[call, comm, task] : parts)
    if ((first.isCollective() && call.kind != first.kind) ||
        call.count != first.count || call.type != first.type ||
        call.reduction != first.reduction)
      fail(CUDA_ERROR_INVALID_VALUE, describe(first), " does not match ",
           describe(call));
  if (first.count == 0)
    return;

  auto locate = [&](const void *buffer, size_t size) {
    return memory.translate(reinterpret_cast<uint64_t>(buffer), size);
  };
  // A profile's large messages are blank, and staging them would take memory.
  if (!first.isCollective()) {
    size_t size = getBytes(first);
    return copySparingly(locate(parts.back().call.destination, size),
                         locate(first.source, size), size);
  }

  // All sources are read before any destination is written, for calls in place.
  std::vector<std::byte> result;
  for (const auto &[call, comm, task] : parts) {
    size_t size = getSourceBytes(call);
    if (size == 0)
      continue;
    const std::byte *source = locate(call.source, size);
    if (result.empty() || call.kind == Call::AllGather)
      result.insert(result.end(), source, source + size);
    else
      getAccumulate(call)(result, source, call.reduction);
  }
  for (const auto &[call, comm, task] : parts)
    if (size_t size = getDestinationBytes(call))
      copySparingly(
          locate(call.destination, size),
          &result[call.kind == Call::ReduceScatter ? comm->rank * size : 0],
          size);
}

static void advance(Driver &driver, Transfer &transfer) {
  bool canMove = true;
  for (const auto &[call, comm, task] : transfer.parts) {
    driver.scheduler.require(task);
    canMove &= comm && !comm->isAborted && task->isReady();
  }
  if (!canMove)
    return;
  for (const Transfer::Part &part : transfer.parts)
    transfer.startTime =
        std::max(transfer.startTime, part.task->getReadyTime());
  try {
    moveData(driver.memory, transfer.parts);
  } catch (const Fault &fault) {
    driver.report("NCCL", fault.message);
    for (const Transfer::Part &part : transfer.parts)
      part.comm->error = ncclInvalidUsage;
  }
  transfer.isDone = true;
  driver.scheduler.noteActivity();
}

/// Adds the call to the transfer that it belongs to, and returns that.
static std::shared_ptr<Transfer> match(const Call &call, const TaskRef &task) {
  const std::shared_ptr<ncclComm> &comm = getCommunicators().get(call.comm);
  uint64_t number = comm->callCounts[{call.kind == Call::Send, call.peer}]++;
  int self = call.isCollective() ? -1 : comm->rank;
  auto key = call.kind == Call::Send ? std::tuple(self, call.peer, number)
                                     : std::tuple(call.peer, self, number);

  auto &unmatched = comm->clique->unmatched;
  std::shared_ptr<Transfer> transfer =
      unmatched.try_emplace(key, std::make_shared<Transfer>()).first->second;
  transfer->parts.resize(call.isCollective() ? comm->getSize() : 2);
  transfer
      ->parts[call.isCollective() ? comm->rank : call.kind == Call::Receive] = {
      call, comm, task};
  if (std::ranges::all_of(transfer->parts, [](const Transfer::Part &part) {
        return part.comm != nullptr;
      }))
    unmatched.erase(key);
  return transfer;
}

void forgetUnmatched(const ncclComm &comm) {
  // A split among processes has none.
  if (!comm.clique)
    return;
  std::erase_if(comm.clique->unmatched, [&](const auto &entry) {
    return std::ranges::any_of(
        entry.second->parts,
        [&](const Transfer::Part &part) { return part.comm.get() == &comm; });
  });
}

/// A collective counts as the ring that moves the fewest bytes.
static std::vector<Message> listMessages(const std::vector<Call> &calls,
                                         unsigned devicesPerNode) {
  std::vector<Message> messages;
  for (const Call &call : calls) {
    auto add = [&](bool isSent, int peer, uint64_t bytes) {
      // The devices of other processes are not known.
      bool crossesNodes =
          devicesPerNode && !call.comm->remote &&
          call.comm->clique->contexts[peer]->device / devicesPerNode !=
              call.comm->context->device / devicesPerNode;
      messages.push_back({isSent, peer, bytes, crossesNodes});
    };
    if (!call.isCollective()) {
      add(call.kind == Call::Send, call.peer, getBytes(call));
      continue;
    }
    int size = call.comm->getSize(), rank = call.comm->rank;
    uint64_t bytes = (size - 1) * getBytes(call);
    if (call.kind == Call::AllReduce)
      bytes = 2 * bytes / size;
    add(/*isSent=*/true, (rank + 1) % size, bytes);
    add(/*isSent=*/false, (rank + size - 1) % size, bytes);
  }
  return messages;
}

static void enqueueOnStream(Driver &driver, CUstream stream,
                            const std::vector<Call> &calls) {
  TaskRef task = driver.mark(stream);
  struct Item {
    Call call;
    std::shared_ptr<ncclComm> comm;
    /// Returns whether the call is done.
    std::function<bool()> advance;
  };
  auto work = std::make_shared<std::list<Item>>();
  auto group = std::make_shared<Activity>(
      modelMessages(listMessages(calls, driver.settings.devicesPerNode),
                    calls.front().comm->maxBlocks));
  for (const Call &call : calls) {
    Item &item = work->emplace_back(call, getCommunicators().get(call.comm));
    std::erase_if(item.comm->tasks, [&](const TaskRef &old) {
      return old->isDone || old == task;
    });
    item.comm->tasks.push_back(task);
    if (item.comm->remote)
      item.advance = item.comm->remote->start(driver, call);
    else
      item.advance = [&driver, group, transfer = match(call, task)] {
        if (!transfer->isDone)
          advance(driver, *transfer);
        group->start = std::max(group->start, transfer->startTime);
        return transfer->isDone;
      };
  }

  task->attempt = [&driver, work, group] {
    work->remove_if(
        [](Item &item) { return item.comm->isAborted || item.advance(); });
    if (work->empty())
      driver.record(*group);
    return work->empty();
  };
  task->describeWait = [work] {
    return describe(work->front().call) + " is never matched";
  };
}

static void captureOnStream(Driver &driver, CUstream stream,
                            const std::vector<Call> &calls) {
  std::vector<std::shared_ptr<void>> tokens;
  for (const Call &call : calls) {
    const std::shared_ptr<ncclComm> &comm = getCommunicators().get(call.comm);
    tokens.insert(tokens.end(), {comm, comm->graphToken});
  }
  stream->captured.append(stream->context, [&driver, calls,
                                            tokens](CUstream on) {
    // A graph stays launchable after an abort, and its calls then move nothing.
    std::vector<Call> live = calls;
    std::erase_if(live, [](const Call &call) { return call.comm->isAborted; });
    enqueueOnStream(driver, on, live);
  });
}

void enqueueCalls(Driver &driver, const std::vector<Call> &calls) {
  std::vector<CUstream> streams;
  for (const Call &call : calls)
    if (std::ranges::count(streams, call.stream) == 0)
      streams.push_back(call.stream);
  for (CUstream stream : streams) {
    std::vector<Call> own = calls;
    std::erase_if(own, [&](const Call &call) { return call.stream != stream; });
    if (stream->captured.capture)
      captureOnStream(driver, stream, own);
    else
      enqueueOnStream(driver, stream, own);
  }
}

} // namespace attn::sim
