//===- Harness.cpp - Hand-written programs and their buffers --------------===//

#include "Harness.h"

#include <cstring>
#include <numeric>

namespace attn::test {

std::vector<int64_t> listPositions(const attn_index_set &set) {
  std::vector<int64_t> positions;
  for (int64_t index = 0; index < set.count; ++index)
    positions.push_back(set.start + index / set.block * set.stride +
                        index % set.block);
  return positions;
}

void forEachIndex(const Shape &shape,
                  const std::function<void(const Shape &)> &visit) {
  Shape index(shape.size());
  for (int64_t flat = 0; flat < getDenseBytes(shape, 1); ++flat) {
    visit(index);
    for (size_t dim = shape.size(); dim-- && ++index[dim] == shape[dim];)
      index[dim] = 0;
  }
}

attn_index_set Random::pickSet(int64_t extent) {
  int64_t block = pick(1, 1 + extent / pick(2, 12));
  attn_index_set set{pick(0, extent / 3), block,
                     block + pick(0, 1 + extent / pick(2, 12)), 0};
  for (int64_t position = set.start; position < extent; ++position)
    set.count += (position - set.start) % set.stride < set.block;
  set.count -= pick(0, 1) * pick(0, set.count);
  return set;
}

static Program::Body currentBody;
/// Stands in for the hashes of their code.
static int64_t programCount = 0;

Program::Program(int64_t rankCount, attn_element_type type,
                 std::vector<Shape> arguments,
                 const std::vector<Shape> &results, Body body,
                 std::optional<attn_element_type> resultType)
    : axis{"x", rankCount}, shapes(std::move(arguments)) {
  int64_t argumentCount = std::ssize(shapes);
  shapes.insert(shapes.end(), results.begin(), results.end());
  for (const Shape &shape : shapes)
    tensors.push_back(
        {std::ssize(tensors) < argumentCount ? type : resultType.value_or(type),
         std::ssize(shape), shape.data(), "[]"});
  program = {ATTN_ABI_VERSION, 1, &axis, 1, &functions, ++programCount};
  function = {&program,
              "main",
              argumentCount,
              std::ssize(results),
              tensors.data(),
              0,
              nullptr,
              nullptr,
              0,
              0,
              -1};

  currentBody = std::move(body);
  attn_rt_body *forward = [](auto... all) { currentBody(all...); };
  setBuilds({{"cpu", ATTN_RT_CPU, ATTN_RT_CPU_BASELINE, 0, forward},
             {"sm_80", ATTN_RT_CUDA, 80, 0, forward}});
}

Program::Program(const std::function<void(attn_rt_call *)> &body)
    : Program(1, ATTN_I32, {}, {},
              [body](attn_rt_call *call, auto...) { body(call); }) {}

void Program::setBuilds(std::vector<attn_rt_target_build> newBuilds) {
  builds = std::move(newBuilds);
  function.build_count = std::ssize(builds);
  function.builds = builds.data();
}

View bindWhole(attn_rt_call *call, int64_t tensor, const Shape &shape) {
  Sets part;
  for (int64_t extent : shape)
    part.push_back(range(0, extent));
  View view;
  attn_rt_bind(call, tensor, shape.data(), part.data(), nullptr, &view);
  return view;
}

Array::Array(const Shape &shape, Shape strides, int64_t elementBytes,
             int64_t misalignment)
    : shape(shape), strides(std::move(strides)), elementBytes(elementBytes),
      origin(misalignment) {
  int64_t size = misalignment + elementBytes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t reach = std::max<int64_t>(shape[dim] - 1, 0) * this->strides[dim] *
                    elementBytes;
    size += std::abs(reach);
    origin -= std::min<int64_t>(reach, 0);
  }
  bytes.assign(size, 0xA5);
}

Array Array::withRandomLayout(const Shape &shape, int64_t elementBytes,
                              Random &random) {
  bool isOdd = random.pick(0, 2) == 0;
  Shape strides(shape.size());
  size_t rotation = isOdd * random.pick(0, std::ssize(shape));
  int64_t stride = 1;
  for (size_t step = shape.size(); step--;) {
    size_t dim = (step + rotation) % shape.size();
    stride += isOdd * random.pick(0, 1);
    strides[dim] = isOdd && random.pick(0, 3) == 0 ? -stride : stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return {shape, strides, elementBytes, isOdd * random.pick(0, 8)};
}

void Array::fill(const std::function<int64_t(const Shape &)> &valueAt) {
  forEachIndex(shape, [&](const Shape &index) {
    int64_t value = valueAt(index);
    int64_t offset = std::inner_product(index.begin(), index.end(),
                                        strides.begin(), int64_t(0));
    std::memcpy(&bytes[origin + offset * elementBytes], &value, elementBytes);
  });
}

attn_buffer Array::upload(Team &team, int64_t rank) {
  context = team.getContext(rank);
  device = team.allocate(rank, bytes.size());
  check(attn_memory_upload(context, device, bytes.data(), bytes.size()));
  return {static_cast<char *>(device) + origin, strides.data()};
}

testing::AssertionResult Array::matchesDevice() const {
  std::vector<uint8_t> actual(bytes.size());
  check(attn_memory_download(context, actual.data(), device, actual.size()));
  auto differing = std::ranges::mismatch(bytes, actual).in1;
  if (differing == bytes.end())
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "byte " << differing - bytes.begin() - origin
         << " differs in shape " << formatShape(shape) << " with strides "
         << testing::PrintToString(strides);
}

} // namespace attn::test
