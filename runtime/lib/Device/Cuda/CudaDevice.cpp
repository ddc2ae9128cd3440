//===- CudaDevice.cpp - A GPU as a device ---------------------------------===//

#include "Device/Cuda/CudaDevice.h"
#include "Device/Cuda/TensorMap.h"
#include "Device/Cuda/WordBatch.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

namespace attn::runtime {

static constexpr char copyKernelPtx[] =
#include "CopyKernel.ptx.inc"
    ;

static constexpr char storeKernelPtx[] =
#include "StoreKernel.ptx.inc"
    ;

static constexpr char sumKernelPtx[] =
#include "SumKernel.ptx.inc"
    ;

static attn_rt_kernel getCopyKernel() {
  return getEmbeddedKernel<copyKernelPtx>("attn_strided_copy",
                                          CopyBatch::blockThreads);
}

static attn_rt_kernel getStoreKernel() {
  return getEmbeddedKernel<storeKernelPtx>("attn_store_words");
}

static attn_rt_kernel getSumKernel() {
  return getEmbeddedKernel<sumKernelPtx>("attn_strided_sum");
}

CudaDevice::CudaDevice(int ordinal, CUstream stream)
    : gpu(Gpu::get(ordinal)),
      compute(stream ? Stream(stream, [](CUstream) {}) : createStream(0)),
      // At the same priority, a transfer would queue behind all the blocks of
      // the kernel that it should overlap with.
      communication(createStream(-1)) {}

CudaDevice::Stream CudaDevice::createStream(int priority) const {
  Gpu::Scope scope(*gpu);
  CUstream stream = nullptr;
  ATTN_CUDA(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING,
            priority);
  return {stream, [gpu = gpu](CUstream old) {
            deferErrors([&] {
              Gpu::Scope scope(*gpu);
              ATTN_CUDA(cuStreamDestroy, old);
            });
          }};
}

CUstream CudaDevice::getComputeStream() const {
  return lentStream ? static_cast<CUstream>(lentStream) : compute.get();
}

CUstream CudaDevice::getStream(Queue queue) const {
  return queue == Queue::Compute ? getComputeStream() : communication.get();
}

std::string CudaDevice::describe() const {
  const GpuProperties &properties = gpu->getProperties();
  return concat("GPU ", properties.ordinal, " (", properties.name, ", sm_",
                properties.capability, ", ", properties.sharedBytes,
                " bytes of shared memory)");
}

bool CudaDevice::canRun(const attn_rt_target_build &build) const {
  const GpuProperties &properties = gpu->getProperties();
  if (build.shared_bytes > properties.sharedBytes)
    return false;
  if (build.device_kind == ATTN_RT_CUDA_EXACT)
    return build.level == properties.capability;
  return build.device_kind == ATTN_RT_CUDA &&
         build.level <= properties.capability;
}

int64_t CudaDevice::getConcurrency() const {
  return gpu->getProperties().multiprocessors;
}

void *CudaDevice::allocate(size_t bytes) {
  Gpu::Scope scope(*gpu);
  CUdeviceptr data = 0;
  CUresult result = CudaDriver::get().cuMemAlloc(&data, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return nullptr;
  CudaDriver::check(result, "cuMemAlloc");
  return toPointer(data);
}

void CudaDevice::deallocate(void *data) {
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuMemFree, toAddress(data));
}

void CudaDevice::upload(void *device, const void *host, size_t bytes) {
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuMemcpyHtoDAsync, toAddress(device), host, bytes,
            getComputeStream());
}

void CudaDevice::download(void *host, const void *device, size_t bytes) {
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuMemcpyDtoHAsync, host, toAddress(device), bytes,
            getComputeStream());
}

int64_t CudaDevice::prepare(std::span<const attn_rt_kernel> kernels) {
  int64_t loaded = gpu->load(getCopyKernel()) + gpu->load(getStoreKernel()) +
                   gpu->load(getSumKernel());
  for (const attn_rt_kernel &kernel : kernels)
    loaded += gpu->load(kernel);
  return loaded;
}

void CudaDevice::prepareProducts() {
  if (!cublas)
    cublas.emplace(gpu);
}

