//===- Context.cpp - What a rank keeps between calls ----------------------===//

#include "Execution/Context.h"
#include "Device/Cpu/CpuDevice.h"
#include "Device/Cuda/CudaDevice.h"
#include "Execution/Agreement.h"
#include "Execution/Program.h"
#include "Support/Interruption.h"

#include <algorithm>

namespace attn::runtime {

static constexpr int64_t maxThreads = 4096;

Context::Context(const attn_context_params &params)
    : params(params),
      communicator(static_cast<Communicator *>(params.communicator)) {
  require(!params.allocate == !params.deallocate,
          "an allocator needs both allocate and deallocate");
  if (params.device == ATTN_DEVICE_CUDA) {
    device = std::make_unique<CudaDevice>(params.gpu,
                                          static_cast<CUstream>(params.stream));
    // Only the runtime can wait for a stream of its own.
    device->areResultsConfirmed =
        params.confirms_results ||
        (!params.stream && (!communicator || communicator->rankCount == 1));
  } else {
    require(params.device == ATTN_DEVICE_CPU, "unknown kind of device ",
            params.device);
    require(params.threads >= 0 && params.threads <= maxThreads, "threads is ",
            params.threads, ", outside the limits of 0 and ", maxThreads);
    int64_t share = ceilDiv(getCoreCount(),
                            communicator ? communicator->getCoreSharers() : 1);
    device = createCpuDevice(
        params.threads ? params.threads : share,
        [this] {
          interruptCheck.throwIfInterrupted();
          if (communicator)
            communicator->checkHealth();
        },
        params.parallel_for);
  }
  if (communicator)
    communicator->attach(*device);
}

void Context::checkAlarm() {
  if (alarm)
    alarm->throwIfRaised();
}

template <typename Action>
void Context::preferAlarm(Action action) {
  try {
    action();
  } catch (const Error &) {
    checkAlarm();
    throw;
  }
}

Context::~Context() {
  deferErrors([&] {
    preferAlarm([&] {
      drain();
      device->awaitLentStreams();
      checkAlarm();
    });
  });
  deferErrors([&] { release(workspace); });
  for (void *old : outgrownWorkspaces)
    deferErrors([&] { release(old); });
  for (auto [id, copy] : constants)
    deferErrors([&] { release(copy); });
}

void Context::complete(Call &call) const {
  int64_t needed = getRankCount(*call.function.program);
  if (communicator)
    require(communicator->rankCount == needed, "the communicator has ",
            communicator->rankCount, " ranks, but the mesh has ", needed);
  else
    require(needed == 1, "the mesh has ", needed,
            " ranks, but the context has no communicator");
  call.rank = communicator ? communicator->rank : 0;
  call.concurrency = device->getConcurrency();
  call.body = selectBuild(call.function, *device).body;
}

Needs Context::makeDryRun(const Call &call) const {
  Needs needs = Execution::measure(call);
  if (needs.hasProducts)
    needs.productBytes = device->getProductScratchBytes();
  if (!needs.peers.empty())
    needs.comparisonBytes =
        communicator->getComparisonBytes(std::ssize(needs.peers));
  if (needs.productBytes || needs.comparisonBytes)
    needs.temporaryBytes = roundUp(needs.temporaryBytes, allocationAlignment);
  return needs;
}

Needs &Context::findNeeds(const Call &call) {
  return preparedCalls.get(call, [&] { return makeDryRun(call); });
}

int64_t Context::measure(Call call) {
  complete(call);
  return findNeeds(call).getWorkspaceBytes();
}

static Address borrowWorkspace(const attn_call_options &options,
                               int64_t bytes) {
  Address data = toAddress(options.workspace);
  int64_t given = data ? options.workspace_bytes : 0;
  require(given >= bytes, "the workspace has ", given,
          " bytes, but the call needs ", bytes);
  require(data % allocationAlignment == 0,
          "the workspace's address is not a multiple of ", allocationAlignment);
  return data;
}

Address Context::reserveWorkspace(int64_t bytes) {
  if (bytes > workspaceBytes) {
    if (isWorkspaceCaptured) {
      outgrownWorkspaces.push_back(workspace);
      workspace = nullptr;
      isWorkspaceCaptured = false;
    }
    workspaceBytes = 0;
    deallocate(std::exchange(workspace, nullptr));
    workspace = allocate(bytes);
    workspaceBytes = bytes;
  }
  return toAddress(workspace);
}

int64_t Context::prepare(Needs &needs) {
  int64_t modulesLoaded = device->prepare(needs.kernels);
  if (needs.hasProducts)
    device->prepareProducts();
  hasPreparedProducts |= needs.hasProducts;
  if (needs.hasAlarms && !alarm)
    alarm = std::make_unique<Alarm>(*device);
  if (device->getKind() != ATTN_DEVICE_CPU)
    for (const Constant &constant : needs.constants)
      keepCopy(constant);
  std::vector<attn_rt_kernel>().swap(needs.kernels);
  std::vector<Constant>().swap(needs.constants);
  return modulesLoaded;
}

static bool isCapturing(Device &device, void *lentStream) {
  Device::StreamLoan loan(device, lentStream);
  return device.isCapturing();
}

void Context::checkCapturable(const Needs &needs, bool hasLentWorkspace) const {
  require(needs.peers.empty() || communicator->isCapturable(), needs.firstSite,
          ": only NCCL's transfers can be captured in a CUDA graph");
  bool isWarm =
      (hasLentWorkspace || needs.getWorkspaceBytes() <= workspaceBytes) &&
      (hasPreparedProducts || !needs.hasProducts) &&
      (alarm || !needs.hasAlarms) &&
      std::ranges::all_of(needs.constants, [&](const Constant &constant) {
        return constants.contains(constant.id);
      });
  require(isWarm, "the call has to allocate memory; make it once before "
                  "capturing it in a CUDA graph");
}

void Context::run(Call call, const std::optional<attn_call_options> &options) {
  blame("an earlier call failed", [&] { checkAlarm(); });
  preferAlarm([&] { submit(call, options); });
}

void Context::submit(Call &call,
                     const std::optional<attn_call_options> &options) {
  if (communicator)
    communicator->checkHealth();
  void *stream = options ? options->stream : nullptr;
  bool isCaptured = isCapturing(*device, stream);
  std::optional<Agreement> agreement;
  if (communicator && communicator->rankCount > 1) {
    require(!isCaptured || communicator->haveRanksMet,
            "the ranks meet in their first call; make it once before "
            "capturing it in a CUDA graph");
    agreement.emplace(*communicator, *device, call);
  }

  int64_t earlierAllocations = allocations, modulesLoaded = 0;
  Needs *needs = nullptr;
  Address memory = 0;
  try {
    complete(call);
    needs = &findNeeds(call);
    if (isCaptured)
      checkCapturable(*needs, options.has_value());
    modulesLoaded = prepare(*needs);
    memory = options ? borrowWorkspace(*options, needs->getWorkspaceBytes())
                     : reserveWorkspace(needs->getWorkspaceBytes());
  } catch (...) {
    if (agreement)
      agreement->decline(Error::current().what());
    throw;
  }

  isWorkspaceCaptured |= isCaptured && !options;
  Device::StreamLoan loan(*device, stream);
  Address productScratch = memory + needs->temporaryBytes;
  if (agreement)
    agreement->reach(*needs, productScratch + needs->productBytes);
  statistics = Execution::run(call, {*device, communicator,
                                     Workspace(memory, needs->temporaryBytes),
                                     productScratch, constants, alarm.get()});
  statistics.allocations = allocations - earlierAllocations;
  statistics.modules_loaded = modulesLoaded;
}

void Context::keepCopy(const Constant &constant) {
  if (constants.contains(constant.id))
    return;
  void *copy = allocate(constant.bytes);
  try {
    upload(copy, constant.data, constant.bytes);
  } catch (...) {
    deferErrors([&] { release(copy); });
    throw;
  }
  constants[constant.id] = copy;
}

void Context::awaitWork() {
  if (communicator)
    communicator->awaitPeers(*device);
  device->synchronize();
}

void Context::synchronize() {
  abortOnFailure(communicator, [&] {
    preferAlarm([&] { awaitWork(); });
    checkAlarm();
  });
}

void Context::drain() {
  try {
    abortOnFailure(communicator, [&] { awaitWork(); });
  } catch (const Error &) {
    // A lost peer is no obstacle here, and the device repeats its own errors.
    device->synchronize();
  }
}

void *Context::allocate(size_t bytes) {
  if (bytes == 0)
    return nullptr;
  void *data = nullptr;
  if (bytes <= maxBytes)
    data = params.allocate ? params.allocate(params.allocator_state, bytes)
                           : device->allocate(bytes);
  if (!data)
    throw Error(ATTN_OUT_OF_MEMORY, "out of memory: cannot allocate ", bytes,
                " bytes on ", device->describe());
  if (toAddress(data) % allocationAlignment) {
    release(data);
    throw Error(ATTN_INVALID_ARGUMENT,
                "the allocator returned an address that "
                "is not a multiple of ",
                allocationAlignment);
  }
  ++allocations;
  return data;
}

void Context::deallocate(void *data) {
  if (data)
    drain();
  release(data);
}

void Context::release(void *data) {
  if (data && params.deallocate)
    params.deallocate(params.allocator_state, data);
  else if (data)
    device->deallocate(data);
}

// A copy from or to pageable memory blocks inside the driver, where an abort
// goes unnoticed, so earlier work is waited for first.

void Context::upload(void *destination, const void *host, size_t bytes) {
  synchronize();
  if (bytes)
    device->upload(destination, host, bytes);
  device->synchronize();
}

void Context::download(void *host, const void *source, size_t bytes) {
  synchronize();
  if (bytes)
    device->download(host, source, bytes);
  device->synchronize();
}

} // namespace attn::runtime
