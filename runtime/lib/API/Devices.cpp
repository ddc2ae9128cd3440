//===- Devices.cpp - Entry points for GPUs and communicators --------------===//

#include "API/Boundary.h"
#include "Communicator/Communicator.h"
#include "Device/Cuda/Gpu.h"

using namespace attn::runtime;

attn_status attn_gpu_count(int *count) {
  return guard([&] { ATTN_DEREF(count) = getGpuCount(); });
}

attn_status attn_gpu_capability(int ordinal, int *capability) {
  return guard(
      [&] { ATTN_DEREF(capability) = GpuProperties(ordinal).capability; });
}

attn_status attn_gpu_of_memory(const void *data, int *ordinal) {
  return guard([&] {
    ATTN_CUDA(cuPointerGetAttribute, &ATTN_DEREF(ordinal),
              CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, toAddress(data));
  });
}

attn_status attn_gpu_describe(int ordinal, attn_gpu_info *info) {
  return guard([&] {
    GpuProperties gpu(ordinal);
    attn_gpu_info ours = {
        0, {}, gpu.memoryBytes, gpu.sharedBytes, gpu.isUsable()};
    gpu.name.copy(ours.name, sizeof(ours.name) - 1);
    writeStruct(ATTN_DEREF(info), ours);
  });
}

static void checkRankCount(int64_t count) {
  constexpr int64_t maxRanks = 65536;
  require(count >= 1 && count <= maxRanks, "rank_count is ", count,
          ", outside the limits of 1 and ", maxRanks);
}

static void checkRank(int64_t rank, int64_t count) {
  checkRankCount(count);
  require(rank >= 0 && rank < count, "there is no rank ", rank, " among ",
          count);
}

attn_status
attn_communicator_create_in_process(int64_t rankCount,
                                    attn_communicator **communicators) {
  return guard([&] {
    checkRankCount(rankCount);
    attn_communicator **next = &ATTN_DEREF(communicators);
    for (auto &communicator : createInProcessCommunicators(rankCount))
      *next++ = communicator.release();
  });
}

attn_status attn_nccl_unique_id(attn_nccl_id *id) {
  return guard([&] { ATTN_DEREF(id) = createNcclId(); });
}

attn_status attn_communicator_create_nccl(const attn_nccl_id *id,
                                          int64_t rankCount, int64_t rank,
                                          int gpu,
                                          attn_communicator **communicator) {
  return guard([&] {
    attn_communicator *&result = ATTN_DEREF(communicator);
    checkRank(rank, rankCount);
    result =
        createNcclCommunicator(ATTN_DEREF(id), int(rankCount), int(rank), gpu)
            .release();
  });
}

attn_status attn_communicator_wrap_nccl(void *handle,
                                        attn_communicator **communicator) {
  return guard([&] {
    attn_communicator *&result = ATTN_DEREF(communicator);
    require(handle, "nccl_comm is null");
    result = wrapNcclCommunicator(handle).release();
  });
}

attn_status attn_communicator_create_custom(const attn_transport *transport,
                                            attn_communicator **communicator) {
  return guard([&] {
    attn_communicator *&result = ATTN_DEREF(communicator);
    attn_transport ours = readStruct(ATTN_DEREF(transport));
    checkRank(ours.rank, ours.rank_count);
    require(ours.start && (ours.wait || ours.wait_for),
            "a transport needs both start and wait");
    result = createCustomCommunicator(ours).release();
  });
}

attn_status attn_communicator_create_mpi(const void *handle,
                                         attn_device_kind device, int gpu,
                                         attn_communicator **communicator) {
  return guard([&] {
    attn_communicator *&result = ATTN_DEREF(communicator);
    result = createMpiCommunicator(handle, device, gpu).release();
  });
}

attn_status attn_communicator_describe(const attn_communicator *communicator,
                                       attn_communicator_info *info) {
  return guard([&] {
    auto &self = static_cast<const Communicator &>(ATTN_DEREF(communicator));
    writeStruct(ATTN_DEREF(info), {0, self.rankCount, self.rank, self.getGpu(),
                                   self.timeout.load().count()});
  });
}

attn_status attn_communicator_set_timeout(attn_communicator *communicator,
                                          double seconds) {
  return guard([&] {
    Seconds timeout = checkTimeout(seconds, "the timeout");
    if (communicator)
      static_cast<Communicator *>(communicator)->timeout = timeout;
    else
      setDefaultTimeout(timeout);
  });
}

attn_status attn_communicator_skip_call(attn_communicator *communicator) {
  return guard([&] {
    ++static_cast<Communicator &>(ATTN_DEREF(communicator)).callCount;
  });
}

void attn_communicator_abort(attn_communicator *communicator) {
  if (auto *self = static_cast<Communicator *>(communicator))
    guard([&] { self->abort(concat("rank ", self->rank, " asked for it")); });
}

attn_status attn_communicator_destroy(attn_communicator *communicator) {
  return guard([&] { delete static_cast<Communicator *>(communicator); });
}
