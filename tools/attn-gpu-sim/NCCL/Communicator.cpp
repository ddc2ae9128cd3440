//===- Communicator.cpp - The life of NCCL's communicators ----------------===//

#include "NCCL/Communicator.h"

#include <algorithm>
#include <cstdio>
#include <random>

using namespace attn::sim;

namespace {
struct Registry {
  /// By the ids that this process has made.
  std::map<std::string, std::shared_ptr<Clique>> cliques;
  std::string lastError;
};
} // namespace

static bool isComplete(const Clique &clique) {
  return std::ranges::count(clique.contexts, nullptr) == 0;
}

bool ncclComm::isConnected() {
  if (meet && meet())
    meet = nullptr;
  return !meet && (remote || (clique && !isSplitting && isComplete(*clique)));
}

/// The process that made the id learns only from the others that they exist.
static void meetOtherProcesses(ncclComm &comm, const std::string &name,
                               int size, bool madeId) {
  auto remote = std::make_shared<Remote>(name, comm.rank, size);
  comm.meet = [&comm, remote, madeId] {
    if (!comm.remote && (!madeId || remote->isAwaited())) {
      comm.remote = remote;
      remote->beginMeeting("");
    }
    return comm.remote ? remote->endMeeting().has_value()
                       : isComplete(*comm.clique);
  };
  comm.isConnected();
}

static void splitAmongProcesses(const Clique::SplitRequest &request) {
  std::shared_ptr<Remote> parent = request.parent->remote;
  parent->beginMeeting(concat(request.color, ' ', request.key));
  request.parent->meet = [parent, child = request.child, own = request.color] {
    std::optional<std::vector<std::string>> words = parent->endMeeting();
    if (!words || !child)
      return words.has_value();
    std::vector<std::pair<int, int>> members;
    for (int rank = 0, color, key; rank < parent->size; ++rank)
      if (std::istringstream((*words)[rank]) >> color >> key; color == own)
        members.emplace_back(key, rank);
    std::ranges::sort(members);
    child->rank =
        std::ranges::find(members, parent->rank, &std::pair<int, int>::second) -
        members.begin();
    child->remote = std::make_shared<Remote>(
        concat(parent->name, '.', parent->meetings, '.', own), child->rank,
        members.size());
    return true;
  };
}

ncclResult_t
attn::sim::callNccl(const char *function,
                    const std::function<ncclResult_t(Driver &)> &body) {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  auto report = [&](const std::string &message, ncclResult_t status) {
    getGlobal<Registry>().lastError = message;
    driver.report(function, message);
    return status;
  };
  try {
    return body(driver);
  } catch (const NcclFault &fault) {
    return report(fault.message, fault.status);
  } catch (const Fault &fault) {
    bool isArgument = fault.status == CUDA_ERROR_INVALID_VALUE ||
                      fault.status == CUDA_ERROR_INVALID_HANDLE;
    return report(fault.message,
                  isArgument ? ncclInvalidArgument : ncclUnhandledCudaError);
  }
}

ncclComm &attn::sim::getReadyCommunicator(ncclComm_t handle) {
  ncclComm &comm = *getCommunicators().get(handle);
  if (comm.error)
    throw NcclFault{comm.error, ""};
  if (!comm.isConnected() || !comm.deferredCalls.empty())
    failInNccl(
        ncclInvalidArgument,
        "an earlier call is in progress; poll ncclCommGetAsyncError first");
  return comm;
}

static bool isBlocking(const ncclConfig_t *config, bool byDefault) {
  return !config || config->blocking == NCCL_CONFIG_UNDEF_INT
             ? byDefault
             : config->blocking;
}

static unsigned getMaxBlocks(const ncclConfig_t *config, unsigned byDefault) {
  // Like NCCL, it reads no more of the struct than that says it has.
  if (!config || config->size <= offsetof(ncclConfig_t, maxCTAs) ||
      config->maxCTAs == NCCL_CONFIG_UNDEF_INT)
    return byDefault;
  if (config->maxCTAs <= 0 || config->minCTAs > config->maxCTAs)
    failInNccl(ncclInvalidArgument, "cannot have from ", config->minCTAs,
               " to ", config->maxCTAs, " blocks");
  return config->maxCTAs;
}

static ncclComm_t join(Driver &driver, const std::shared_ptr<Clique> &clique,
                       int rank, CUcontext context, bool isBlocking) {
  if (clique->contexts[rank])
    failInNccl(ncclInvalidUsage, "rank ", rank, " joins twice");
  if (std::ranges::count(clique->contexts, context))
    failInNccl(ncclInvalidUsage, "two ranks are on device ", context->device);
  clique->contexts[rank] = context;
  driver.scheduler.noteActivity();
  return getCommunicators().add({context, isBlocking, clique, rank});
}

static void completeSplit(std::vector<Clique::SplitRequest> requests) {
  std::ranges::sort(requests, {}, [](const auto &request) {
    return std::pair(request.key, request.parent->rank);
  });
  std::map<int, std::shared_ptr<Clique>> cliques;
  for (const auto &[color, key, parent, child] : requests) {
    parent->isSplitting = false;
    if (!child)
      continue;
    child->clique =
        cliques.try_emplace(color, std::make_shared<Clique>()).first->second;
    child->rank = child->getSize();
    child->clique->contexts.push_back(child->context);
  }
}

