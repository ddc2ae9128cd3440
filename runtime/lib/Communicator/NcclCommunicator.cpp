//===- NcclCommunicator.cpp - Ranks with a GPU each -----------------------===//
//
// The runtime's own NCCL communicators are non-blocking, and it waits for them
// by polling, so a rank notices an abort wherever it is.
//
//===----------------------------------------------------------------------===//

#include "Communicator/Board.h"
#include "Communicator/NcclHandles.h"
#include "Support/SharedByKey.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>

namespace attn::runtime {
namespace {

using namespace std::chrono_literals;

/// See docs/clusters.md.
int readBackgroundBlocks() {
  constexpr int usual = 4, most = 32;
  const char *text = std::getenv("ATTN_TRANSFER_BLOCKS");
  if (!text || !*text)
    return usual;
  int blocks = 0;
  const char *last = text + std::strlen(text);
  auto [end, error] = std::from_chars(text, last, blocks);
  require(error == std::errc() && end == last && blocks >= 0 && blocks <= most,
          "ATTN_TRANSFER_BLOCKS is '", text, "', but must be from 0 to ", most);
  return blocks;
}

class NcclTransfer final : public PendingTransfer {
public:
  NcclTransfer(CudaDevice &device, Board &board, const Site &site, Fence done,
               bool stopsOnAbort)
      : device(device), board(board), site(site), done(std::move(done)),
        stopsOnAbort(stopsOnAbort) {}

  void wait() override {
    if (done)
      board.await(device, done, site, stopsOnAbort);
  }

private:
  CudaDevice &device;
  Board &board;
  Site site;
  Fence done; ///< Null if this rank has no messages.
  bool stopsOnAbort;
};

class NcclCommunicator final : public Communicator {
public:
  /// Borrows `world`, or needs `join` if that is null.
  NcclCommunicator(ncclComm_t world, int rankCount, int rank, int ordinal,
                   std::shared_ptr<AbortSignal> signal)
      : Communicator(rank, rankCount, std::move(signal)),
        gpu(Gpu::get(ordinal)), board(*gpu, rank),
        handles(gpu, *aborted, timeout, world),
        watchdog([this](const std::stop_token &stop) { watch(stop); }) {}

  void join(const attn_nccl_id &id) {
    const char *blocks = std::getenv("NCCL_COMM_BLOCKING");
    require(!blocks || std::strtol(blocks, nullptr, 0) != 1 ||
                timeout.load() == 0s,
            "with NCCL_COMM_BLOCKING=1, NCCL would wait for a lost rank beyond "
            "any timeout; unset it, or set ATTN_TIMEOUT=0");
    Gpu::Scope scope(*gpu);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    handles.use([&] {
      ATTN_NCCL(ncclCommInitRankConfig, &handles.world, int(rankCount),
                std::bit_cast<ncclUniqueId>(id), int(rank), &config);
    });
    blame("waiting for all ranks to join", [&] { awaitCalls(handles.world); });
  }

  void attach(const Device &device) override {
    require(device.getKind() == ATTN_DEVICE_CUDA &&
                &static_cast<const CudaDevice &>(device).getGpu() == gpu.get(),
            "the NCCL communicator is for GPU ", getGpu(), ", not for ",
            device.describe());
  }

  bool isCapturable() const override { return true; }
  int getGpu() const override { return gpu->getProperties().ordinal; }

  std::unique_ptr<PendingTransfer> start(Device &device,
                                         const Transfer &transfer) override {
    return queue(device, transfer, device.stopsOnFailure());
  }

  void prepareBackground() override {
    if (background)
      return;
    Gpu::Scope scope(*gpu);
    awaitCalls(handles.world);
    std::vector<int64_t> everyone(rankCount);
    std::iota(everyone.begin(), everyone.end(), 0);
    background = &getGroup(everyone, /*isBackground=*/true);
  }

  int64_t getBackgroundBlocks() const override { return backgroundBlocks; }

  void moveOnHost(Device &device, const Transfer &transfer) override {
    Transfer staged = transfer;
    auto stage = [&](Message &message) {
      message.data = toAddress(
          staging.emplace_back(gpu->allocateShared(message.bytes)).get());
    };
    for (Message &message : staged.sends) {
      const void *host = toPointer(message.data);
      stage(message);
      device.upload(toPointer(message.data), host, message.bytes);
    }
    std::ranges::for_each(staged.receives, stage);
    abortOnFailure(this, [&] {
      blame(transfer.site,
            [&] { queue(device, staged, /*stopsOnAbort=*/false)->wait(); });
      awaitPeers(device);
    });
    for (size_t index = 0; const Message &message : transfer.receives)
      device.download(toPointer(message.data),
                      toPointer(staged.receives[index++].data), message.bytes);
    device.synchronize();
    staging.clear();
  }

