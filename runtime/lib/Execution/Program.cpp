//===- Program.cpp - Reading what a library describes ---------------------===//

#include "Execution/Program.h"
#include "Support/Error.h"

#include <algorithm>

namespace attn::runtime {

static constexpr int64_t maxExtent = int64_t(1) << 40;

void checkAbiVersion(const attn_program &program) {
  if (program.abi_version < 1 || program.abi_version > ATTN_ABI_VERSION)
    throw Error(
        ATTN_UNAVAILABLE, "the library has ABI version ", program.abi_version,
        ", but this runtime supports versions up to ", ATTN_ABI_VERSION);
}

int64_t getRankCount(const attn_program &program) {
  int64_t count = 1;
  for (const attn_rt_axis &axis : std::span(program.axes, program.axis_count))
    count *= axis.size;
  return count;
}

int64_t getExtentCount(const attn_function &function) {
  int64_t count = 0;
  for (auto &tensor : std::span(function.tensors, function.argument_count))
    count += std::ranges::count(std::span(tensor.shape, tensor.dim_count),
                                ATTN_DYNAMIC);
  return count;
}

int64_t getElementBytes(int64_t elementType) {
  switch (elementType) {
  case ATTN_I1:
  case ATTN_I8:
    return 1;
  case ATTN_F16:
  case ATTN_BF16:
  case ATTN_I16:
    return 2;
  case ATTN_F32:
  case ATTN_I32:
    return 4;
  case ATTN_F64:
  case ATTN_I64:
    return 8;
  }
  throw Error(ATTN_INTERNAL_ERROR, "unknown element type ", elementType);
}

int64_t getSharedArgument(const attn_function &function, int64_t tensor) {
  if (tensor < function.argument_count || function.program->abi_version < 4 ||
      !function.shared_arguments)
    return -1;
  return function.shared_arguments[tensor - function.argument_count];
}

std::string nameTensor(const attn_function &function, int64_t tensor) {
  return tensor < function.argument_count
             ? concat("argument ", tensor)
             : concat("result ", tensor - function.argument_count);
}

void checkExtents(const attn_function &function, const int64_t *extents) {
  for (int64_t index = 0; index < function.argument_count; ++index) {
    const attn_rt_tensor &tensor = function.tensors[index];
    int64_t shape[ATTN_MAX_DIMS];
    for (int64_t dim = 0; dim < tensor.dim_count; ++dim) {
      shape[dim] = tensor.shape[dim];
      if (shape[dim] != ATTN_DYNAMIC)
        continue;
      require(extents, "extents is null, but @", function.name,
              " has dynamic dimensions");
      shape[dim] = *extents++;
      require(shape[dim] >= 0 && shape[dim] <= maxExtent, "dimension ", dim,
              " of argument ", index, " is ", shape[dim],
              ", outside the limits of 0 and ", maxExtent);
    }
    getDenseBytes(std::span(shape, tensor.dim_count),
                  getElementBytes(tensor.element_type));
  }
}

const attn_rt_variant &selectVariant(const attn_function &function,
                                     const Device &device) {
  std::span variants(function.variants, function.variant_count);
  auto getMerit = [](const attn_rt_variant &variant) {
    return std::pair(variant.level, variant.device_kind == ATTN_RT_CUDA_EXACT);
  };
  const attn_rt_variant *best = nullptr;
  for (const attn_rt_variant &variant : variants)
    if (device.canRun(variant) &&
        (!best || getMerit(variant) > getMerit(*best)))
      best = &variant;
  if (best)
    return *best;

  std::string targets;
  for (const attn_rt_variant &variant : variants)
    targets += concat(targets.empty() ? "" : ", ", variant.target);
  throw Error(ATTN_UNAVAILABLE, "@", function.name, " has no code for ",
              device.describe(), "; it was compiled for ", targets);
}

} // namespace attn::runtime
