//===- Device.h - What the runtime needs of a device ------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_DEVICE_H
#define ATTN_RUNTIME_DEVICE_DEVICE_H

#include "Device/Gemm.h"
#include "Layout/StridedCopy.h"
#include "Layout/StridedSum.h"
#include "Layout/View.h"
#include "attn/runtime.h"

#include <memory>
#include <span>
#include <string>

namespace attn::runtime {

/// The alignment of device allocations and of the pieces of a workspace.
inline constexpr int64_t allocationAlignment = 256;

/// Work on one queue runs in order, and overlaps with that on the other.
enum class Queue { Compute, Communication };

/// A point in a queue, which any device of the same kind can wait for.
using Fence = std::shared_ptr<void>;

/// Zeroed host memory that kernels can reach, even from a CUDA graph. The host
/// reads it without waiting for the device, and without disturbing a capture.
struct MappedMemory {
  std::shared_ptr<void> onHost;
  Address onDevice = 0;
};

/// One rank's use of a CPU or a GPU. Work goes to the compute queue unless
/// stated otherwise. The CPU finishes all work at once, so it has no fences.
class Device {
public:
  virtual ~Device() = default;

  virtual attn_device_kind getKind() const = 0;

  /// Names the device and what decides `canRun`, for messages.
  virtual std::string describe() const = 0;
  virtual bool canRun(const attn_rt_target_build &build) const = 0;
  /// See `attn_rt_get_concurrency`.
  virtual int64_t getConcurrency() const = 0;

  /// Returns null if memory has run out.
  virtual void *allocate(size_t bytes) = 0;
  virtual void deallocate(void *data) = 0;
  virtual MappedMemory allocateMapped(size_t bytes) = 0;
  virtual void upload(void *device, const void *host, size_t bytes) = 0;
  virtual void download(void *host, const void *device, size_t bytes) = 0;

  /// Does everything for these kernels, copies and sums that may allocate or
  /// wait for the device, which must not happen while peers wait for this rank.
  /// Returns the number of modules that it loaded.
  virtual int64_t prepare(std::span<const attn_rt_kernel> kernels) = 0;
  /// The same for `multiply`.
  virtual void prepareProducts() = 0;
  /// The scratch memory that `multiply` takes.
  virtual int64_t getProductScratchBytes() const { return 0; }

  /// Returns the scores computed, if the device counts them.
  virtual int64_t launch(const attn_rt_kernel &kernel, int64_t blocks,
                         std::span<int64_t> parameters) = 0;
  /// Unlike `upload`, it never waits for the device, and a graph keeps the
  /// words.
  virtual void store(Address destination, std::span<const int32_t> words) = 0;
  /// The copies may run in any order.
  virtual void copy(std::span<const StridedCopy> copies) = 0;
  virtual void sum(const StridedSum &sum) = 0;
  virtual void multiply(const Gemm &gemm, Address scratch) = 0;

  /// Copies between devices of this kind, on the communication queue.
  virtual void transfer(const Device &from, Address source, const Device &to,
                        Address destination, int64_t bytes) = 0;

  /// Stops the device if a transfer that it has waited for was aborted. A copy
  /// does that too, at no cost, so this comes as late as it safely can.
  virtual void checkArrivals() {}

  virtual Fence signal(Queue queue) { return nullptr; }
  virtual void await(Queue queue, const Fence &fence) {}

  /// Blocks until both queues are empty.
  virtual void synchronize() {}
  /// Blocks until the streams that were lent are empty, if they still exist.
  virtual void awaitLentStreams() {}

  /// Whether a failure of the work that is queued now has to stop the device.
  /// See `attn_context_params::confirms_results`.
  bool stopsOnFailure() const { return lentStream || !areResultsConfirmed; }
  bool areResultsConfirmed = true;

  /// Whether the compute queue records its work in a graph instead of running
  /// it.
  virtual bool isCapturing() const { return false; }

  /// While it lives, a caller's stream is the compute queue, unless it is null.
  class StreamLoan {
  public:
    StreamLoan(Device &device, void *stream) : device(device) {
      device.lentStream = stream;
      device.hasBorrowedStream |= stream != nullptr;
    }
    StreamLoan(const StreamLoan &) = delete;
    ~StreamLoan() { device.lentStream = nullptr; }

  private:
    Device &device;
  };

protected:
  void *lentStream = nullptr;
  bool hasBorrowedStream = false;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_DEVICE_H
