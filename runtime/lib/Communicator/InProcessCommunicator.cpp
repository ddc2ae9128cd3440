//===- InProcessCommunicator.cpp - Ranks as threads -----------------------===//
//
// A message has two ends, a send and a receive. The rank that comes first
// leaves its end at the hub, and the second copies from buffer to buffer. So
// starting never blocks, and a wait needs its peers only to have started.
//
//===----------------------------------------------------------------------===//

#include "Communicator/Communicator.h"
#include "Support/Interruption.h"

#include <condition_variable>
#include <list>
#include <map>

namespace attn::runtime {
namespace {

class Party;

struct MessageEnd {
  Party *party;
  Message message;
  bool isSend;
};

struct Hub {
  explicit Hub(int64_t rankCount) : wakeUps(rankCount) {}

  void abort(const std::string &reason) {
    std::lock_guard lock(mutex);
    aborted.raise(reason);
    unmatched.clear();
    for (std::condition_variable &wakeUp : wakeUps)
      wakeUp.notify_all();
  }

  /// Guards the hub and the counters and fences of all parties.
  std::mutex mutex;
  std::vector<std::condition_variable> wakeUps; ///< For each rank.
  /// By sender and receiver, oldest first.
  std::map<std::pair<int64_t, int64_t>, std::list<MessageEnd>> unmatched;
  std::optional<attn_device_kind> deviceKind;
  AbortSignal aborted;
};

/// One rank in one transfer.
class Party final : public PendingTransfer {
public:
  Party(Hub &hub, int64_t rank, Device &device, Seconds timeout)
      : hub(hub), rank(rank), device(device), timeout(timeout),
        ready(device.signal(Queue::Compute)) {}

  ~Party() override {
    std::unique_lock lock(hub.mutex);
    if (openMessages) {
      lock.unlock();
      deferErrors([&] { hub.abort(concat("rank ", rank, " has failed")); });
      lock.lock();
    }
    hub.wakeUps[rank].wait(lock, [&] { return claimedMessages == 0; });
    lock.unlock();
    deferErrors([&] { followCopies(); });
  }

  void start(const Transfer &transfer) {
    std::vector<Match> matches = post(transfer);
    if (matches.empty())
      return;
    try {
      finish(matches, copy(matches));
    } catch (...) {
      finish(matches, std::nullopt);
      throw;
    }
  }

  void wait() override {
    std::unique_lock lock(hub.mutex);
    for (WaitTimer timer(timeout); openMessages;) {
      hub.aborted.throwIfRaised();
      // A copy that a peer has begun will end, however long it takes.
      if (openMessages == claimedMessages)
        timer = WaitTimer(timeout);
      if (timer.hasExpired())
        throw Error(ATTN_COMMUNICATION_ERROR, "waiting for ",
                    nameRanks(findAbsentPeers()), ": ",
                    timer.getError().what());
      if (hub.wakeUps[rank].wait_for(lock, timer.getSlice()) ==
          std::cv_status::no_timeout)
        continue;
      lock.unlock();
      interruptCheck.throwIfInterrupted();
      lock.lock();
    }
    lock.unlock();
    followCopies();
  }

private:
  struct Match {
    MessageEnd send, receive;
  };

  std::vector<int64_t> findAbsentPeers() const {
    std::vector<int64_t> peers;
    for (const auto &[pair, ends] : hub.unmatched)
      for (const MessageEnd &end : ends)
        if (end.party == this)
          peers.push_back(end.message.peer);
    return peers;
  }

