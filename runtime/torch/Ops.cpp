//===- Ops.cpp - Compiled programs as ops of PyTorch ----------------------===//
//
// `attnc::launch` runs a function on tensors that Python has checked. Those
// checks outlast a small call, so `attnc::remember` keeps their outcome for a
// *kind*, which stands for the keywords, and for the types, shapes and strides
// of the user's tensors.
//
// `attnc::attention.prepared` repeats such a call, and gives the new tensors.
// It gives the first one back if it does not know the call, and none if the
// call has to take the long way. python/attnc/torch/_native.py has the schemas.
//
//===----------------------------------------------------------------------===//

#include "StableAbi.h"

#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <span>
#include <vector>

using namespace attn::torch;

namespace {

using Numbers = std::vector<int64_t>;

const StableAbi &torch() {
  static const StableAbi abi;
  return abi;
}

/// PyTorch has logged the cause.
void checkTorch(int32_t error) {
  if (error != 0)
    throw std::runtime_error("attnc: a function of PyTorch has failed");
}

/// Calls a function whose last parameter is its output.
template <typename Answer>
Answer ask(auto function, auto... arguments) {
  Answer answer{};
  checkTorch(function(arguments..., &answer));
  return answer;
}

/// An exception reaches Python as a RuntimeError, which then asks for this.
thread_local attn_status unreported = ATTN_OK;

void check(attn_status status) {
  if (status == ATTN_OK)
    return;
  unreported = status;
  throw std::runtime_error(attn_last_error());
}

struct Release {
  void operator()(TorchTensor *tensor) const {
    torch().aoti_torch_delete_tensor_object(tensor);
  }
};
using Tensor = std::unique_ptr<TorchTensor, Release>;

/// Takes over an argument.
Numbers takeNumbers(TorchValue value) {
  auto *list = std::bit_cast<TorchList *>(value);
  Numbers numbers(ask<size_t>(torch().torch_list_size, list));
  for (size_t index = 0; index < numbers.size(); ++index)
    numbers[index] = ask<TorchValue>(torch().torch_list_get_item, list, index);
  checkTorch(torch().torch_delete_list(list));
  return numbers;
}

std::vector<Tensor> takeTensors(TorchValue value) {
  std::vector<Tensor> tensors;
  for (int64_t address : takeNumbers(value))
    tensors.emplace_back(std::bit_cast<TorchTensor *>(address));
  return tensors;
}

TorchValue giveTensors(std::span<Tensor> tensors) {
  auto *list =
      ask<TorchList *>(torch().torch_new_list_reserve_size, tensors.size());
  for (Tensor &tensor : tensors)
    checkTorch(torch().torch_list_push_back(
        list, std::bit_cast<TorchValue>(tensor.release())));
  return std::bit_cast<TorchValue>(list);
}

void *getData(const Tensor &tensor) {
  return ask<void *>(torch().aoti_torch_get_data_ptr, tensor.get());
}

std::span<const int64_t> getNumbers(decltype(&aoti_torch_get_sizes) which,
                                    const Tensor &tensor) {
  return {ask<int64_t *>(which, tensor.get()),
          static_cast<size_t>(
              ask<int64_t>(torch().aoti_torch_get_dim, tensor.get()))};
}

struct Device {
  explicit Device(const Tensor &tensor)
      : type(ask<int32_t>(torch().aoti_torch_get_device_type, tensor.get())),
        index(ask<int32_t>(torch().aoti_torch_get_device_index, tensor.get())) {
  }

  bool isGpu() const { return type == torch().aoti_torch_device_type_cuda(); }

  Tensor allocate(std::span<const int64_t> sizes, const int64_t *strides,
                  int32_t dtype) const {
    TorchTensor *made = nullptr;
    if (torch().aoti_torch_empty_strided(std::ssize(sizes), sizes.data(),
                                         strides, dtype, type, index,
                                         &made) != 0)
      throw std::bad_alloc();
    return Tensor(made);
  }

  int32_t type, index;
};

/// CUDA's handle for the default stream. Null would ask the runtime for a
/// stream of its own.
void *getLegacyStream() { return std::bit_cast<void *>(uintptr_t{1}); }

/// How one tensor of a remembered call is found.
struct Operand {
  /// Other sources are places among the given tensors.
  enum Source : int64_t { kConstant = -1, kResult = -2, kSeed = -3 };

  int64_t source;
  Numbers sizes, strides;
  int32_t dtype;
  void *constant;
};

/// Without a function, it says that the call cannot be repeated.
struct Call {
  const attn_function *function;
  Numbers extents;
  std::vector<Operand> operands;
};

struct Registry {
  /// It is never destroyed, since a GPU's kernels are unloaded with its last
  /// context, and a CUDA graph may be replayed at any time.
  static Registry *&get() {
    static auto *registry = new Registry;
    return registry;
  }

