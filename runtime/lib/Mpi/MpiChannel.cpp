//===- MpiChannel.cpp - Messages between processes ------------------------===//

#include "Mpi/MpiChannel.h"

#include <numeric>
#include <unistd.h>

namespace attn::runtime {

static constexpr int dataTag = 0, noticeTag = 1;

/// Small enough for MPI to send without waiting for the receiver.
static constexpr int noticeBytes = 1000;

/// MPI counts in `int`. Pieces also show that a slow link is making progress.
static constexpr size_t pieceBytes = 4 << 20;

static MpiChannel::Buffer makeBuffer(std::string bytes) {
  return std::make_shared<std::string>(std::move(bytes));
}

std::string getHostName() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  return name;
}

/// MPI would end the process instead.
static void checkIsRunning() {
  require(Mpi::get().isRunning(), "MPI is not initialised, or is finalised");
  Mpi::get().checkThread();
}

MpiChannel::MpiChannel(Mpi::Handle parent, Seconds timeout)
    : timeout(timeout), notice(makeBuffer(std::string(noticeBytes, 0))) {
  const Mpi &mpi = Mpi::get();
  checkIsRunning();
  require(parent && parent != mpi.nullCommunicator,
          "the MPI communicator is null");
  int isInter = 0;
  ATTN_MPI(MPI_Comm_test_inter, parent, &isInter);
  require(!isInter, "the MPI communicator is an intercommunicator");
  ATTN_MPI(MPI_Comm_rank, parent, &rank);
  ATTN_MPI(MPI_Comm_size, parent, &rankCount);
  blame("waiting for all ranks to join", [&] { duplicate(parent); });
  ATTN_MPI(MPI_Comm_set_errhandler, communicator, mpi.errorsReturn);
  noticeArrival.emplace(
      MpiRequest::Receive,
      MpiRequest::Envelope{communicator, mpi.anySource, noticeTag}, notice, 0,
      noticeBytes);
}

void MpiChannel::duplicate(Mpi::Handle parent) {
  // A collective cannot be cancelled, so after a failure this stays with MPI.
  auto *result = new Mpi::Handle(0);
  Mpi::Handle request = 0;
  ATTN_MPI(MPI_Comm_idup, parent, result, &request);
  for (WaitTimer timer(timeout);; timer.pause()) {
    int isComplete = 0;
    Mpi::Status status;
    ATTN_MPI(MPI_Test, &request, &isComplete, &status);
    if (isComplete)
      break;
    timer.throwIfExpired();
  }
  communicator = *result;
  delete result;
}

MpiChannel::~MpiChannel() {
  if (!Mpi::get().isRunning())
    return;
  deferErrors([&] { tellPeers(); });
  noticeArrival.reset();
  // A later duplicate might get the messages that a failure has left behind.
  if (!aborted->isRaised())
    deferErrors([&] { ATTN_MPI(MPI_Comm_free, &communicator); });
}

void MpiChannel::start(Batch &batch, MpiRequest::Direction direction,
                       int64_t peer, const Buffer &buffer) {
  MpiRequest::Envelope envelope{communicator, int(peer), dataTag};
  for (size_t offset = 0; offset < buffer->size(); offset += pieceBytes)
    batch.emplace_back(direction, envelope, buffer, offset,
                       std::min(pieceBytes, buffer->size() - offset));
}

void MpiChannel::wait(Batch &batch) {
  for (; !batch.empty(); batch.pop_front()) {
    for (WaitTimer timer(timeout); !batch.front().test(); timer.pause()) {
      try {
        checkHealth();
        timer.throwIfExpired();
      } catch (const Error &error) {
        std::vector<int64_t> missing = {batch.front().peer};
        for (MpiRequest &request : batch)
          if (!request.test())
            missing.push_back(request.peer);
        throw Error(error.status, "waiting for ", nameRanks(missing), ": ",
                    error.what());
      }
    }
  }
}

