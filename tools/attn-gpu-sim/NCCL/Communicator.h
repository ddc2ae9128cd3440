//===- Communicator.h - The ranks of NCCL's communicators -------*- C++ -*-===//
//
// A non-blocking communicator does nothing in the background: its calls reach
// their stream only when the host asks for its state.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_NCCL_COMMUNICATOR_H
#define ATTN_SIM_NCCL_COMMUNICATOR_H

#include "NCCL/Remote.h"

#include <nccl.h>

#include <tuple>

namespace attn::sim {

/// One rank's share of a transfer.
struct Call {
  enum Kind { Send, Receive, AllGather, AllReduce, ReduceScatter };
  Kind kind;
  const void *source;
  void *destination;
  size_t count;
  ncclDataType_t type;
  ncclComm_t comm;
  CUstream stream;
  int peer = -1;
  ncclRedOp_t reduction = ncclSum;

  bool isCollective() const { return kind >= AllGather; }
};

size_t getBytes(const Call &call);
std::string describe(const Call &call);

struct Transfer;

/// What the ranks of a communicator share.
struct Clique {
  struct SplitRequest {
    int color, key;
    std::shared_ptr<ncclComm> parent, child;
  };

  /// Null for a rank that has not joined yet.
  std::vector<CUcontext> contexts;
  /// The transfers that still lack a rank, by sender, receiver and number. Both
  /// ranks are -1 for collectives.
  std::map<std::tuple<int, int, uint64_t>, std::shared_ptr<Transfer>>
      unmatched = {};
  std::vector<SplitRequest> splitRequests = {};
};

} // namespace attn::sim

struct ncclComm {
  CUcontext context;
  bool isBlocking;
  /// Null until a split is complete.
  std::shared_ptr<attn::sim::Clique> clique = nullptr;
  int rank = 0;
  /// `maxCTAs`, or 0.
  unsigned maxBlocks = 0;
  bool isSplitting = false;
  bool isAborted = false;
  ncclResult_t error = ncclSuccess;
  /// The calls so far, by whether they send and by peer.
  std::map<std::pair<bool, int>, uint64_t> callCounts = {};
  std::vector<attn::sim::Call> deferredCalls = {};
  std::vector<attn::sim::TaskRef> tasks = {};
  /// Each graph that has captured a call holds a copy.
  std::shared_ptr<void> graphToken = std::make_shared<char>();

  /// Set if the other ranks are in other processes.
  std::shared_ptr<attn::sim::Remote> remote = nullptr;
  /// Until it returns true, this waits for other processes.
  std::function<bool()> meet = nullptr;

  bool isConnected();
  int getSize() const {
    return remote ? remote->size : clique->contexts.size();
  }
};

namespace attn::sim {

/// Thrown like a Fault.
struct NcclFault {
  ncclResult_t status;
  std::string message;
};

template <typename... Parts>
[[noreturn]] void failInNccl(ncclResult_t status, const Parts &...parts) {
  throw NcclFault{status, concat(parts...)};
}

/// Runs the body of an NCCL function, and turns a fault into its status.
ncclResult_t callNccl(const char *function,
                      const std::function<ncclResult_t(Driver &)> &body);

inline Handles<ncclComm> &getCommunicators() {
  return getGlobal<Handles<ncclComm>>();
}

/// Throws unless the communicator is ready for a call.
ncclComm &getReadyCommunicator(ncclComm_t handle);

/// Reports that the other ranks never came, and fails the communicator.
void giveUpConnecting(Driver &driver, ncclComm &comm);

/// What the calling thread has begun since its outermost ncclGroupStart. A call
/// outside any group is a group of its own.
struct Group {
  static Group &get();

  /// Starts the work, unless a group is still open.
  ncclResult_t launchIfClosed(Driver &driver);

  unsigned depth = 0;
  std::vector<Call> calls;
  std::vector<std::shared_ptr<ncclComm>> connecting;
};

/// Throws if the call's arguments are invalid.
void checkCall(Driver &driver, const Call &call);

/// Puts one task on each stream, in which that stream's calls advance together.
void enqueueCalls(Driver &driver, const std::vector<Call> &calls);

/// Drops the calls of `comm` that no peer has met, which would keep it alive.
void forgetUnmatched(const ncclComm &comm);

} // namespace attn::sim

#endif // ATTN_SIM_NCCL_COMMUNICATOR_H
