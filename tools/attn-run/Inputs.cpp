//===- Inputs.cpp - Reading the arguments of a call -----------------------===//

#include "Inputs.h"
#include "Conversion.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace attn::run {

static void readArgument(const std::string &file, const attn_tensor_info &info,
                         Inputs &inputs) {
  require(!std::filesystem::is_directory(file), "this is a directory");
  std::ifstream stream(file, std::ios::binary);
  require(stream.is_open(), "cannot read the file: ", std::strerror(errno));
  NpyArray array = readNpy(stream);

  std::span declared(info.shape, info.dim_count);
  auto fits = [](int64_t extent, int64_t declaredExtent) {
    return declaredExtent == extent || declaredExtent == ATTN_DYNAMIC;
  };
  require(std::ranges::equal(array.shape, declared, fits), "the shape is ",
          formatShape(array.shape), ", but argument ", inputs.arguments.size(),
          " has shape ", formatShape(declared));
  for (size_t dim = 0; dim < declared.size(); ++dim)
    if (declared[dim] == ATTN_DYNAMIC)
      inputs.extents.push_back(array.shape[dim]);
  inputs.arguments.push_back(toTensor(std::move(array), info.element_type));
}

Inputs Inputs::read(const attn_function *function, const Options &options) {
  auto info = ask<attn_function_info>(attn_function_describe, function);
  auto checkCount = [&](int64_t given, const char *flag, int64_t expected,
                        const char *noun) {
    require(given == expected, options.file, ": @main has ", expected, " ",
            noun, expected == 1 ? "" : "s", ", but ", flag, " was given ",
            given, given == 1 ? " time" : " times");
  };
  checkCount(std::ssize(options.inputs), "--input", info.argument_count,
             "argument");
  checkCount(std::ssize(options.outputs), "--output", info.result_count,
             "result");

  Inputs inputs;
  for (const std::string &file : options.inputs) {
    auto tensor = ask<attn_tensor_info>(attn_function_tensor, function,
                                        std::ssize(inputs.arguments));
    blame(file, [&] { readArgument(file, tensor, inputs); });
  }
  return inputs;
}

void Inputs::compare(Job &job, const Options &options) const {
  for (size_t index = 0; job.usesMpi() && index < arguments.size(); ++index) {
    const Tensor &tensor = arguments[index];
    blame(options.inputs[index], [&] {
      job.requireSame("the shape " + formatShape(tensor.shape),
                      concat("the size of argument ", index));
      job.requireSame(
          nameChecksum({reinterpret_cast<const char *>(tensor.data.data()),
                        tensor.data.size()}) +
              (tensor.isColumnMajor ? " in Fortran order" : ""),
          concat("the values of argument ", index));
    });
  }
}

} // namespace attn::run