  std::mutex mutex;
  /// By GPU and number of threads.
  std::multimap<std::pair<int, int64_t>, attn_context *> idleContexts;
  /// By what `describe` gives.
  std::map<Numbers, std::shared_ptr<const Call>> calls;
};

/// A context for one rank, which no other thread has meanwhile.
class BorrowedContext {
public:
  explicit BorrowedContext(Device device)
      : registry(*Registry::get()), key(device.index, 0) {
    if (!device.isGpu())
      key = {0, ask<uint32_t>(torch().torch_get_num_threads)};
    if (std::lock_guard lock(registry.mutex);
        auto idle = registry.idleContexts.extract(key)) {
      context = idle.mapped();
      return;
    }
    attn_context_params params{};
    params.struct_size = sizeof(params);
    params.device = device.isGpu() ? ATTN_DEVICE_CUDA : ATTN_DEVICE_CPU;
    std::tie(params.gpu, params.threads) = key;
    params.stream = getLegacyStream();
    params.parallel_for =
        [](int64_t count, void (*task)(int64_t, int64_t, void *), void *state) {
          checkTorch(
              torch().torch_parallel_for(0, count, /*grain=*/1, task, state));
        };
    check(attn_context_create(&params, &context));
  }
  BorrowedContext(const BorrowedContext &) = delete;
  BorrowedContext &operator=(const BorrowedContext &) = delete;
  ~BorrowedContext() {
    std::lock_guard lock(registry.mutex);
    registry.idleContexts.emplace(key, context);
  }

  attn_context *context = nullptr;

private:
  Registry &registry;
  std::pair<int, int64_t> key;
};

} // namespace

/// Runs on PyTorch's current stream, with a workspace from its allocator.
static void run(const attn_function *function, attn_context *context,
                Device device, const Numbers &extents,
                const std::vector<attn_buffer> &buffers) {
  if (!context)
    return run(function, BorrowedContext(device).context, device, extents,
               buffers);
  attn_function_info info{};
  info.struct_size = sizeof(info);
  check(attn_function_describe(function, &info));
  const attn_buffer *arguments = buffers.data(),
                    *results = arguments + info.argument_count;
  attn_call_options options{};
  options.struct_size = sizeof(options);
  check(attn_call_workspace(function, context, extents.data(), arguments,
                            results, &options.workspace_bytes));
  Tensor workspace;
  if (options.workspace_bytes != 0) {
    constexpr int64_t kAlignment = 256, kStride = 1;
    int64_t size = options.workspace_bytes + kAlignment;
    workspace =
        device.allocate({&size, 1}, &kStride, torch().aoti_torch_dtype_uint8());
    auto *start = static_cast<char *>(getData(workspace));
    options.workspace =
        start + (-std::bit_cast<int64_t>(start) & (kAlignment - 1));
  }
  if (device.isGpu()) {
    static const StableCudaAbi cuda;
    void *stream =
        ask<void *>(cuda.aoti_torch_get_current_cuda_stream, device.index);
    options.stream = stream ? stream : getLegacyStream();
  }
  check(attn_call_with(function, context, extents.data(), arguments, results,
                       &options));
}

/// All that tells two calls apart, but for their data.
static Numbers describe(TorchValue kind, const std::vector<Tensor> &tensors) {
  constexpr size_t kUsualNumbers = 12;
  Numbers all{static_cast<int64_t>(kind)};
  all.reserve(1 + kUsualNumbers * tensors.size());
  for (const Tensor &tensor : tensors) {
    Device device(tensor);
    std::span sizes = getNumbers(torch().aoti_torch_get_sizes, tensor),
              strides = getNumbers(torch().aoti_torch_get_strides, tensor);
    all.insert(all.end(),
               {ask<int32_t>(torch().aoti_torch_get_dtype, tensor.get()),
                device.type, device.index, std::ssize(sizes)});
    all.insert(all.end(), sizes.begin(), sizes.end());
    all.insert(all.end(), strides.begin(), strides.end());
  }
  return all;
}

/// The same number as `_draw_seed` would give.
static Tensor drawSeed(Tensor seed) {
  TorchValue stack[] = {std::bit_cast<TorchValue>(seed.release()),
                        uint64_t{1} << 62, /*generator=*/0};
  checkTorch(torch().torch_call_dispatcher("aten::random_", "to", stack,
                                           kTorchVersion));
  return Tensor(std::bit_cast<TorchTensor *>(stack[0]));
}

