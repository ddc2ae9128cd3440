//===- Team.cpp - The ranks of a mesh in this process ---------------------===//

#include "Team.h"

#include <future>
#include <optional>
#include <thread>

namespace attn::run {

static constexpr int64_t maxRanks = 4096;

Team::Team(int64_t rankCount) : rankCount(rankCount) {
  require(rankCount <= maxRanks, "the mesh has ", rankCount,
          " ranks, beyond the limit of ", maxRanks, " for one process");
  members.resize(rankCount);
}

// Delegating makes the destructor run if this constructor fails.
Team::Team(int64_t rankCount, const std::vector<int> &gpus,
           attn_context_params params)
    : Team(rankCount) {
  connect(gpus);
  params.struct_size = sizeof(params);
  params.device = gpus.empty() ? ATTN_DEVICE_CPU : ATTN_DEVICE_CUDA;
  params.confirms_results = true;
  int64_t usedGpus = std::min(rankCount, std::ssize(gpus));
  forEachRank([&](int64_t rank) {
    attn_context_params own = params;
    own.gpu = usedGpus ? gpus[rank * usedGpus / rankCount] : 0;
    own.communicator = members[rank].communicator;
    check(attn_context_create(&own, &members[rank].context));
  });
}

Team::Team(attn_device_kind device) : Team(int64_t(1)) {
  Member &member = members.front();
  check(attn_communicator_create_mpi(nullptr, device, ATTN_LOCAL_GPU,
                                     &member.communicator));
  listener.emplace([&member] { attn_communicator_abort(member.communicator); });
  auto info = ask<attn_communicator_info>(attn_communicator_describe,
                                          member.communicator);
  rankCount = info.rank_count;
  firstRank = info.rank;

  attn_context_params params = {};
  params.struct_size = sizeof(params);
  params.device = device;
  params.gpu = int(info.gpu);
  params.confirms_results = true;
  params.communicator = member.communicator;
  check(attn_context_create(&params, &member.context));
}

void Team::connect(const std::vector<int> &gpus) {
  if (size() > 1 && size() <= std::ssize(gpus)) {
    attn_nccl_id id;
    check(attn_nccl_unique_id(&id));
    runThreads([&](int64_t rank) {
      check(attn_communicator_create_nccl(&id, size(), rank, gpus[rank],
                                          &members[rank].communicator));
    });
    return;
  }
  std::vector<attn_communicator *> communicators(size());
  check(attn_communicator_create_in_process(size(), communicators.data()));
  for (int64_t rank = 0; rank < size(); ++rank)
    members[rank].communicator = communicators[rank];
}

Team::~Team() {
  listener.reset();
  for (Member &member : members)
    attn_communicator_abort(member.communicator);
  for (Member &member : members)
    member.release();
}

void Team::close() {
  listener.reset();
  // NCCL may wait for the other ranks to destroy their communicators too.
  runThreads([&](int64_t rank) { check(getMember(rank).release()); });
}

attn_status Team::Member::release() {
  attn_status failure = ATTN_OK;
  auto note = [&](attn_status status) { failure = status ? status : failure; };
  for (void *data : memory)
    note(attn_memory_free(context, data));
  note(attn_context_destroy(context));
  note(attn_communicator_destroy(communicator));
  *this = {};
  return failure;
}

void *Team::allocate(int64_t rank, size_t bytes) {
  void *&data = getMember(rank).memory.emplace_back();
  check(attn_memory_allocate(getContext(rank), bytes, &data));
  return data;
}

void Team::forEachRank(const std::function<void(int64_t)> &step) {
  runThreads([&](int64_t rank) {
    try {
      step(rank);
    } catch (...) {
      attn_communicator_abort(getCommunicator(rank));
      throw;
    }
  });
}

void Team::runThreads(const std::function<void(int64_t)> &step) {
  int64_t count = std::ssize(members);
  std::vector<std::optional<Error>> errors(count);
  {
    // No rank starts unless all can, since it would wait for the others.
    std::promise<bool> gate;
    auto runRank = [&, allStarted = gate.get_future().share()](int64_t index) {
      try {
        if (allStarted.get())
          step(firstRank + index);
      } catch (...) {
        errors[index] = Error::current();
      }
    };
    std::vector<std::jthread> threads;
    try {
      for (int64_t index = 0; index < count; ++index)
        threads.emplace_back(runRank, index);
    } catch (const std::exception &error) {
      errors[threads.size()].emplace(ATTN_OUT_OF_MEMORY,
                                     "cannot start a thread: ", error.what());
    }
    gate.set_value(std::ssize(threads) == count);
  }

  for (bool acceptsAborted : {false, true})
    for (int64_t index = 0; index < count; ++index)
      if (auto &error = errors[index];
          error && (acceptsAborted || error->status != ATTN_ABORTED))
        throw Error(error->status,
                    count > 1 ? concat("rank ", index, ": ") : "",
                    error->what());
}

} // namespace attn::run