void CudaDevice::multiply(const Gemm &gemm, Address scratch) {
  cublas->multiply(gemm, getComputeStream(), scratch);
}

void CudaDevice::launchGrid(const attn_rt_kernel &kernel, int64_t blocks,
                            void **parameters, Queue queue) {
  constexpr int64_t maxBlocks = std::numeric_limits<int32_t>::max();
  require(blocks <= maxBlocks, kernel.name, " needs ", blocks,
          " blocks, beyond the limit of ", maxBlocks);
  Gpu::Scope scope(*gpu);
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  // Earlier drivers cannot capture that in a graph.
  constexpr int firstVersion = 12030;
  bool overlaps = kernel.image->overlaps_launches &&
                  !std::exchange(yieldsToTransfer, false) &&
                  CudaDriver::get().version >= firstVersion;
  CUlaunchConfig config{unsigned(blocks),
                        1,
                        1,
                        unsigned(kernel.threads),
                        1,
                        1,
                        unsigned(kernel.scratch_bytes),
                        getStream(queue),
                        &overlap,
                        overlaps};
  ATTN_CUDA(cuLaunchKernelEx, &config, gpu->getFunction(kernel), parameters,
            nullptr);
}

int64_t CudaDevice::launch(const attn_rt_kernel &kernel, int64_t blocks,
                           std::span<int64_t> parameters) {
  std::vector<void *> addresses;
  addresses.reserve(parameters.size());
  for (int64_t &parameter : parameters)
    addresses.push_back(&parameter);
  launchGrid(kernel, blocks, addresses.data());
  return 0;
}

/// The kernels of one stream take turns, and each leaves the counter at zero,
/// which spares clearing it. A graph may be replayed on any stream.
Address CudaDevice::prepareCounter(Address spareWord) {
  constexpr size_t maxStreams = 64;
  Address counter = spareWord;
  // This takes a moment, which gives the transfer its lead.
  if (yieldsToTransfer) {
    writeWord(Queue::Compute, counter, 0);
    return counter;
  }
  if (!isCapturing()) {
    unsigned long long id = 0;
    ATTN_CUDA(cuStreamGetId, getComputeStream(), &id);
    if (!counters)
      counters = gpu->allocateShared(maxStreams * sizeof(int32_t));
    size_t slot =
        std::ranges::find(countedStreams, id) - countedStreams.begin();
    Address own = toAddress(counters.get()) + slot * sizeof(int32_t);
    if (slot < countedStreams.size())
      return own;
    if (slot < maxStreams) {
      countedStreams.push_back(id);
      counter = own;
    }
  }
  ATTN_CUDA(cuMemsetD32Async, counter, 0, 1, getComputeStream());
  return counter;
}

void CudaDevice::launchPersistent(const attn_rt_kernel &kernel, int64_t blocks,
                                  std::span<const attn_rt_tensor_map> maps,
                                  std::span<const View> views,
                                  Address spareWord, std::span<int64_t> words) {
  Gpu::Scope scope(*gpu);
  std::vector<TensorMap> encoded;
  encoded.reserve(maps.size());
  std::vector<void *> addresses;
  addresses.reserve(maps.size() + 1 + words.size());
  for (const attn_rt_tensor_map &map : maps)
    addresses.push_back(&encoded.emplace_back(map, views[map.operand]));
  Address counter = prepareCounter(spareWord);
  addresses.push_back(&counter);
  for (int64_t &word : words)
    addresses.push_back(&word);
  launchGrid(kernel, blocks, addresses.data());
}

void CudaDevice::store(Address destination, std::span<const int32_t> words) {
  attn_rt_kernel kernel = getStoreKernel();
  for (size_t first = 0; first < words.size(); first += WordBatch::capacity) {
    WordBatch batch{destination + first * sizeof(int32_t),
                    std::min<size_t>(words.size() - first, WordBatch::capacity),
                    {}};
    std::ranges::copy(words.subspan(first, batch.count), batch.words);
    void *parameters[] = {&batch};
    launchGrid(kernel, ceilDiv(batch.count, kernel.threads), parameters);
  }
}