  bool queueComparison(Device &device, uint64_t hash,
                       std::span<const int64_t> peers,
                       Address scratch) override {
    auto &cuda = static_cast<CudaDevice &>(device);
    Gpu::Scope scope(*gpu);
    awaitCalls(handles.world);
    // This brings the stream into a capture. A later transfer's wait joins it.
    device.await(Queue::Communication, device.signal(Queue::Compute));
    Transfer transfer = board.beginComparison(cuda, hash, peers, scratch);
    // Otherwise it could not start beside attention, nor could what follows it.
    transfer.isBackground = background != nullptr;
    sendAndReceive(cuda, transfer);
    board.endComparison(cuda, hash, std::ssize(peers), scratch);
    return true;
  }

  int64_t getComparisonBytes(int64_t peerCount) const override {
    return (1 + peerCount) * int64_t(sizeof(uint64_t));
  }

  void abort(const std::string &reason) override {
    // The caller may abort NCCL at once, so the GPU has to know by then.
    board.noteAbort();
    Communicator::abort(reason);
  }

  void checkHealth() override {
    try {
      board.throwIfMismatched();
      handles.checkOwn();
    } catch (const Error &error) {
      abort(concat("rank ", rank, ": ", board.nameWait(), error.what()));
    }
    aborted->throwIfRaised();
  }

  void awaitPeers(Device &device) override {
    // The watchdog times each collective, so the sum of them has no limit.
    pollUntil(0s, [&] { return static_cast<CudaDevice &>(device).isIdle(); });
    // An abort empties the streams too.
    checkHealth();
  }

private:
  std::unique_ptr<PendingTransfer>
  queue(Device &device, const Transfer &transfer, bool stopsOnAbort) {
    auto &cuda = static_cast<CudaDevice &>(device);
    Gpu::Scope scope(*gpu);
    awaitCalls(handles.world);
    // Every rank takes part in a split, also if its own group's parts are
    // uneven, for another group's may be even.
    ncclComm_t &group = transfer.kind == ATTN_RT_ALL_GATHER
                            ? getGroup(transfer.group, transfer.isBackground)
                            : handles.world;
    Fence done;
    if (!transfer.sends.empty() || !transfer.receives.empty()) {
      device.checkArrivals();
      device.await(Queue::Communication, device.signal(Queue::Compute));
      if (!transfer.gathers.empty())
        allGather(cuda, transfer, group);
      else
        sendAndReceive(cuda, transfer);
      done = device.signal(Queue::Communication);
    }
    return std::make_unique<NcclTransfer>(cuda, board, transfer.site, done,
                                          stopsOnAbort);
  }

  /// The caller may be blocked on its own stream, where nothing else would
  /// notice that a peer is lost.
  void watch(const std::stop_token &stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    deferErrors([&] {
      abortOnFailure(this, [&] {
        while (!stopped.wait_for(lock, stop, 20ms,
                                 [&] { return stop.stop_requested(); })) {
          checkHealth();
          board.throwIfOverdue(timeout);
        }
      });
    });
    std::optional<std::string> reason = aborted->getReason();
    if (!reason)
      return;
    // A caller that never asks would only learn that a kernel has failed.
    if (board.mayStopGpu())
      std::fprintf(
          stderr,
          "attnc: error: %s; GPU %d stops after its next wait for a peer\n",
          reason->c_str(), getGpu());
    board.noteAbort();
    handles.release();
  }

  template <typename Condition>
  void pollUntil(Seconds limit, Condition condition) {
    for (WaitTimer timer(limit); !condition(); timer.pause(10ms)) {
      checkHealth();
      timer.throwIfExpired();
    }
  }

  /// Waits until the calls on `handle` have queued their work. The first ones
  /// between two ranks have to connect them.
  void awaitCalls(ncclComm_t &handle) {
    pollUntil(timeout, [&] { return handles.isReady(handle); });
  }

