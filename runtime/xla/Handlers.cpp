//===- Handlers.cpp - Compiled programs as custom calls of XLA ------------===//
//
// XLA calls a handler once for each device. The devices that work on one
// sequence are the ranks of a team. A call's attributes are
//
//   library   the path of a compiled library, whose @main is called
//   extents   its dynamic extents
//   strides   those of all arguments and results, one after the other
//   teams     the ordinals of each team's devices, by rank; or none, for a
//             device that works alone
//   site      a number that tells the calls of one executable apart
//
//===----------------------------------------------------------------------===//

#include "attn/runtime.h"
#include "xla/ffi/api/ffi.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace ffi = xla::ffi;
using Numbers = ffi::Span<const int64_t>;

namespace {

void check(attn_status status) {
  if (status != ATTN_OK)
    throw std::runtime_error(attn_last_error());
}

/// Both kinds stay until the process ends, since work may be queued at any
/// time. A team that has failed is replaced.
struct Team {
  attn_team *handle = nullptr;
  /// Held during a call on the CPU.
  std::mutex mutex;
};
using Devices = std::vector<int>;
using TeamKey = std::pair<attn_device_kind, Devices>;

/// One device's share of a call.
struct Call {
  Call(ffi::RemainingArgs arguments, ffi::RemainingRets results,
       std::string_view library, Numbers allStrides, Numbers teams,
       int ordinal);

  const attn_function *function;
  Devices devices;
  size_t rank = 0;
  std::vector<attn_buffer> buffers;
};

/// The ranks of a call on the CPU that have arrived so far.
struct Meeting {
  std::map<size_t, std::vector<attn_buffer>> buffers;
  std::vector<ffi::Promise> promises;
};

struct Registry {
  static Registry &get() {
    static auto *registry = new Registry;
    return *registry;
  }

  const attn_program *findProgram(std::string_view path);
  std::shared_ptr<Team> findTeam(const TeamKey &key);
  void forget(const TeamKey &key, const std::shared_ptr<Team> &team);

