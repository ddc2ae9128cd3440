//===- NcclHandles.cpp - The life of a rank's ncclComm_t ------------------===//

#include "Communicator/NcclHandles.h"

#include <atomic>
#include <future>

namespace attn::runtime {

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
  for (auto &[offsets, group] : groups)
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

    // An abort waits for its own kernels, and those may be queued behind one of
    // another communicator. So all aborts have to run at once.
    std::vector<std::future<void>> aborts;
    bool isAborted = aborted.isRaised();
    for (ncclComm_t handle : taken) {
      if (isAborted) {
        aborts.push_back(std::async(std::launch::async, [&, handle] {
          Gpu::Scope scope(*gpu);
          ATTN_NCCL(ncclCommAbort, handle);
        }));
      } else {
        Gpu::Scope scope(*gpu);
        ATTN_NCCL(ncclCommDestroy, handle);
      }
    }
    for (std::future<void> &abort : aborts)
      abort.get();
  });
}

} // namespace attn::runtime
