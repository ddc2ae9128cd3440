//===- Team.cpp - The ranks of a mesh as threads --------------------------===//

#include "Team/Team.h"
#include "Support/Interruption.h"

#include <future>
#include <thread>

namespace attn::runtime {

static constexpr int64_t maxRanks = 4096;

Team::Team(int64_t rankCount, std::span<const int> gpus,
           attn_context_params params) {
  require(rankCount >= 1, "a team needs a rank, but has ", rankCount);
  require(rankCount <= maxRanks, "the mesh has ", rankCount,
          " ranks, beyond the limit of ", maxRanks, " for one process");
  members.resize(rankCount);
  int64_t usedGpus = std::min(rankCount, std::ssize(gpus));
  for (int64_t rank = 0; usedGpus && rank < rankCount; ++rank)
    members[rank].gpu = gpus[rank * usedGpus / rankCount];
  connect(rankCount > 1 && usedGpus == rankCount);

  params.device = gpus.empty() ? ATTN_DEVICE_CPU : ATTN_DEVICE_CUDA;
  params.confirms_results = true;
  run([&](int64_t rank) {
    Member &member = members[rank];
    attn_context_params own = params;
    own.gpu = std::max(member.gpu, 0);
    own.communicator = member.communicator.get();
    member.context = std::make_unique<Context>(own);
  });
}

/// Returns nothing where NCCL is not installed, or is too old.
static std::optional<attn_nccl_id> tryNccl() {
  try {
    return createNcclId();
  } catch (const Error &error) {
    if (error.status != ATTN_UNAVAILABLE)
      throw;
    return std::nullopt;
  }
}

void Team::connect(bool hasGpuForEach) {
  int rankCount = int(members.size());
  if (std::optional<attn_nccl_id> id = hasGpuForEach ? tryNccl() : std::nullopt)
    return runThreads([&](int64_t rank) {
      members[rank].communicator =
          createNcclCommunicator(*id, rankCount, int(rank), members[rank].gpu);
    });
  for (auto &communicator : createInProcessCommunicators(rankCount))
    members[communicator->rank].communicator = std::move(communicator);
}

void Team::run(const Step &step) {
  runThreads(
      [&](int64_t rank) {
        abortOnFailure(members[rank].communicator.get(), [&] { step(rank); });
      },
      [&] {
        for (Member &member : members)
          member.communicator->abort("the call was interrupted");
      });
}

void Team::close() {
  runThreads([&](int64_t rank) {
    members[rank].context.reset();
    members[rank].communicator.reset();
    if (deferredError)
      std::rethrow_exception(std::exchange(deferredError, nullptr));
  });
}

/// Ranks that were only aborted do not know why.
static void throwCause(std::span<const std::optional<Error>> errors) {
  for (bool acceptsAborted : {false, true})
    for (size_t rank = 0; rank < errors.size(); ++rank)
      if (const auto &error = errors[rank];
          error && (acceptsAborted || error->status != ATTN_ABORTED))
        throw Error(error->status,
                    errors.size() > 1 ? concat("rank ", rank, ": ") : "",
                    error->what());
}

void Team::runThreads(const Step &step, const std::function<void()> &stop) {
  std::vector<std::optional<Error>> errors(members.size());
  auto runRank = [&](int64_t rank) {
    try {
      step(rank);
    } catch (...) {
      errors[rank] = Error::current();
    }
  };

  // A rank that started without the others would wait for them for ever.
  std::promise<bool> gate;
  std::shared_future<bool> haveAllStarted = gate.get_future();
  std::vector<std::future<void>> others;
  try {
    others.reserve(members.size() - 1);
    for (int64_t rank = 1; rank < std::ssize(members); ++rank)
      others.push_back(
          std::async(std::launch::async, [&, rank, haveAllStarted] {
            if (haveAllStarted.get())
              runRank(rank);
          }));
  } catch (const std::exception &error) {
    gate.set_value(false);
    throw Error(ATTN_OUT_OF_MEMORY, "cannot start a thread for rank ",
                others.size() + 1, ": ", error.what());
  }
  gate.set_value(true);
  runRank(0);

  for (std::future<void> &other : others) {
    while (other.wait_for(std::chrono::milliseconds(100)) !=
           std::future_status::ready) {
      if (!stop || errors.front())
        continue;
      try {
        interruptCheck.throwIfInterrupted();
      } catch (const Error &error) {
        errors.front() = error;
        stop();
      }
    }
  }
  throwCause(errors);
}

} // namespace attn::runtime
