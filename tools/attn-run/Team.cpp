//===- Team.cpp - The ranks of a mesh in this process ---------------------===//

#include "Team.h"

namespace attn::run {

// Delegating makes the destructor run if one of these constructors fails.

Team::Team(int64_t rankCount, const std::vector<int> &gpus,
           attn_context_params params)
    : Team() {
  params.struct_size = sizeof(params);
  check(attn_team_create(rankCount, std::ssize(gpus), gpus.data(), &params,
                         &threads));
  this->rankCount = rankCount;
  for (int64_t rank = 0; rank < rankCount; ++rank) {
    auto info = ask<attn_member_info>(attn_team_member, threads, rank);
    members.push_back({info.communicator, info.context});
  }
}

Team::Team(attn_device_kind device) : Team() {
  Member &member = members.emplace_back();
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

Team::~Team() {
  for (Member &member : members)
    attn_communicator_abort(member.communicator);
  release();
}

void Team::close() {
  if (std::optional<Error> failure = release())
    throw *failure;
}

std::optional<Error> Team::release() {
  listener.reset();
  std::optional<Error> failure;
  auto note = [&](attn_status status) {
    if (status != ATTN_OK)
      failure.emplace(status, attn_last_error());
  };
  for (Member &member : std::exchange(members, {})) {
    for (void *data : member.memory)
      note(attn_memory_free(member.context, data));
    if (threads)
      continue;
    note(attn_context_destroy(member.context));
    note(attn_communicator_destroy(member.communicator));
  }
  note(attn_team_destroy(std::exchange(threads, nullptr)));
  return failure;
}

void *Team::allocate(int64_t rank, size_t bytes) {
  void *&data = getMember(rank).memory.emplace_back();
  check(attn_memory_allocate(getContext(rank), bytes, &data));
  return data;
}

void Team::forEachRank(const std::function<void(int64_t)> &step) {
  if (!threads)
    return step(firstRank);
  auto runRank = [](void *state, int64_t rank, const char **message) {
    // The message has to outlast this function.
    static thread_local std::optional<Error> failure;
    try {
      (*static_cast<const std::function<void(int64_t)> *>(state))(rank);
      return ATTN_OK;
    } catch (...) {
      *message = failure.emplace(Error::current()).what();
      return failure->status;
    }
  };
  check(attn_team_run(threads, runRank,
                      const_cast<std::function<void(int64_t)> *>(&step)));
}

} // namespace attn::run
