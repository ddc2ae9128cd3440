//===- MpiChannel.h - Messages between processes ----------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_MPI_MPICHANNEL_H
#define ATTN_RUNTIME_MPI_MPICHANNEL_H

#include "Mpi/MpiRequest.h"
#include "Support/AbortSignal.h"
#include "Support/Waiting.h"

#include <list>

namespace attn::runtime {

std::string getHostName();

template <typename T>
std::string toBytes(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof(T)};
}

template <typename T>
T fromBytes(std::string_view bytes) {
  T value = {};
  bytes.copy(reinterpret_cast<char *>(&value), sizeof(T));
  return value;
}

/// A private duplicate of an MPI communicator. It makes no call that blocks, so
/// every wait ends at the timeout, or when another rank says that it has
/// failed.
class MpiChannel {
public:
  using Buffer = MpiRequest::Buffer;
  /// Messages that are waited for together.
  using Batch = std::list<MpiRequest>;

  /// Returns once all ranks of `parent` have come.
  MpiChannel(Mpi::Handle parent, Seconds timeout);
  MpiChannel(const MpiChannel &) = delete;
  ~MpiChannel();

  int getRank() const { return rank; }
  int getRankCount() const { return rankCount; }

  /// Messages from one rank to another match in order, and in size.
  void start(Batch &batch, MpiRequest::Direction direction, int64_t peer,
             const Buffer &buffer);
  void wait(Batch &batch);

  /// These three return when they are done, and take any sizes.
  void send(int64_t peer, std::string bytes);
  std::string receive(int64_t peer);
  std::vector<std::string> allGather(const std::string &bytes);

  /// Returns the ranks that name the same `place` as this one.
  std::vector<int64_t> findRanksOn(const std::string &place);

  /// Throws on all ranks unless all give the same `value` for `subject`.
  void requireSame(const std::string &value, const std::string &subject);

  /// Throws if this rank's signal is raised, which a peer's notice does too.
  void checkHealth();

  /// Sends the reason of a raised signal to all ranks, unless they know it.
  void tellPeers();

  /// Any thread may raise it.
  const std::shared_ptr<AbortSignal> aborted = std::make_shared<AbortSignal>();
  Seconds timeout;

private:
  void duplicate(Mpi::Handle parent);
  /// Sends the same to each of `peers`.
  void spread(const std::vector<int64_t> &peers, std::string bytes);
  std::vector<std::string> collect(const std::vector<int64_t> &peers);

  Mpi::Handle communicator = 0;
  int rank = 0, rankCount = 0;
  Buffer notice;
  std::optional<MpiRequest> noticeArrival;
  Batch ownNotices;
  bool peersKnow = false;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_MPI_MPICHANNEL_H