  std::mutex mutex;
  std::map<std::string, attn_library *, std::less<>> libraries;
  std::map<TeamKey, std::shared_ptr<Team>> teams;
  /// By the execution, the site and the team's first device.
  std::map<std::tuple<int64_t, int64_t, int>, Meeting> meetings;
};

const attn_program *Registry::findProgram(std::string_view path) {
  std::scoped_lock lock(mutex);
  attn_library *&library = libraries[std::string(path)];
  if (!library)
    check(attn_library_open(std::string(path).c_str(), &library));
  return attn_library_program(library);
}

std::shared_ptr<Team> Registry::findTeam(const TeamKey &key) {
  std::scoped_lock lock(mutex);
  std::shared_ptr<Team> &team = teams[key];
  if (!team) {
    const auto &[kind, devices] = key;
    auto created = std::make_shared<Team>();
    check(attn_team_create(std::ssize(devices),
                           kind == ATTN_DEVICE_CUDA ? std::ssize(devices) : 0,
                           devices.data(), nullptr, &created->handle));
    team = created;
  }
  return team;
}

void Registry::forget(const TeamKey &key, const std::shared_ptr<Team> &team) {
  std::scoped_lock lock(mutex);
  if (teams[key] == team)
    teams.erase(key);
}

Call::Call(ffi::RemainingArgs arguments, ffi::RemainingRets results,
           std::string_view library, Numbers allStrides, Numbers teams,
           int ordinal)
    : devices{ordinal} {
  const attn_program *program = Registry::get().findProgram(library);
  attn_program_info info{};
  info.struct_size = sizeof(info);
  check(attn_program_describe(program, &info));
  check(attn_program_find_function(program, "main", &function));
  if (teams.size() != 0) {
    const int64_t *own = std::find(teams.begin(), teams.end(), ordinal);
    if (own == teams.end())
      throw std::runtime_error("the call runs on other devices than those that "
                               "it was compiled for");
    rank = (own - teams.begin()) % info.rank_count;
    devices.assign(own - rank, own - rank + info.rank_count);
  }

  const int64_t *strides = allStrides.begin();
  auto add = [&](const ffi::AnyBuffer &buffer) {
    buffers.push_back({buffer.untyped_data(), strides});
    strides += buffer.dimensions().size();
  };
  for (size_t index = 0; index < arguments.size(); ++index)
    add(*arguments.get<ffi::AnyBuffer>(index));
  for (size_t index = 0; index < results.size(); ++index)
    add(**results.get<ffi::AnyBuffer>(index));
}

/// Runs `work` with the team, and turns an exception into XLA's error.
template <typename Work>
ffi::Error withTeam(const TeamKey &key, Work work) {
  std::shared_ptr<Team> team;
  try {
    work(*(team = Registry::get().findTeam(key)));
    return ffi::Error::Success();
  } catch (const std::exception &error) {
    Registry::get().forget(key, team);
    return ffi::Error::Internal(std::string("attnc: ") + error.what());
  }
}

/// XLA may reach independent calls in a different order on each device, and has
/// few threads. So no rank waits: the last to arrive runs them all.
ffi::Future runOnCpu(ffi::RunId run, ffi::ThreadPool threads, int32_t ordinal,
                     ffi::RemainingArgs arguments, ffi::RemainingRets results,
                     std::string_view library, Numbers extents, Numbers strides,
                     Numbers teams, int64_t site) {
  Call call(arguments, results, library, strides, teams, ordinal);
  ffi::Promise own;
  ffi::Future future(own);
  Meeting meeting;
  {
    Registry &registry = Registry::get();
    std::scoped_lock lock(registry.mutex);
    std::tuple key(run.run_id, site, call.devices.front());
    Meeting &open = registry.meetings[key];
    open.buffers[call.rank] = call.buffers;
    open.promises.push_back(own);
    if (open.promises.size() < call.devices.size())
      return future;
    meeting = std::move(registry.meetings.extract(key).mapped());
  }

  // All ranks have the same strides, and only this one's are sure to be alive.
  std::vector<attn_buffer> buffers;
  for (const auto &[rank, ofRank] : meeting.buffers)
    for (size_t tensor = 0; tensor < ofRank.size(); ++tensor)
      buffers.push_back({ofRank[tensor].data, call.buffers[tensor].strides});
  ffi::Error error = withTeam({ATTN_DEVICE_CPU, call.devices}, [&](Team &team) {
    std::scoped_lock lock(team.mutex);
    check(attn_team_call(team.handle, call.function, extents.begin(),
                         buffers.data()));
  });
  auto complete = [error](ffi::Promise promise) {
    if (error.success())
      promise.SetAvailable();
    else
      promise.SetError(error);
  };
  // A device goes on in the thread that completes its call, and may block
  // there.
  meeting.promises.pop_back();
  for (const ffi::Promise &promise : meeting.promises)
    threads.Schedule([=] { complete(promise); });
  complete(own);
  return future;
}

/// Each GPU has a thread that queues its work in order, as NCCL needs.
ffi::Error runOnGpu(void *stream, ffi::ScratchAllocator scratch,
                    int32_t ordinal, ffi::RemainingArgs arguments,
                    ffi::RemainingRets results, std::string_view library,
                    Numbers extents, Numbers strides, Numbers teams, int64_t) {
  constexpr size_t kAlignment = 256;
  Call call(arguments, results, library, strides, teams, ordinal);
  return withTeam({ATTN_DEVICE_CUDA, call.devices}, [&](Team &team) {
    attn_member_info member{};
    member.struct_size = sizeof(member);
    check(attn_team_member(team.handle, int64_t(call.rank), &member));
    const attn_buffer *in = call.buffers.data(), *out = in + arguments.size();
    attn_call_options options{sizeof(options), stream, nullptr, 0};
    check(attn_call_workspace(call.function, member.context, extents.begin(),
                              in, out, &options.workspace_bytes));
    std::optional<void *> workspace = scratch.Allocate(
        std::max<size_t>(options.workspace_bytes, 1), kAlignment);
    if (!workspace) {
      attn_communicator_abort(member.communicator);
      throw std::runtime_error("XLA has no memory for a workspace of " +
                               std::to_string(options.workspace_bytes) +
                               " bytes");
    }
    options.workspace = *workspace;
    check(attn_call_with(call.function, member.context, extents.begin(), in,
                         out, &options));
  });
}

template <typename Binding>
auto bindCall(Binding binding) {
  return std::move(binding)
      .template Ctx<ffi::DeviceOrdinal>()
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("library")
      .template Attr<Numbers>("extents")
      .template Attr<Numbers>("strides")
      .template Attr<Numbers>("teams")
      .template Attr<int64_t>("site");
}

} // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    attn_xla_cpu, runOnCpu,
    bindCall(ffi::Ffi::Bind().Ctx<ffi::RunId>().Ctx<ffi::ThreadPool>()));
XLA_FFI_DEFINE_HANDLER_SYMBOL(attn_xla_cuda, runOnGpu,
                              bindCall(ffi::Ffi::Bind()
                                           .Ctx<ffi::PlatformStream<void *>>()
                                           .Ctx<ffi::ScratchAllocator>()));
#pragma GCC visibility pop