  ncclComm_t &getGroup(const std::vector<int64_t> &members, bool isBackground) {
    if (int64_t(members.size()) == rankCount && !isBackground)
      return handles.world;
    // Groups are translates of each other, so all ranks have the same key.
    std::pair key(members, isBackground);
    for (int64_t &offset : key.first)
      offset -= members.front();
    if (auto known = handles.groups.find(key); known != handles.groups.end())
      return known->second;
    // NCCL limits its blocks only for a whole communicator. A cluster of blocks
    // would need its free multiprocessors side by side.
    ncclConfig_t limited = NCCL_CONFIG_INITIALIZER;
    limited.blocking = 0;
    limited.cgaClusterSize = 1;
    limited.minCTAs = 1;
    limited.maxCTAs = backgroundBlocks;
    ncclComm_t *group = nullptr;
    handles.use([&] {
      group = &handles.groups[key];
      ATTN_NCCL(ncclCommSplit, handles.world, /*color=*/int(members.front()),
                /*key=*/int(rank), group,
                isBackground && backgroundBlocks ? &limited : nullptr);
    });
    awaitCalls(handles.world);
    awaitCalls(*group);
    return *group;
  }

  /// Makes the calls of `queueCalls` on `handle` one kernel.
  template <typename QueueCalls>
  void inGroup(ncclComm_t &handle, QueueCalls queueCalls) {
    handles.use([&] {
      ATTN_NCCL(ncclGroupStart);
      try {
        queueCalls();
      } catch (...) {
        deferErrors([] { ATTN_NCCL(ncclGroupEnd); });
        throw;
      }
      ATTN_NCCL(ncclGroupEnd);
    });
    awaitCalls(handle);
  }

  void allGather(CudaDevice &device, const Transfer &transfer,
                 ncclComm_t &group) {
    int64_t index =
        std::ranges::find(transfer.group, rank) - transfer.group.begin();
    inGroup(group, [&] {
      for (auto [data, bytes] : transfer.gathers)
        ATTN_NCCL(ncclAllGather, toPointer(data + index * bytes),
                  toPointer(data), bytes, ncclInt8, group,
                  device.getStream(Queue::Communication));
    });
  }

  void sendAndReceive(CudaDevice &device, const Transfer &transfer) {
    CUstream stream = device.getStream(Queue::Communication);
    ncclComm_t &all = transfer.isBackground ? *background : handles.world;
    inGroup(all, [&] {
      for (auto [peer, data, bytes] : transfer.sends)
        ATTN_NCCL(ncclSend, toPointer(data), bytes, ncclInt8, int(peer), all,
                  stream);
      for (auto [peer, data, bytes] : transfer.receives)
        ATTN_NCCL(ncclRecv, toPointer(data), bytes, ncclInt8, int(peer), all,
                  stream);
    });
  }

  const int backgroundBlocks = readBackgroundBlocks();
  /// All ranks, with that limit on NCCL's blocks.
  ncclComm_t *background = nullptr;
  std::shared_ptr<Gpu> gpu;
  Board board;
  /// It outlasts a failure, because freeing it waits for the GPU, and only the
  /// caller can abort a borrowed communicator.
  std::vector<std::shared_ptr<void>> staging;
  NcclHandles handles;
  std::jthread watchdog; ///< Last, so that it stops first.
};

} // namespace

void loadNccl() { Nccl::get(); }

attn_nccl_id createNcclId() {
  ncclUniqueId id;
  ATTN_NCCL(ncclGetUniqueId, &id);
  return std::bit_cast<attn_nccl_id>(id);
}

std::unique_ptr<Communicator> createNcclCommunicator(const attn_nccl_id &id,
                                                     int rankCount, int rank,
                                                     int gpu) {
  auto aborted = getSharedByKey<AbortSignal>(std::to_array(id.bytes));
  try {
    auto communicator = std::make_unique<NcclCommunicator>(nullptr, rankCount,
                                                           rank, gpu, aborted);
    abortOnFailure(communicator.get(), [&] { communicator->join(id); });
    return communicator;
  } catch (const Error &error) {
    aborted->raise(concat("rank ", rank, ": ", error.what()));
    // The signal has to outlast this rank for peers that have yet to come.
    static std::mutex mutex;
    static std::vector<std::shared_ptr<AbortSignal>> failedJoins;
    std::lock_guard lock(mutex);
    failedJoins.push_back(aborted);
    throw;
  }
}

std::unique_ptr<Communicator> wrapNcclCommunicator(void *handle) {
  auto world = static_cast<ncclComm_t>(handle);
  int rankCount = 0, rank = 0, gpu = 0;
  ATTN_NCCL(ncclCommCount, world, &rankCount);
  ATTN_NCCL(ncclCommUserRank, world, &rank);
  ATTN_NCCL(ncclCommCuDevice, world, &gpu);
  return std::make_unique<NcclCommunicator>(world, rankCount, rank, gpu,
                                            std::make_shared<AbortSignal>());
}

} // namespace attn::runtime