void MpiChannel::spread(const std::vector<int64_t> &peers, std::string bytes) {
  Buffer size = makeBuffer(toBytes(bytes.size()));
  Buffer payload = makeBuffer(std::move(bytes));
  Batch batch;
  for (int64_t peer : peers)
    for (const Buffer &buffer : {size, payload})
      start(batch, MpiRequest::Send, peer, buffer);
  wait(batch);
}

std::vector<std::string>
MpiChannel::collect(const std::vector<int64_t> &peers) {
  std::vector<Buffer> buffers;
  Batch batch;
  for (int64_t peer : peers)
    start(batch, MpiRequest::Receive, peer,
          buffers.emplace_back(makeBuffer(toBytes(size_t()))));
  wait(batch);
  for (size_t index = 0; index < peers.size(); ++index) {
    buffers[index]->resize(fromBytes<size_t>(*buffers[index]));
    start(batch, MpiRequest::Receive, peers[index], buffers[index]);
  }
  wait(batch);

  std::vector<std::string> messages;
  for (const Buffer &buffer : buffers)
    messages.push_back(std::move(*buffer));
  return messages;
}

void MpiChannel::send(int64_t peer, std::string bytes) {
  spread({peer}, std::move(bytes));
}

std::string MpiChannel::receive(int64_t peer) {
  return std::move(collect({peer}).front());
}

std::vector<std::string> MpiChannel::allGather(const std::string &bytes) {
  std::string joined = toBytes(bytes.size()) + bytes;
  if (rank == 0) {
    std::vector<int64_t> others(rankCount - 1);
    std::iota(others.begin(), others.end(), 1);
    for (const std::string &part : collect(others))
      joined += part;
    spread(others, joined);
  } else {
    send(0, joined);
    joined = receive(0);
  }

  std::vector<std::string> parts;
  for (std::string_view rest = joined; !rest.empty();) {
    parts.emplace_back(rest.substr(sizeof(size_t), fromBytes<size_t>(rest)));
    rest.remove_prefix(sizeof(size_t) + parts.back().size());
  }
  return parts;
}

std::vector<int64_t> MpiChannel::findRanksOn(const std::string &place) {
  std::vector<std::string> places =
      blame("comparing hosts", [&] { return allGather(place); });
  std::vector<int64_t> ranks;
  for (int other = 0; other < rankCount; ++other)
    if (places[other] == place)
      ranks.push_back(other);
  return ranks;
}

void MpiChannel::requireSame(const std::string &value,
                             const std::string &subject) {
  std::vector<std::string> values =
      blame("comparing " + subject, [&] { return allGather(value); });
  for (int other = 1; other < rankCount; ++other)
    require(values[other] == values[0], "the ranks disagree on ", subject,
            ": rank 0 has ", values[0], ", but rank ", other, " has ",
            values[other]);
}

void MpiChannel::checkHealth() {
  checkIsRunning();
  if (!peersKnow && noticeArrival->test()) {
    peersKnow = true;
    aborted->raise(notice->c_str());
  }
  aborted->throwIfRaised();
}

void MpiChannel::tellPeers() {
  std::optional<std::string> reason = aborted->getReason();
  if (!reason || std::exchange(peersKnow, true) || !Mpi::get().isRunning())
    return;
  Buffer buffer = makeBuffer(reason->substr(0, noticeBytes - 1));
  buffer->resize(noticeBytes);
  for (int peer = 0; peer < rankCount; ++peer)
    if (peer != rank)
      ownNotices.emplace_back(
          MpiRequest::Send, MpiRequest::Envelope{communicator, peer, noticeTag},
          buffer, 0, noticeBytes);

  // A first message has to open a connection, for which MPI needs some calls.
  WaitTimer timer(std::chrono::milliseconds(200));
  for (; !ownNotices.empty() && !timer.hasExpired(); timer.pause())
    ownNotices.remove_if([](MpiRequest &request) { return request.test(); });
}

} // namespace attn::runtime
