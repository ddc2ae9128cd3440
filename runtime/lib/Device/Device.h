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

/// One rank's use of a CPU or a GPU. Work goes to the compute queue unless
/// stated otherwise. The CPU finishes all work at once, so it has no fences.
class Device {
public:
  virtual ~Device() = default;

  virtual attn_device_kind getKind() const = 0;

  /// Names the device and what decides `canRun`, for messages.
  virtual std::string describe() const = 0;
  virtual bool canRun(const attn_rt_variant &variant) const = 0;
  /// See `attn_rt_get_concurrency`.
  virtual int64_t getConcurrency() const = 0;

  /// Returns null if memory has run out.
  virtual void *allocate(size_t bytes) = 0;
  virtual void deallocate(void *data) = 0;
  virtual void upload(void *device, const void *host, size_t bytes) = 0;
  virtual void download(void *host, const void *device, size_t bytes) = 0;

  /// Does everything for these kernels, copies and sums that may allocate or
  /// wait for the device, which must not happen while peers wait for this rank.
  /// Returns the number of modules that it loaded.
  virtual int64_t prepare(std::span<const attn_rt_kernel> kernels) = 0;
  /// The same for `multiply`.
  virtual void prepareProducts() = 0;

  /// Returns the scores computed, if the device counts them.
  virtual int64_t launch(const attn_rt_kernel &kernel, int64_t blocks,
                         std::span<int64_t> parameters) = 0;
  virtual void copy(const StridedCopy &copy) = 0;
  virtual void sum(const StridedSum &sum) = 0;
  virtual void multiply(const Gemm &gemm) = 0;

  /// Copies between devices of this kind, on the communication queue.
  virtual void transfer(const Device &from, Address source, const Device &to,
                        Address destination, int64_t bytes) = 0;

  virtual Fence signal(Queue queue) { return nullptr; }
  virtual void await(Queue queue, const Fence &fence) {}

  /// Blocks until both queues are empty.
  virtual void synchronize() {}

  /// Whether the compute queue records its work in a graph instead of running
  /// it.
  virtual bool isCapturing() const { return false; }

  /// While it lives, a caller's stream is the compute queue, unless it is null.
  class StreamLoan {
  public:
    StreamLoan(Device &device, void *stream) : device(device) {
      device.lentStream = stream;
    }
    StreamLoan(const StreamLoan &) = delete;
    ~StreamLoan() { device.lentStream = nullptr; }

  private:
    Device &device;
  };

protected:
  void *lentStream = nullptr;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_DEVICE_H