ncclResult_t ncclGetVersion(int *version) {
  // The one that it follows, whichever header it was built with.
  *version = NCCL_VERSION(2, 28, 9);
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  return callNccl(__func__, [&](Driver &) {
    std::random_device random;
    *id = {};
    std::snprintf(id->internal, sizeof(id->internal), "id%08x%08x", random(),
                  random());
    getGlobal<Registry>().cliques[id->internal] = std::make_shared<Clique>();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id,
                                    int rank, ncclConfig_t *config) {
  return callNccl(__func__, [&](Driver &driver) {
    std::string name(id.internal, 18);
    if (!name.starts_with("id"))
      failInNccl(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
    auto &cliques = getGlobal<Registry>().cliques;
    bool madeId = cliques.contains(name);
    auto clique = madeId ? cliques[name] : std::make_shared<Clique>();
    if (rank < 0 || rank >= size)
      failInNccl(ncclInvalidArgument, "there is no rank ", rank, " among ",
                 size);
    std::vector<CUcontext> &contexts = clique->contexts;
    if (!contexts.empty() && std::ssize(contexts) != size)
      failInNccl(ncclInvalidUsage,
                 "ranks disagree on their number: ", contexts.size(), " and ",
                 size);
    contexts.resize(size);
    *comm = join(driver, clique, rank, driver.getCurrentContext(),
                 isBlocking(config, true));
    (*comm)->maxBlocks = getMaxBlocks(config, 0);
    meetOtherProcesses(**comm, name, size, madeId);
    Group::get().connecting.push_back(getCommunicators().get(*comm));
    return Group::get().launchIfClosed(driver);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id,
                              int rank) {
  return ncclCommInitRankConfig(comm, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices) {
  return callNccl(__func__, [&](Driver &driver) {
    if (size < 1)
      failInNccl(ncclInvalidArgument, "cannot have ", size, " ranks");
    auto clique =
        std::make_shared<Clique>(Clique{std::vector<CUcontext>(size)});
    for (int rank = 0; rank < size; ++rank) {
      CUcontext context = driver.getDevice(devices ? devices[rank] : rank);
      // NCCL uses CUDA's runtime, which retains a context for good.
      ++context->references;
      comms[rank] = join(driver, clique, rank, context, /*isBlocking=*/true);
    }
    return ncclSuccess;
  });
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key,
                           ncclComm_t *result, ncclConfig_t *config) {
  return callNccl(__func__, [&](Driver &driver) {
    ncclComm &parent = getReadyCommunicator(handle);
    Clique::SplitRequest request{color, key, getCommunicators().get(handle),
                                 nullptr};
    *result = nullptr;
    if (color != NCCL_SPLIT_NOCOLOR) {
      *result = getCommunicators().add(
          {parent.context, isBlocking(config, parent.isBlocking)});
      request.child = getCommunicators().get(*result);
      request.child->maxBlocks = getMaxBlocks(config, parent.maxBlocks);
    }
    if (parent.remote) {
      splitAmongProcesses(request);
    } else {
      parent.isSplitting = true;
      auto &requests = parent.clique->splitRequests;
      requests.push_back(request);
      if (std::ssize(requests) == parent.getSize())
        completeSplit(std::exchange(requests, {}));
    }
    driver.scheduler.noteActivity();
    Group::get().connecting.push_back(request.parent);
    return Group::get().launchIfClosed(driver);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t *state) {
  return callNccl(__func__, [&](Driver &driver) {
    ncclComm &comm = *getCommunicators().get(handle);
    enqueueCalls(driver, std::exchange(comm.deferredCalls, {}));
    if (!comm.error && !comm.isConnected() && driver.scheduler.hasStalled())
      giveUpConnecting(driver, comm);
    *state = comm.error || comm.isConnected() ? comm.error : ncclInProgress;
    return ncclSuccess;
  });
}

static ncclResult_t release(const char *function, ncclComm_t handle,
                            bool aborts) {
  return callNccl(function, [&](Driver &driver) {
    if (!handle)
      return ncclSuccess;
    std::shared_ptr<ncclComm> comm = getCommunicators().get(handle);
    auto isUncaptured = [&] { return comm->graphToken.use_count() == 1; };
    if (!aborts && !driver.scheduler.waitUntil(isUncaptured))
      failInNccl(ncclInvalidUsage,
                 "deadlock: a graph that has captured a call still exists");
    if (!aborts && !comm->error)
      getReadyCommunicator(handle);
    comm->isAborted = aborts;
    driver.scheduler.noteActivity();
    if (!aborts)
      for (const TaskRef &task : comm->tasks)
        driver.scheduler.wait(task);
    comm->tasks.clear();
    forgetUnmatched(*comm);
    getCommunicators().remove(handle);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return release(__func__, comm, /*aborts=*/false);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return release(__func__, comm, /*aborts=*/true);
}

static ncclResult_t query(const char *function, ncclComm_t handle, int *result,
                          int (*get)(const ncclComm &)) {
  return callNccl(function, [&](Driver &) {
    *result = get(getReadyCommunicator(handle));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommCount(ncclComm_t handle, int *count) {
  return query(__func__, handle, count,
               [](const ncclComm &comm) { return comm.getSize(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t handle, int *rank) {
  return query(__func__, handle, rank,
               [](const ncclComm &comm) { return comm.rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t handle, int *device) {
  return query(__func__, handle, device,
               [](const ncclComm &comm) { return int(comm.context->device); });
}

const char *ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  std::lock_guard lock(Driver::get().mutex);
  copy = getGlobal<Registry>().lastError;
  return copy.c_str();
}

const char *ncclGetErrorString(ncclResult_t status) {
  switch (status) {
  case ncclSuccess:
    return "no error";
  case ncclUnhandledCudaError:
    return "a CUDA call failed";
  case ncclInvalidArgument:
    return "invalid argument";
  case ncclInvalidUsage:
    return "invalid usage";
  case ncclRemoteError:
    return "another rank failed";
  case ncclInProgress:
    return "in progress";
  default:
    return "unknown status";
  }
}