/// (int function, int context, int[] extents, Tensor[] tensors) -> ()
static void launch(TorchValue *stack, uint64_t, uint64_t) {
  std::vector<Tensor> tensors = takeTensors(stack[3]);
  Numbers extents = takeNumbers(stack[2]);
  std::vector<attn_buffer> buffers;
  buffers.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    buffers.push_back(
        {getData(tensor),
         getNumbers(torch().aoti_torch_get_strides, tensor).data()});
  run(std::bit_cast<const attn_function *>(stack[0]),
      std::bit_cast<attn_context *>(stack[1]), Device(tensors.front()), extents,
      buffers);
}

/// (int kind, Tensor[] given, int function, int[] extents, Tensor[] models,
/// int[] sources) -> ()
static void remember(TorchValue *stack, uint64_t, uint64_t) {
  constexpr size_t kMostCalls = 4096;
  std::vector<Tensor> given = takeTensors(stack[1]),
                      models = takeTensors(stack[4]);
  Call call{std::bit_cast<const attn_function *>(stack[2]),
            takeNumbers(stack[3]),
            {}};
  for (int64_t source : takeNumbers(stack[5])) {
    const Tensor &model = models.at(call.operands.size());
    std::span sizes = getNumbers(torch().aoti_torch_get_sizes, model),
              strides = getNumbers(torch().aoti_torch_get_strides, model);
    call.operands.push_back(
        {source,
         {sizes.begin(), sizes.end()},
         {strides.begin(), strides.end()},
         ask<int32_t>(torch().aoti_torch_get_dtype, model.get()),
         getData(model)});
  }
  Registry &registry = *Registry::get();
  std::lock_guard lock(registry.mutex);
  if (registry.calls.size() >= kMostCalls)
    registry.calls.clear();
  registry.calls[describe(stack[0], given)] =
      std::make_shared<Call>(std::move(call));
}

/// (int kind, Tensor[] given) -> Tensor[]
static void repeat(TorchValue *stack, uint64_t, uint64_t) {
  std::vector<Tensor> given = takeTensors(stack[1]), made;
  Numbers key = describe(stack[0], given);
  std::shared_ptr<const Call> call;
  Registry &registry = *Registry::get();
  if (std::lock_guard lock(registry.mutex); true)
    if (auto found = registry.calls.find(key); found != registry.calls.end())
      call = found->second;
  if (!call || !call->function) {
    stack[0] = giveTensors(std::span(given).first(call ? 0 : 1));
    return;
  }

  Device device(given.front());
  std::vector<attn_buffer> buffers;
  buffers.reserve(call->operands.size());
  for (const Operand &operand : call->operands) {
    void *data = operand.constant;
    if (operand.source >= 0) {
      data = getData(given[operand.source]);
    } else if (operand.source != Operand::kConstant) {
      Tensor tensor =
          device.allocate(operand.sizes, operand.strides.data(), operand.dtype);
      data = getData(made.emplace_back(operand.source == Operand::kSeed
                                           ? drawSeed(std::move(tensor))
                                           : std::move(tensor)));
    }
    buffers.push_back({data, operand.strides.data()});
  }
  run(call->function, /*context=*/nullptr, device, call->extents, buffers);
  stack[0] = giveTensors(made);
}

/// The same where something other than a kernel must see the call.
static void decline(TorchValue *stack, uint64_t, uint64_t) {
  takeTensors(stack[1]);
  stack[0] = giveTensors({});
}

static void implement(const char *op, TorchKernel kernel,
                      std::initializer_list<const char *> keys) {
  for (const char *key : keys)
    checkTorch(torch().torch_library_impl(
        ask<TorchLibrary *>(torch().aoti_torch_library_init_impl, "attnc", key,
                            __FILE_NAME__, __LINE__),
        op, kernel, kTorchVersion));
}

// NOLINTBEGIN(readability-identifier-naming)

/// Returns null, or what went wrong. The ops must be defined already.
extern "C" ATTN_EXPORT const char *attn_torch_register() try {
  implement("launch", launch, {"CompositeExplicitAutograd"});
  implement("remember", remember, {"CompositeExplicitAutograd"});
  implement("attention.prepared", repeat, {"CPU", "CUDA"});
  implement("attention.prepared", decline,
            {"CompositeExplicitAutograd", "NestedTensor", "Python",
             "PreDispatch", "Tracer", "Functionalize",
             "FuncTorchDynamicLayerFrontMode", "FuncTorchBatched",
             "FuncTorchGradWrapper", "Batched", "Negative", "ZeroTensor"});
  // In a forked child, a thread that no longer exists may hold the mutex.
  pthread_atfork(nullptr, nullptr, [] { Registry::get() = new Registry; });
  return nullptr;
} catch (const std::exception &error) {
  static const std::string message = error.what();
  return message.c_str();
}

/// The status of this thread's last op, if the runtime has failed it.
extern "C" ATTN_EXPORT attn_status attn_torch_take_status() {
  return std::exchange(unreported, ATTN_OK);
}

// NOLINTEND(readability-identifier-naming)
