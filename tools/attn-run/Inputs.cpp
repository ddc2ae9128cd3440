//===- Inputs.cpp - Reading the arguments of a call -----------------------===//

#include "Inputs.h"
#include "Conversion.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace attn::run {

static void addExtents(std::span<const int64_t> shape,
                       const attn_tensor_info &info, Inputs &inputs) {
  std::span declared(info.shape, info.dim_count);
  auto fits = [](int64_t extent, int64_t declaredExtent) {
    return declaredExtent == extent || declaredExtent == ATTN_DYNAMIC;
  };
  require(std::ranges::equal(shape, declared, fits), "the shape is ",
          formatShape(shape), ", but argument ", inputs.arguments.size(),
          " has shape ", formatShape(declared));
  for (size_t dim = 0; dim < declared.size(); ++dim)
    if (declared[dim] == ATTN_DYNAMIC)
      inputs.extents.push_back(shape[dim]);
}

static std::vector<int64_t> parseShape(const std::string &text) {
  std::vector<int64_t> shape;
  std::istringstream list(text + 'x');
  for (std::string word; std::getline(list, word, 'x');) {
    const char *last = word.data() + word.size();
    auto [end, error] =
        std::from_chars(word.data(), last, shape.emplace_back());
    require(error == std::errc() && end == last && shape.back() >= 0,
            "expected extents such as 1x8x4096, or 'static'");
  }
  return shape;
}

static void addBlankArgument(const std::string &text,
                             const attn_tensor_info &info, Inputs &inputs) {
  std::vector<int64_t> shape =
      text == "static" ? std::vector(info.shape, info.shape + info.dim_count)
                       : parseShape(text);
  require(!std::ranges::count(shape, ATTN_DYNAMIC), "argument ",
          inputs.arguments.size(), " has shape ", formatShape(shape),
          ", and so needs extents from --shape or --input");
  addExtents(shape, info, inputs);
  inputs.arguments.push_back({info.element_type, info.element_bytes, shape});
}

static void readArgument(const std::string &file, const attn_tensor_info &info,
                         Inputs &inputs) {
  require(!std::filesystem::is_directory(file), "this is a directory");
  std::ifstream stream(file, std::ios::binary);
  require(stream.is_open(), "cannot read the file: ", std::strerror(errno));
  NpyArray array = readNpy(stream);
  addExtents(array.shape, info, inputs);
  inputs.arguments.push_back(toTensor(std::move(array), info.element_type));
}

static void addDocuments(const Tensor &offsets, Inputs &inputs) {
  std::vector<int32_t> words(offsets.shape.front());
  // Those of a profile may be zeros, which have no data.
  if (!offsets.data.empty())
    std::memcpy(words.data(), offsets.data.data(), offsets.data.size());
  inputs.extents.insert(inputs.extents.end(), words.begin(), words.end());
}

Inputs Inputs::read(const attn_function *function, const Options &options,
                    bool isProfiled) {
  auto info = ask<attn_function_info>(attn_function_describe, function);
  auto checkCount = [&](int64_t given, const char *flag, int64_t expected,
                        const char *noun) {
    require(given == expected, options.file, ": @main has ", expected, " ",
            noun, expected == 1 ? "" : "s", ", but ", flag, " was given ",
            given, given == 1 ? " time" : " times");
  };
  require(isProfiled ||
              std::ranges::none_of(options.inputs, &Options::Input::isShape),
          "--shape needs a GPU target under attn-gpu-sim --profile");
  int64_t given = std::ssize(options.inputs);
  if (!isProfiled || given > info.argument_count)
    checkCount(given, isProfiled ? "--input or --shape" : "--input",
               info.argument_count, "argument");
  if (!isProfiled)
    checkCount(std::ssize(options.outputs), "--output", info.result_count,
               "result");

  Inputs inputs;
  for (int64_t index = 0; index < info.argument_count; ++index) {
    auto tensor = ask<attn_tensor_info>(attn_function_tensor, function, index);
    if (index >= given)
      blame(options.file, [&] { addBlankArgument("static", tensor, inputs); });
    else if (const Options::Input &input = options.inputs[index]; input.isShape)
      blame("--shape=" + input.text,
            [&] { addBlankArgument(input.text, tensor, inputs); });
    else
      blame(input.text, [&] { readArgument(input.text, tensor, inputs); });
  }
  if (info.documents_argument >= 0)
    addDocuments(inputs.arguments[info.documents_argument], inputs);
  return inputs;
}

void Inputs::compare(Job &job, const Options &options) const {
  for (size_t index = 0; job.usesMpi() && index < arguments.size(); ++index) {
    const Tensor &tensor = arguments[index];
    blame(options.inputs[index].text, [&] {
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
