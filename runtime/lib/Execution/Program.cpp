//===- Program.cpp - Reading what a library describes ---------------------===//

#include "Execution/Program.h"
#include "Support/Error.h"

#include <algorithm>

namespace attn::runtime {

static constexpr int64_t maxExtent = int64_t(1) << 40;
static constexpr int64_t maxDocuments = int64_t(1) << 24;

void checkAbiVersion(const attn_program &program) {
  if (program.abi_version != ATTN_ABI_VERSION)
    throw Error(ATTN_UNAVAILABLE, "the library has ABI version ",
                program.abi_version, ", but this runtime has version ",
                ATTN_ABI_VERSION,
                "; recompile it with the attn-compile of this release");
}

int64_t getRankCount(const attn_program &program) {
  int64_t count = 1;
  for (const attn_rt_axis &axis : std::span(program.axes, program.axis_count))
    count *= axis.size;
  return count;
}

static int64_t countExtents(const attn_function &function, int64_t arguments) {
  int64_t count = 0;
  for (auto &tensor : std::span(function.tensors, arguments))
    count += std::ranges::count(std::span(tensor.shape, tensor.dim_count),
                                ATTN_DYNAMIC);
  return count;
}

int64_t getExtentCount(const attn_function &function) {
  return countExtents(function, function.argument_count);
}

std::span<const int64_t> getDocumentOffsets(const attn_function &function,
                                            const int64_t *extents) {
  int64_t argument = function.documents_argument;
  if (argument < 0)
    return {};
  require(extents, "extents is null, but @", function.name, " takes documents");
  int64_t count = function.tensors[argument].shape[0];
  if (count == ATTN_DYNAMIC)
    count = extents[countExtents(function, argument)];
  require(count >= 0 && count <= maxDocuments, "argument ", argument, " has ",
          count, " offsets of documents, outside the limits of 0 and ",
          maxDocuments);
  return {extents + getExtentCount(function), size_t(count)};
}

const attn_element_info &getElementInfo(int64_t elementType) {
  switch (elementType) {
#define ATTN_DESCRIBE(type, ...)                                               \
  case type: {                                                                 \
    static constexpr attn_element_info info = {0, __VA_ARGS__};                \
    return info;                                                               \
  }
    ATTN_FOR_EACH_ELEMENT_TYPE(ATTN_DESCRIBE)
#undef ATTN_DESCRIBE
  }
  throw Error(ATTN_INVALID_ARGUMENT, "there is no element type ", elementType);
}

int64_t getSharedArgument(const attn_function &function, int64_t tensor) {
  if (tensor < function.argument_count || !function.shared_arguments)
    return -1;
  return function.shared_arguments[tensor - function.argument_count];
}

std::string nameTensor(const attn_function &function, int64_t tensor) {
  return tensor < function.argument_count
             ? concat("argument ", tensor)
             : concat("result ", tensor - function.argument_count);
}

static void checkDocuments(const attn_function &function,
                           const int64_t *extents) {
  int64_t previous = 0;
  for (int64_t offset : getDocumentOffsets(function, extents)) {
    require(offset >= previous && offset <= INT32_MAX, "argument ",
            function.documents_argument,
            " has the offsets of documents, which rise from 0 to at most ",
            INT32_MAX, ", but ", offset, " comes after ", previous);
    previous = offset;
  }
}

void checkExtents(const attn_function &function, const int64_t *extents) {
  checkDocuments(function, extents);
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

const attn_rt_target_build &selectBuild(const attn_function &function,
                                        const Device &device) {
  std::span builds(function.builds, function.build_count);
  auto getMerit = [](const attn_rt_target_build &build) {
    return std::pair(build.level, build.device_kind == ATTN_RT_CUDA_EXACT);
  };
  const attn_rt_target_build *best = nullptr;
  for (const attn_rt_target_build &build : builds)
    if (device.canRun(build) && (!best || getMerit(build) > getMerit(*best)))
      best = &build;
  if (best)
    return *best;

  std::string targets;
  for (const attn_rt_target_build &build : builds)
    targets += concat(targets.empty() ? "" : ", ", build.target);
  throw Error(ATTN_UNAVAILABLE, "@", function.name, " has no code for ",
              device.describe(), "; it was compiled for ", targets);
}

} // namespace attn::runtime
