//===- Queries.cpp - Entry points for libraries and their contents --------===//

#include "API/Boundary.h"
#include "Execution/Execution.h"
#include "Execution/Library.h"
#include "Execution/Program.h"

using namespace attn::runtime;

static const attn_program &unwrap(const attn_program *program) {
  checkAbiVersion(ATTN_DEREF(program));
  return *program;
}

static const attn_function &unwrap(const attn_function *function) {
  checkAbiVersion(*ATTN_DEREF(function).program);
  return *function;
}

static void checkIndex(const char *noun, int64_t index, int64_t count) {
  require(index >= 0 && index < count, "there is no ", noun, " ", index,
          " among ", count);
}

int64_t attn_runtime_abi_version() { return ATTN_ABI_VERSION; }

attn_status attn_library_open(const char *path, attn_library **library) {
  return guard([&] {
    attn_library *&result = ATTN_DEREF(library);
    result = new attn_library(&ATTN_DEREF(path));
  });
}

const attn_program *attn_library_program(const attn_library *library) {
  return library ? library->program : nullptr;
}

attn_status attn_library_close(attn_library *library) {
  return guard([&] { delete library; });
}

attn_status attn_program_describe(const attn_program *program,
                                  attn_program_info *info) {
  return guard([&] {
    const attn_program &self = unwrap(program);
    writeStruct(ATTN_DEREF(info), {0, self.abi_version, getRankCount(self),
                                   self.axis_count, self.function_count});
  });
}

attn_status attn_program_axis(const attn_program *program, int64_t index,
                              const char **name, int64_t *size) {
  return guard([&] {
    checkIndex("axis", index, unwrap(program).axis_count);
    require(name && size, "name or size is null");
    *name = program->axes[index].name;
    *size = program->axes[index].size;
  });
}

attn_status attn_program_function(const attn_program *program, int64_t index,
                                  const attn_function **function) {
  return guard([&] {
    checkIndex("function", index, unwrap(program).function_count);
    ATTN_DEREF(function) = program->functions[index];
  });
}

attn_status attn_program_find_function(const attn_program *program,
                                       const char *name,
                                       const attn_function **function) {
  return guard([&] {
    const attn_program &self = unwrap(program);
    std::span functions(self.functions, self.function_count);
    auto found = std::ranges::find(
        functions, std::string_view(&ATTN_DEREF(name)), &attn_function::name);
    require(found != functions.end(), "there is no public function @", name);
    ATTN_DEREF(function) = *found;
  });
}

attn_status attn_function_describe(const attn_function *function,
                                   attn_function_info *info) {
  return guard([&] {
    const attn_function &self = unwrap(function);
    int64_t kinds = 0;
    for (auto &build : std::span(self.builds, self.build_count))
      kinds |= 1 << (build.device_kind != ATTN_RT_CPU ? ATTN_DEVICE_CUDA
                                                      : ATTN_DEVICE_CPU);
    writeStruct(ATTN_DEREF(info),
                {0, self.name, self.argument_count, self.result_count,
                 getExtentCount(self), kinds, self.documents_argument});
  });
}

attn_status attn_element_describe(int64_t type, attn_element_info *info) {
  return guard([&] { writeStruct(ATTN_DEREF(info), getElementInfo(type)); });
}

attn_status attn_function_tensor(const attn_function *function, int64_t tensor,
                                 attn_tensor_info *info) {
  return guard([&] {
    checkIndex("tensor", tensor, getTensorCount(unwrap(function)));
    const attn_rt_tensor &self = function->tensors[tensor];
    writeStruct(ATTN_DEREF(info),
                {0, attn_element_type(self.element_type),
                 getElementBytes(self.element_type), self.dim_count, self.shape,
                 self.sharding, getSharedArgument(*function, tensor)});
  });
}

attn_status attn_function_part(const attn_function *function, int64_t tensor,
                               const int64_t *extents, int64_t rank,
                               attn_part_info *info) {
  return guard([&] {
    checkIndex("tensor", tensor, getTensorCount(unwrap(function)));
    checkIndex("rank", rank, getRankCount(*function->program));
    // All builds agree on the parts, and any host can run their bodies.
    Call call{.function = *function,
              .extents = extents,
              .rank = rank,
              .body = function->builds[0].body};
    writeStruct(ATTN_DEREF(info), Execution::describe(call)[tensor]);
  });
}
