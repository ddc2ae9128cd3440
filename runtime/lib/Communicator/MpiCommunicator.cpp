//===- MpiCommunicator.cpp - Ranks as the processes of an MPI job ---------===//

#include "Communicator/Communicator.h"
#include "Device/Cpu/CpuDevice.h"
#include "Device/Cuda/Gpu.h"
#include "Mpi/MpiChannel.h"

#include <algorithm>
#include <cstring>

namespace attn::runtime {
namespace {

/// Messages pass through copies. MPI may go on using their memory after a
/// failure, when the caller is entitled to free its own.
class MpiTransfer final : public PendingTransfer {
public:
  MpiTransfer(MpiChannel &channel, const Transfer &transfer)
      : channel(channel) {
    for (const Message &message : transfer.receives) {
      auto buffer = std::make_shared<std::string>(message.bytes, 0);
      arrivals.emplace_back(message.data, buffer);
      channel.start(batch, MpiRequest::Receive, message.peer, buffer);
    }
    MpiChannel::Buffer buffer;
    Address copied = 0;
    for (auto [peer, data, bytes] : transfer.sends) {
      // A gather sends the same to all.
      if (std::exchange(copied, data) != data || std::ssize(*buffer) != bytes)
        buffer = std::make_shared<std::string>(
            static_cast<const char *>(toPointer(data)), bytes);
      channel.start(batch, MpiRequest::Send, peer, buffer);
    }
  }

  void wait() override {
    channel.wait(batch);
    for (const auto &[data, buffer] : std::exchange(arrivals, {}))
      std::memcpy(toPointer(data), buffer->data(), buffer->size());
  }

private:
  MpiChannel &channel;
  MpiChannel::Batch batch;
  std::vector<std::pair<Address, MpiChannel::Buffer>> arrivals;
};

class MpiCommunicator final : public Communicator {
public:
  MpiCommunicator(std::unique_ptr<MpiChannel> channel, int64_t coreSharers)
      : Communicator(channel->getRank(), channel->getRankCount(),
                     channel->aborted),
        channel(std::move(channel)), coreSharers(coreSharers) {}

  void attach(const Device &device) override {
    require(device.getKind() == ATTN_DEVICE_CPU,
            "the MPI communicator is for the CPU, not for ", device.describe());
  }

  std::unique_ptr<PendingTransfer> start(Device &device,
                                         const Transfer &transfer) override {
    checkHealth();
    channel->timeout = timeout;
    return std::make_unique<MpiTransfer>(*channel, transfer);
  }

  bool sharesAborts() const override { return true; }
  void tellPeers() override { channel->tellPeers(); }
  void checkHealth() override { channel->checkHealth(); }
  int64_t getCoreSharers() const override { return coreSharers; }

private:
  std::unique_ptr<MpiChannel> channel;
  int64_t coreSharers;
};

} // namespace

static int chooseGpu(size_t indexOnHost) {
  std::vector<int> gpus = findUsableGpus();
  // A launcher may show each process only its own GPU.
  return gpus[indexOnHost % gpus.size()];
}

static std::unique_ptr<Communicator> joinGpus(MpiChannel &channel, int gpu) {
  std::vector<int64_t> neighbours = channel.findRanksOn(getHostName());
  if (gpu == ATTN_LOCAL_GPU)
    gpu = chooseGpu(std::ranges::find(neighbours, channel.getRank()) -
                    neighbours.begin());

  // Whatever can fail on one rank alone does so while MPI can still tell all.
  std::shared_ptr<Gpu> device = Gpu::get(gpu);
  loadNccl();
  attn_nccl_id id = channel.getRank() ? attn_nccl_id() : createNcclId();
  channel.allGather({id.bytes, channel.getRank() ? 0 : sizeof(id)})
      .front()
      .copy(id.bytes, sizeof(id));
  try {
    return createNcclCommunicator(id, channel.getRankCount(), channel.getRank(),
                                  gpu);
  } catch (const Error &error) {
    if (std::ssize(neighbours) <= getGpuCount())
      throw;
    throw Error(error.status, error.what(), "; this host has ",
                neighbours.size(), " ranks, and each needs a GPU of its own");
  }
}

std::unique_ptr<Communicator>
createMpiCommunicator(const void *handle, attn_device_kind device, int gpu) {
  const Mpi &mpi = Mpi::get();
  auto channel = std::make_unique<MpiChannel>(
      handle ? mpi.readCommunicator(handle) : mpi.world, getDefaultTimeout());
  try {
    require(device == ATTN_DEVICE_CPU || device == ATTN_DEVICE_CUDA,
            "unknown kind of device ", device);
    channel->requireSame(device == ATTN_DEVICE_CPU ? "the CPU" : "a GPU",
                         "the device");
    if (device == ATTN_DEVICE_CUDA)
      return joinGpus(*channel, gpu);
    // Ranks that the launcher has bound to other cores do not compete.
    int64_t coreSharers =
        std::ssize(channel->findRanksOn(getHostName() + describeCores()));
    return std::make_unique<MpiCommunicator>(std::move(channel), coreSharers);
  } catch (const Error &error) {
    if (channel)
      channel->aborted->raise(
          concat("rank ", channel->getRank(), ": ", error.what()));
    throw;
  }
}

} // namespace attn::runtime
