//===- Job.cpp - The processes that run a program together ----------------===//

#include "Job.h"

#include <algorithm>
#include <dlfcn.h>

namespace attn::run {

/// A launcher can only connect the processes of its own family of MPI.
static std::vector<const char *> listMpiLibraries() {
  if (const char *name = std::getenv("ATTN_MPI_LIBRARY"); name && *name)
    return {name};
  std::vector names = {Mpi::mpichNames[0], Mpi::mpichNames[1]};
  bool speaksPmi = std::getenv("PMI_RANK") || std::getenv("PMI_PORT");
  bool prefersMpich = speaksPmi && !std::getenv("OMPI_COMM_WORLD_SIZE");
  names.insert(prefersMpich ? names.end() : names.begin(), Mpi::openMpiName);
  return names;
}

static void loadMpi() {
  std::string problems;
  for (const char *name : listMpiLibraries()) {
    // Open MPI's plugins look for its symbols in the global scope.
    if (dlopen(name, RTLD_NOW | RTLD_GLOBAL))
      return;
    problems += concat(dlerror(), "; ");
  }
  throw Error(ATTN_UNAVAILABLE, "--mpi cannot load MPI: ", problems,
              "install Open MPI or MPICH, or name its library in "
              "ATTN_MPI_LIBRARY");
}

/// Connecting and disconnecting take time even if no rank is late.
static Seconds addGrace(Seconds timeout) {
  return timeout > Seconds(0) ? timeout + Seconds(10) : timeout;
}

void Job::join(Seconds newTimeout) {
  timeout = newTimeout;
  loadMpi();
  {
    Deadline deadline(addGrace(timeout),
                      "MPI_Init: waiting for all ranks to start");
    int provided = 0;
    ATTN_MPI(MPI_Init_thread, nullptr, nullptr, Mpi::threadSerialized,
             &provided);
    require(provided >= Mpi::threadSerialized,
            "this MPI does not provide MPI_THREAD_SERIALIZED");
  }
  const Mpi &mpi = Mpi::get();
  ATTN_MPI(MPI_Comm_set_errhandler, mpi.world, mpi.errorsReturn);
  channel.emplace(mpi.world, timeout);
  ownRank = channel->getRank();
  listener.emplace([this, aborted = channel->aborted] {
    aborted->raise(nameProcess() + "got SIGTERM");
  });
}

void Job::checkRankCount(int64_t rankCount) const {
  if (!channel)
    return;
  int count = channel->getRankCount();
  require(count == rankCount, "the mesh has ", rankCount,
          rankCount == 1 ? " rank" : " ranks", ", but the MPI job has ", count,
          count == 1 ? " process. Start one for each rank, with the mpirun of "
                       "the same MPI or with a suitable srun --mpi"
                     : " processes");
}

void Job::requireSame(const std::string &value, const std::string &subject) {
  if (channel)
    channel->requireSame(value, subject);
}

void Job::keepLargest(std::span<double> values, const char *subject) {
  if (!channel)
    return;
  std::string own(reinterpret_cast<char *>(values.data()), values.size_bytes());
  for (std::string_view rest :
       blame(subject, [&] { return channel->allGather(own); })) {
    for (double &value : values) {
      value = std::max(value, fromBytes<double>(rest));
      rest.remove_prefix(sizeof(double));
    }
  }
}

std::optional<std::string>
Job::fetch(int64_t rank, const std::function<std::string()> &produce) {
  bool isFirst = getProcess() == 0, isOwner = !channel || getProcess() == rank;
  if (isFirst && isOwner)
    return produce();
  return blame("joining the results", [&]() -> std::optional<std::string> {
    if (isFirst)
      return channel->receive(rank);
    if (isOwner)
      channel->send(0, produce());
    return std::nullopt;
  });
}

std::optional<Deadline> Job::limit(const char *subject) const {
  if (!channel)
    return std::nullopt;
  return Deadline(addGrace(timeout), nameProcess() + subject);
}

std::string Job::nameProcess() const {
  return ownRank ? concat("rank ", *ownRank, ": ") : "";
}

void Job::leave() {
  channel.reset();
  ATTN_MPI(MPI_Finalize);
}

void Job::finish() {
  if (!channel)
    return;
  awaitAll("finishing");
  auto deadline = limit("MPI_Finalize: waiting for all ranks to finish");
  leave();
}

void Job::fail(const std::string &message) {
  std::string report = nameProcess() + message;
  reportError(TerminationListener::hasSignal()
                  ? report + " (after SIGTERM, which a launcher sends when "
                             "another rank has died)"
                  : report);
  if (!channel)
    return;
  channel->aborted->raise(report);
  // The launcher ends all ranks once one has gone, so those that can still
  // report get a moment to do so.
  Deadline deadline(std::chrono::seconds(2), "");
  deferErrors([&] { leave(); });
}

} // namespace attn::run
