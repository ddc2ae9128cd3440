//===- Teams.cpp - Entry points for teams ---------------------------------===//

#include "API/Boundary.h"
#include "Execution/Program.h"
#include "Team/Team.h"

using namespace attn::runtime;

attn_status attn_team_create(int64_t rankCount, int64_t gpuCount,
                             const int *gpus, const attn_context_params *params,
                             attn_team **team) {
  return guard([&] {
    attn_team *&result = ATTN_DEREF(team);
    require(gpuCount == 0 || (gpuCount > 0 && gpus),
            "gpus is null, or their count is negative");
    result = new Team(rankCount, std::span(gpus, gpuCount),
                      params ? readStruct(*params) : attn_context_params{});
  });
}

attn_status attn_team_destroy(attn_team *team) {
  return guard([&] {
    if (std::unique_ptr<Team> self{static_cast<Team *>(team)})
      self->close();
  });
}

attn_status attn_team_member(const attn_team *team, int64_t rank,
                             attn_member_info *info) {
  return guard([&] {
    std::span members =
        static_cast<const Team &>(ATTN_DEREF(team)).getMembers();
    require(rank >= 0 && rank < std::ssize(members), "there is no rank ", rank,
            " among ", members.size());
    const Team::Member &member = members[rank];
    writeStruct(ATTN_DEREF(info), {0, member.context.get(),
                                   member.communicator.get(), member.gpu});
  });
}

static void throwUnlessOk(attn_status status, const char *message = nullptr) {
  if (status != ATTN_OK)
    throw Error(status, message ? message : attn_last_error());
}

attn_status attn_team_run(attn_team *team,
                          attn_status (*step)(void *, int64_t, const char **),
                          void *state) {
  return guard([&] {
    require(step, "step is null");
    static_cast<Team &>(ATTN_DEREF(team)).run([&](int64_t rank) {
      const char *message = nullptr;
      attn_status status = step(state, rank, &message);
      throwUnlessOk(status, message);
    });
  });
}

attn_status attn_team_call(attn_team *team, const attn_function *function,
                           const int64_t *extents, const attn_buffer *buffers) {
  return guard([&] {
    auto &self = static_cast<Team &>(ATTN_DEREF(team));
    checkAbiVersion(*ATTN_DEREF(function).program);
    require(buffers || !getTensorCount(*function), "buffers is null");
    self.run([&](int64_t rank) {
      Context *context = self.getMembers()[rank].context.get();
      const attn_buffer *own = buffers + rank * getTensorCount(*function);
      throwUnlessOk(attn_call(function, context, extents, own,
                              own + function->argument_count));
      throwUnlessOk(attn_context_synchronize(context));
    });
  });
}
