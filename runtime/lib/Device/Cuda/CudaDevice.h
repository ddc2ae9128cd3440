//===- CudaDevice.h - A GPU as a device -------------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_CUDADEVICE_H
#define ATTN_RUNTIME_DEVICE_CUDA_CUDADEVICE_H

#include "Device/Cuda/Cublas.h"
#include "Device/Cuda/Gpu.h"
#include "Device/Device.h"
#include "Layout/CopyBatch.h"

#include <optional>

namespace attn::runtime {

/// Returns a kernel of the runtime's own.
template <const char *Ptx>
attn_rt_kernel getEmbeddedKernel(const char *name, int64_t threads = 256) {
  static const attn_rt_image image{int64_t(std::hash<std::string_view>()(Ptx)),
                                   Ptx, nullptr, /*overlaps_launches=*/false};
  return {name,
          nullptr,
          &image,
          threads,
          /*scratch_bytes=*/0,
          /*is_persistent=*/false,
          /*map_count=*/0,
          /*maps=*/nullptr};
}

/// Each queue is a stream, and a fence is an event.
class CudaDevice final : public Device {
public:
  /// Computes on `stream`, or on a stream of its own if that is null.
  CudaDevice(int ordinal, CUstream stream);

  const Gpu &getGpu() const { return *gpu; }
  CUstream getStream(Queue queue) const;

  /// Whether `synchronize` would return at once.
  bool isIdle() const;

  /// See `attn_rt_kernel::is_persistent`. All `blocks` fit the device at once.
  /// The maps refer to `views`, and `spareWord` is the counter if the stream
  /// has none of its own.
  void launchPersistent(const attn_rt_kernel &kernel, int64_t blocks,
                        std::span<const attn_rt_tensor_map> maps,
                        std::span<const View> views, Address spareWord,
                        std::span<int64_t> words);

  void launchGrid(const attn_rt_kernel &kernel, int64_t blocks,
                  void **parameters, Queue queue = Queue::Compute);
  /// The stream itself does this, so it needs no multiprocessor.
  void writeWord(Queue queue, Address address, uint32_t value);
  /// The next `checkArrivals` or `copy` traps if the 64 bits at `alarm` are
  /// set.
  void distrustArrivals(Address alarm) { uncheckedAlarm = alarm; }

  attn_device_kind getKind() const override { return ATTN_DEVICE_CUDA; }
  std::string describe() const override;
  bool canRun(const attn_rt_target_build &build) const override;
  int64_t getConcurrency() const override;
  void *allocate(size_t bytes) override;
  void deallocate(void *data) override;
  MappedMemory allocateMapped(size_t bytes) override {
    return gpu->allocateMapped(bytes);
  }
  void upload(void *device, const void *host, size_t bytes) override;
  void download(void *host, const void *device, size_t bytes) override;
  int64_t prepare(std::span<const attn_rt_kernel> kernels) override;
  int64_t launch(const attn_rt_kernel &kernel, int64_t blocks,
                 std::span<int64_t> parameters) override;
  void store(Address destination, std::span<const int32_t> words) override;
  void copy(std::span<const StridedCopy> copies) override;
  void checkArrivals() override;
  void sum(const StridedSum &sum) override;
  void prepareProducts() override;
  int64_t getProductScratchBytes() const override {
    return Cublas::getScratchBytes(*gpu);
  }
  void multiply(const Gemm &gemm, Address scratch) override;
  void transfer(const Device &from, Address source, const Device &to,
                Address destination, int64_t bytes) override;
  Fence signal(Queue queue) override;
  void await(Queue queue, const Fence &fence) override;
  void synchronize() override;
  void awaitLentStreams() override;
  bool isCapturing() const override;

private:
  using Stream = std::shared_ptr<CUstream_st>;

  Stream createStream(int priority) const;
  CUstream getComputeStream() const;
  Address prepareCounter(Address spareWord);
  void launchCopies(CopyBatch &batch);

  std::shared_ptr<Gpu> gpu;
  Stream compute, communication;
  std::optional<Cublas> cublas;
  /// Whether a transfer becomes ready together with the next kernel. That one
  /// then takes no shortcut, or it would leave the transfer no multiprocessor.
  bool yieldsToTransfer = false;
  Address uncheckedAlarm = 0;
  /// A counter for each of the first few streams, by their ids.
  std::shared_ptr<void> counters;
  std::vector<unsigned long long> countedStreams;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_CUDADEVICE_H
