//===- Communicator.h - Moving bytes between ranks --------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H
#define ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H

#include "Device/Device.h"
#include "Support/AbortSignal.h"
#include "Support/Waiting.h"

#include <atomic>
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

/// Where a program communicates, for messages.
struct Site {
  const char *location = "start-up";
  const char *collective = "comparing calls";
};

inline std::ostream &operator<<(std::ostream &stream, const Site &site) {
  return stream << site.location << ": " << site.collective;
}

/// This rank's side of an exchange. Outside a pipeline, every rank starts the
/// same all-gathers in the same order, whether or not it has messages in them.
struct Transfer {
  /// A gather in place: member `i` of the group contributes the `bytes` at
  /// `data + i * bytes`.
  struct Gather {
    Address data;
    int64_t bytes;
  };

  Site site;
  attn_rt_exchange_kind kind = ATTN_RT_SEND_RECV;
  std::vector<int64_t> group; ///< In ascending order, with this rank.
  std::vector<Message> sends, receives;
  /// If there are any, they describe the same traffic as the messages.
  std::vector<Gather> gathers;
  /// See `ATTN_RT_BACKGROUND`.
  bool isBackground = false;
};

/// A transfer in flight. Once it is destroyed, no peer starts to use its
/// memory.
class PendingTransfer {
public:
  virtual ~PendingTransfer() = default;

  /// Makes the device's later computation follow the transfer.
  virtual void wait() = 0;
};

/// The timeout that communicators start with.
Seconds getDefaultTimeout();
void setDefaultTimeout(Seconds timeout);

class Communicator : public attn_communicator {
public:
  Communicator(
      int64_t rank, int64_t rankCount,
      std::shared_ptr<AbortSignal> aborted = std::make_shared<AbortSignal>())
      : rank(rank), rankCount(rankCount), aborted(std::move(aborted)) {}
  Communicator(const Communicator &) = delete;
  virtual ~Communicator() = default;

  /// Refuses a device that the communicator cannot serve.
  virtual void attach(const Device &device) = 0;

  /// The transfer follows the device's earlier computation.
  virtual std::unique_ptr<PendingTransfer> start(Device &device,
                                                 const Transfer &transfer) = 0;

  /// All ranks call this before a call with transfers in the background.
  virtual void prepareBackground() {}
  /// The multiprocessors that such a transfer needs to itself.
  virtual int64_t getBackgroundBlocks() const { return 0; }

  /// Moves host memory, whatever the device, and returns when it has arrived.
  virtual void moveOnHost(Device &device, const Transfer &transfer);

  /// Makes later transfers fail unless each of `peers` queues the same `hash`.
  /// Returns false if the host has to compare instead.
  virtual bool queueComparison(Device &device, uint64_t hash,
                               std::span<const int64_t> peers,
                               Address scratch) {
    return false;
  }
  /// The scratch memory of a comparison. Each call has its own, since a graph
  /// may replay one while another is queued.
  virtual int64_t getComparisonBytes(int64_t peerCount) const { return 0; }

  /// Any thread may call this. The first reason is the one that is reported.
  virtual void abort(const std::string &reason) { aborted->raise(reason); }

  /// Whether all ranks learn of an abort, at the latest after `tellPeers`.
  virtual bool sharesAborts() const { return false; }
  virtual void tellPeers() {}

  /// Throws if the communicator has been aborted or has failed.
  virtual void checkHealth() { aborted->throwIfRaised(); }

  /// Returns once waiting for the device cannot mean waiting for a lost peer,
  /// and throws if one is lost.
  virtual void awaitPeers(Device &device) { checkHealth(); }

  /// Whether its transfers can be part of a CUDA graph.
  virtual bool isCapturable() const { return false; }

  /// Returns how many ranks compete for this one's cores, as far as is known.
  virtual int64_t getCoreSharers() const { return rankCount; }

  /// Returns the GPU that the communicator is tied to, or -1.
  virtual int getGpu() const { return -1; }

  const int64_t rank;
  const int64_t rankCount;
  std::atomic<Seconds> timeout = getDefaultTimeout();
  /// Includes the calls that were skipped.
  int64_t callCount = 0;
  bool haveRanksMet = false;

protected:
  const std::shared_ptr<AbortSignal> aborted;
};

/// Aborts the communicator for the exception that is being handled, and throws
/// that or its cause.
[[noreturn]] void abortAndRethrow(Communicator *communicator);

/// Runs `action`. If that fails, any other ranks are told why and stop waiting
/// for this one. `communicator` may be null.
template <typename Action>
void abortOnFailure(Communicator *communicator, Action action) {
  try {
    action();
  } catch (...) {
    abortAndRethrow(communicator);
  }
}

/// Returns a communicator for each rank.
std::vector<std::unique_ptr<Communicator>>
createInProcessCommunicators(int64_t rankCount);

std::unique_ptr<Communicator>
createCustomCommunicator(const attn_transport &transport);

/// `handle` is the address of an `MPI_Comm`, or null for all processes.
std::unique_ptr<Communicator>
createMpiCommunicator(const void *handle, attn_device_kind device, int gpu);

void loadNccl();
attn_nccl_id createNcclId();
std::unique_ptr<Communicator> createNcclCommunicator(const attn_nccl_id &id,
                                                     int rankCount, int rank,
                                                     int gpu);
std::unique_ptr<Communicator> wrapNcclCommunicator(void *handle);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_COMMUNICATOR_COMMUNICATOR_H
