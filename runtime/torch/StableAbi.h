//===- StableAbi.h - What we use of PyTorch's stable C interface ----------===//
//
// They are found in the PyTorch that the process has loaded. So one build
// serves all its releases, and needs none of them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_TORCH_STABLEABI_H
#define ATTN_RUNTIME_TORCH_STABLEABI_H

#include "Support/SharedLibrary.h"

#include <cstdint>

struct TorchTensor;
struct TorchList;
struct TorchLibrary;

/// An argument or a result of an op: a number, or the address of a tensor or a
/// list.
using TorchValue = uint64_t;
using TorchKernel = void (*)(TorchValue *stack, uint64_t arguments,
                             uint64_t results);

// Those that have a result give 0 on success.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int32_t aoti_torch_device_type_cuda();
int32_t aoti_torch_dtype_uint8();
int32_t aoti_torch_get_data_ptr(TorchTensor *, void **data);
int32_t aoti_torch_get_dim(TorchTensor *, int64_t *dims);
int32_t aoti_torch_get_sizes(TorchTensor *, int64_t **sizes);
int32_t aoti_torch_get_strides(TorchTensor *, int64_t **strides);
int32_t aoti_torch_get_dtype(TorchTensor *, int32_t *dtype);
int32_t aoti_torch_get_device_type(TorchTensor *, int32_t *type);
int32_t aoti_torch_get_device_index(TorchTensor *, int32_t *index);
int32_t aoti_torch_empty_strided(int64_t dims, const int64_t *sizes,
                                 const int64_t *strides, int32_t dtype,
                                 int32_t deviceType, int32_t deviceIndex,
                                 TorchTensor **made);
int32_t aoti_torch_delete_tensor_object(TorchTensor *);
int32_t aoti_torch_get_current_cuda_stream(int32_t deviceIndex, void **stream);
int32_t aoti_torch_library_init_impl(const char *space, const char *dispatchKey,
                                     const char *file, uint32_t line,
                                     TorchLibrary **made);
int32_t torch_library_impl(TorchLibrary *, const char *op, TorchKernel,
                           uint64_t version);
int32_t torch_call_dispatcher(const char *op, const char *overload,
                              TorchValue *stack, uint64_t version);
int32_t torch_parallel_for(int64_t begin, int64_t end, int64_t grain,
                           void (*task)(int64_t begin, int64_t end,
                                        void *state),
                           void *state);
int32_t torch_get_num_threads(uint32_t *threads);
int32_t torch_new_list_reserve_size(size_t capacity, TorchList **made);
int32_t torch_list_size(TorchList *, size_t *size);
int32_t torch_list_get_item(TorchList *, size_t index, TorchValue *item);
int32_t torch_list_push_back(TorchList *, TorchValue item);
int32_t torch_delete_list(TorchList *);
}
// NOLINTEND(readability-identifier-naming)

namespace attn::torch {

/// The release whose conventions we follow, which later ones keep for us: 2.11.
constexpr uint64_t kTorchVersion = uint64_t{2} << 56 | uint64_t{11} << 48;

struct StableAbi {
  runtime::SharedLibrary library{"libtorch_cpu.so"};
  // NOLINTBEGIN(readability-identifier-naming)
  ATTN_IMPORT(aoti_torch_device_type_cuda);
  ATTN_IMPORT(aoti_torch_dtype_uint8);
  ATTN_IMPORT(aoti_torch_get_data_ptr);
  ATTN_IMPORT(aoti_torch_get_dim);
  ATTN_IMPORT(aoti_torch_get_sizes);
  ATTN_IMPORT(aoti_torch_get_strides);
  ATTN_IMPORT(aoti_torch_get_dtype);
  ATTN_IMPORT(aoti_torch_get_device_type);
  ATTN_IMPORT(aoti_torch_get_device_index);
  ATTN_IMPORT(aoti_torch_empty_strided);
  ATTN_IMPORT(aoti_torch_delete_tensor_object);
  ATTN_IMPORT(aoti_torch_library_init_impl);
  ATTN_IMPORT(torch_library_impl);
  ATTN_IMPORT(torch_call_dispatcher);
  ATTN_IMPORT(torch_parallel_for);
  ATTN_IMPORT(torch_get_num_threads);
  ATTN_IMPORT(torch_new_list_reserve_size);
  ATTN_IMPORT(torch_list_size);
  ATTN_IMPORT(torch_list_get_item);
  ATTN_IMPORT(torch_list_push_back);
  ATTN_IMPORT(torch_delete_list);
  // NOLINTEND(readability-identifier-naming)
};

struct StableCudaAbi {
  runtime::SharedLibrary library{"libtorch_cuda.so"};
  // NOLINTNEXTLINE(readability-identifier-naming)
  ATTN_IMPORT(aoti_torch_get_current_cuda_stream);
};

} // namespace attn::torch

#endif // ATTN_RUNTIME_TORCH_STABLEABI_H
