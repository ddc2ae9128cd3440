//===- NcclHandles.h - The life of a rank's ncclComm_t ----------*- C++ -*-===//

#ifndef ATTN_RUNTIME_COMMUNICATOR_NCCLHANDLES_H
#define ATTN_RUNTIME_COMMUNICATOR_NCCLHANDLES_H

#include "Communicator/Nccl.h"
#include "Device/Cuda/Gpu.h"
#include "Support/AbortSignal.h"
#include "Support/Waiting.h"

#include <atomic>

namespace attn::runtime {

/// A rank's NCCL communicators. NCCL allows one thread at a time on them, and
/// the rank's own shares them with one that watches for failures.
class NcclHandles {
public:
  /// Borrows `world` unless it is null, in which case `use` has to create it.
  NcclHandles(std::shared_ptr<Gpu> gpu, const AbortSignal &aborted,
              const std::atomic<Seconds> &timeout, ncclComm_t world)
      : world(world), gpu(std::move(gpu)), aborted(aborted), timeout(timeout),
        ownsWorld(!world) {}
  NcclHandles(const NcclHandles &) = delete;
  ~NcclHandles() { release(); }

  /// Runs `action`, which may call NCCL, unless the signal is raised.
  template <typename Action>
  auto use(Action action) {
    std::lock_guard lock(mutex);
    aborted.throwIfRaised();
    return action();
  }

  /// Returns whether the calls on `handle` have queued their work, and throws
  /// if it has failed.
  bool isReady(ncclComm_t &handle);

  /// Throws if one of the runtime's own has failed. A borrowed one is left out,
  /// since the caller may be using it.
  void checkOwn();

  /// Gives back the runtime's own. Once the signal is raised, that aborts them,
  /// which ends the kernels that wait for a peer.
  void release();

  ncclComm_t world;
  /// By the distances of the members from the first, and by whether it is for
  /// transfers in the background.
  std::map<std::pair<std::vector<int64_t>, bool>, ncclComm_t> groups;

private:
  std::vector<ncclComm_t *> listOwn();

  std::shared_ptr<Gpu> gpu;
  const AbortSignal &aborted;
  const std::atomic<Seconds> &timeout;
  bool ownsWorld;
  std::mutex mutex;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_COMMUNICATOR_NCCLHANDLES_H