  /// Claims the ends that peers have left, and leaves the others for them.
  std::vector<Match> post(const Transfer &transfer) {
    std::vector<Match> matches;
    matches.reserve(transfer.sends.size() + transfer.receives.size());
    std::lock_guard lock(hub.mutex);
    hub.aborted.throwIfRaised();
    auto postEnd = [&](const MessageEnd &end) {
      int64_t peer = end.message.peer;
      auto &queue = hub.unmatched[end.isSend ? std::pair(rank, peer)
                                             : std::pair(peer, rank)];
      ++openMessages;
      if (queue.empty() || queue.front().isSend == end.isSend)
        return queue.push_back(end);
      matches.push_back(end.isSend ? Match{end, queue.front()}
                                   : Match{queue.front(), end});
      queue.pop_front();
    };
    for (const Message &message : transfer.sends)
      postEnd({this, message, true});
    for (const Message &message : transfer.receives)
      postEnd({this, message, false});
    for (const Match &match : matches)
      for (Party *party : {match.send.party, match.receive.party})
        ++party->claimedMessages;
    return matches;
  }

  Fence copy(const std::vector<Match> &matches) {
    device.await(Queue::Communication, ready);
    for (const auto &[send, receive] : matches) {
      if (send.message.bytes != receive.message.bytes)
        throw Error(ATTN_COMMUNICATION_ERROR, "rank ", send.party->rank,
                    " sends ", send.message.bytes, " bytes but rank ",
                    receive.party->rank, " expects ", receive.message.bytes,
                    "; the ranks must make the same call");
      Party *peer = send.party == this ? receive.party : send.party;
      device.await(Queue::Communication, peer->ready);
      device.transfer(send.party->device, send.message.data,
                      receive.party->device, receive.message.data,
                      send.message.bytes);
    }
    return device.signal(Queue::Communication);
  }

  /// Gives up the claims. Without a fence the messages stay open for ever.
  void finish(const std::vector<Match> &matches,
              const std::optional<Fence> &copied) noexcept {
    std::lock_guard lock(hub.mutex);
    for (const Match &match : matches) {
      for (Party *party : {match.send.party, match.receive.party}) {
        --party->claimedMessages;
        if (copied) {
          --party->openMessages;
          if (party->copies.empty() || party->copies.back() != *copied)
            party->copies.push_back(*copied);
        }
        if (!copied || !party->openMessages || hub.aborted.isRaised())
          hub.wakeUps[party->rank].notify_all();
      }
    }
  }

  void followCopies() {
    for (const Fence &fence : std::exchange(copies, {}))
      device.await(Queue::Compute, fence);
  }

  Hub &hub;
  int64_t rank;
  Device &device;
  Seconds timeout;
  Fence ready; ///< Sends have been written and receives may be overwritten.
  std::vector<Fence> copies;
  int64_t openMessages = 0;    ///< Not yet copied.
  int64_t claimedMessages = 0; ///< Being copied, by this rank or by a peer.
};

class InProcessCommunicator final : public Communicator {
public:
  InProcessCommunicator(std::shared_ptr<Hub> hub, int64_t rank)
      : Communicator(rank, int64_t(hub->wakeUps.size()), {hub, &hub->aborted}),
        hub(std::move(hub)) {}

  void attach(const Device &device) override {
    std::lock_guard lock(hub->mutex);
    require(hub->deviceKind.value_or(device.getKind()) == device.getKind(),
            "the ranks of a communicator cannot mix CPUs and GPUs");
    hub->deviceKind = device.getKind();
  }

  std::unique_ptr<PendingTransfer> start(Device &device,
                                         const Transfer &transfer) override {
    auto party = std::make_unique<Party>(*hub, rank, device, timeout);
    abortOnFailure(this, [&] { party->start(transfer); });
    return party;
  }

  void abort(const std::string &reason) override { hub->abort(reason); }
  bool sharesAborts() const override { return true; }

private:
  std::shared_ptr<Hub> hub;
};

} // namespace

std::vector<std::unique_ptr<Communicator>>
createInProcessCommunicators(int64_t rankCount) {
  auto hub = std::make_shared<Hub>(rankCount);
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int64_t rank = 0; rank < rankCount; ++rank)
    communicators.push_back(std::make_unique<InProcessCommunicator>(hub, rank));
  return communicators;
}

} // namespace attn::runtime