void CudaDevice::launchCopies(CopyBatch &batch) {
  Address alarm = std::exchange(uncheckedAlarm, 0);
  void *parameters[] = {&batch, &alarm};
  launchGrid(getCopyKernel(), std::max<int64_t>(batch.blockCount, 1),
             parameters);
  batch = {};
}

void CudaDevice::copy(std::span<const StridedCopy> copies) {
  if (copies.empty())
    return;
  if (const StridedCopy &only = copies.front();
      copies.size() == 1 && only.loopCount == 0 && !uncheckedAlarm) {
    Gpu::Scope scope(*gpu);
    ATTN_CUDA(cuMemcpyDtoDAsync, only.start.addresses[StridedCopy::Destination],
              only.start.addresses[StridedCopy::Source], only.runItems,
              getComputeStream());
    return;
  }
  CopyBatch batch{};
  for (const StridedCopy &each : copies)
    while (!batch.add(each))
      launchCopies(batch);
  launchCopies(batch);
}

void CudaDevice::checkArrivals() {
  if (!uncheckedAlarm)
    return;
  CopyBatch none{};
  launchCopies(none);
}

void CudaDevice::writeWord(Queue queue, Address address, uint32_t value) {
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuStreamWriteValue32, getStream(queue), address, value,
            CU_STREAM_WRITE_VALUE_DEFAULT);
}

void CudaDevice::sum(const StridedSum &sum) {
  int64_t widest = sum.destinationType == ATTN_F64 ? 2 : 4;
  int64_t width = sum.isAligned(widest) ? widest : 1;
  int64_t isAligned = sum.isAligned(1), count = sum.getItemCount();
  void *parameters[] = {const_cast<StridedSum *>(&sum), &width, &isAligned,
                        &count};
  attn_rt_kernel kernel = getSumKernel();
  launchGrid(kernel, ceilDiv(count, width * kernel.threads), parameters);
}

void CudaDevice::transfer(const Device &from, Address source, const Device &to,
                          Address destination, int64_t bytes) {
  CUcontext sender = static_cast<const CudaDevice &>(from).gpu->getContext();
  CUcontext receiver = static_cast<const CudaDevice &>(to).gpu->getContext();
  Gpu::Scope scope(*gpu);
  if (sender == receiver)
    ATTN_CUDA(cuMemcpyDtoDAsync, destination, source, bytes,
              communication.get());
  else
    ATTN_CUDA(cuMemcpyPeerAsync, destination, receiver, source, sender, bytes,
              communication.get());
}

Fence CudaDevice::signal(Queue queue) {
  Gpu::Scope scope(*gpu);
  std::shared_ptr<CUevent_st> event = gpu->borrowEvent();
  ATTN_CUDA(cuEventRecord, event.get(), getStream(queue));
  return event;
}

void CudaDevice::await(Queue queue, const Fence &fence) {
  yieldsToTransfer |= queue != Queue::Compute;
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuStreamWaitEvent, getStream(queue),
            static_cast<CUevent>(fence.get()), CU_EVENT_WAIT_DEFAULT);
}

bool CudaDevice::isCapturing() const {
  Gpu::Scope scope(*gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  ATTN_CUDA(cuStreamIsCapturing, getComputeStream(), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool CudaDevice::isIdle() const {
  Gpu::Scope scope(*gpu);
  for (CUstream stream : {getComputeStream(), communication.get()}) {
    CUresult result = CudaDriver::get().cuStreamQuery(stream);
    if (result == CUDA_ERROR_NOT_READY)
      return false;
    CudaDriver::check(result, "cuStreamQuery");
  }
  return true;
}

void CudaDevice::synchronize() {
  Gpu::Scope scope(*gpu);
  for (CUstream stream : {getComputeStream(), communication.get()})
    ATTN_CUDA(cuStreamSynchronize, stream);
}

void CudaDevice::awaitLentStreams() {
  if (!hasBorrowedStream)
    return;
  // Their owner may have destroyed them, so only the whole GPU can be asked.
  Gpu::Scope scope(*gpu);
  ATTN_CUDA(cuCtxSynchronize);
}

} // namespace attn::runtime
