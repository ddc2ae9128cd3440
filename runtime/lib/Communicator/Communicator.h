//===- Communicator.h - Moving bytes between ranks --------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H
#define ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H

#include "Device/Device.h"
#include "Support/Error.h"

#include <memory>
#include <optional>
#include <vector>

struct attn_communicator {};

namespace attn::runtime {

/// Consecutive bytes in this rank's memory, at least one.
struct Message {
  int64_t peer;
  Address data;
  int64_t bytes;
};

/// This rank's side of an exchange. Every rank starts the same exchanges in the
/// same order, whether or not it has messages in them.
struct Transfer {
  /// Describes the same traffic as the messages, as a gather in place: member
  /// `i` of the group contributes the `bytes` at `data + i * bytes`.
  struct Gather {
    Address data;
    int64_t bytes;
  };

  attn_rt_exchange_kind kind;
  std::vector<int64_t> group; ///< In ascending order, with this rank.
  std::vector<Message> sends, receives;
  std::optional<Gather> gather;
};

/// A transfer in flight. Once it is destroyed, no peer starts to use its
/// memory.
class PendingTransfer {
public:
  virtual ~PendingTransfer() = default;

  /// Makes the device's later computation follow the transfer.
  virtual void wait() = 0;
};

class Communicator : public attn_communicator {
public:
  Communicator(int64_t rank, int64_t rankCount)
      : rank(rank), rankCount(rankCount) {}
  Communicator(const Communicator &) = delete;
  virtual ~Communicator() = default;

  /// Refuses a device that the communicator cannot serve.
  virtual void attach(const Device &device) = 0;

  /// The transfer follows the device's earlier computation.
  virtual std::unique_ptr<PendingTransfer> start(Device &device,
                                                 const Transfer &transfer) = 0;

  /// Any thread may call this. The first reason is the one that is reported.
  virtual void abort(const std::string &reason) = 0;

  /// Throws if the communicator has been aborted or has failed.
  virtual void checkHealth() = 0;

  /// Returns once waiting for the device cannot mean waiting for a lost peer,
  /// and throws if one is lost.
  virtual void awaitPeers(Device &device) { checkHealth(); }

  const int64_t rank;
  const int64_t rankCount;
};

/// Runs `action`. If that fails, any other ranks are told why and stop waiting
/// for this one. `communicator` may be null.
template <typename Action>
void abortOnFailure(Communicator *communicator, Action action) {
  try {
    action();
  } catch (...) {
    if (communicator && communicator->rankCount > 1)
      communicator->abort(
          concat("rank ", communicator->rank, ": ", Error::current().what()));
    throw;
  }
}

/// Returns a communicator for each rank.
std::vector<std::unique_ptr<Communicator>>
createInProcessCommunicators(int64_t rankCount);

std::unique_ptr<Communicator>
createCustomCommunicator(const attn_transport &transport);

attn_nccl_id createNcclId();
std::unique_ptr<Communicator> createNcclCommunicator(const attn_nccl_id &id,
                                                     int rankCount, int rank,
                                                     int gpu);
std::unique_ptr<Communicator> wrapNcclCommunicator(void *handle);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H
