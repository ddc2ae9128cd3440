//===- NcclHandles.cpp - The life of a rank's ncclComm_t ------------------===//

#include "Communicator/NcclHandles.h"

#include <algorithm>
#include <future>
#include <list>
#include <thread>

namespace attn::runtime {

using namespace std::chrono_literals;

namespace {
/// Destroys or aborts a communicator. Nothing interrupts NCCL in those calls,
/// so each has a thread that can be left behind.
class Ending {
public:
  Ending(const std::shared_ptr<Gpu> &gpu, ncclComm_t handle, bool aborts) {
    std::packaged_task<void()> task([=] {
      Gpu::Scope scope(*gpu);
      if (aborts)
        ATTN_NCCL(ncclCommAbort, handle);
      else
        ATTN_NCCL(ncclCommDestroy, handle);
    });
    result = task.get_future();
    thread = std::thread(std::move(task));
  }

  ~Ending() {
    if (thread.joinable())
      thread.detach();
  }

  void await(WaitTimer &timer) {
    while (result.wait_for(timer.getSlice()) != std::future_status::ready)
      blame("closing NCCL's communicator, which waits for its peers and for "
            "the graphs that have captured it",
            [&] { timer.throwIfExpired(); });
    thread.join();
    result.get();
  }

private:
  std::future<void> result;
  std::thread thread;
};
} // namespace

/// One of NCCL's threads delivers the handle of a split, after the call.
static ncclComm_t load(ncclComm_t &handle) {
  return std::atomic_ref(handle).load();
}

static ncclResult_t getState(ncclComm_t handle) {
  ncclResult_t state = ncclInProgress;
  if (handle)
    ATTN_NCCL(ncclCommGetAsyncError, handle, &state);
  Nccl::check(state, "an NCCL operation");
  return state;
}

bool NcclHandles::isReady(ncclComm_t &handle) {
  return use([&] { return getState(load(handle)) == ncclSuccess; });
}

std::vector<ncclComm_t *> NcclHandles::listOwn() {
  std::vector<ncclComm_t *> handles;
  for (auto &[key, group] : groups)
    handles.push_back(&group);
  if (ownsWorld)
    handles.push_back(&world);
  return handles;
}

void NcclHandles::checkOwn() {
  use([&] {
    for (ncclComm_t *handle : listOwn())
      getState(load(*handle));
  });
}

void NcclHandles::release() {
  deferErrors([&] {
    std::vector<ncclComm_t> taken;
    std::unique_lock lock(mutex);
    for (ncclComm_t *handle : listOwn())
      if (ncclComm_t old = std::atomic_ref(*handle).exchange(nullptr))
        taken.push_back(old);
    lock.unlock();

    // NCCL takes a moment even if nothing holds it up.
    Seconds limit = timeout;
    WaitTimer timer(limit > 0s ? std::max<Seconds>(limit, 5s) : limit);
    bool aborts = aborted.isRaised();
    std::list<Ending> endings;
    for (ncclComm_t handle : taken) {
      endings.emplace_back(gpu, handle, aborts);
      // An abort waits for its own kernels, and those may be queued behind one
      // of another communicator. So all aborts have to run at once.
      if (!aborts)
        endings.back().await(timer);
    }
    if (aborts)
      for (Ending &ending : endings)
        ending.await(timer);
  });
}

} // namespace attn::runtime
