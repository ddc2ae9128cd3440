//===- NpyMutationTest.cpp - Damaged files are read or refused ------------===//

#include "Conversion.h"
#include "Harness.h"

namespace attn::test {

static std::string makeSoundFile(Random &random) {
  constexpr std::pair<NpyArray::Kind, int> types[] = {
      {NpyArray::Bool, 1},  {NpyArray::Signed, 4}, {NpyArray::Unsigned, 8},
      {NpyArray::Float, 2}, {NpyArray::Float, 4},  {NpyArray::Float, 16}};
  auto [kind, bytes] = types[random.pick(0, std::size(types) - 1)];
  NpyArray array{kind, bytes, Shape(random.pick(0, 4)), random.pick(0, 1) == 1};
  for (int64_t &extent : array.shape)
    extent = random.pick(0, 3);
  array.data.resize(getDenseBytes(array.shape, bytes));
  for (std::byte &byte : array.data)
    byte = std::byte(random.pick(0, 255));
  std::ostringstream stream;
  writeNpy(stream, array);
  return stream.str();
}

static void mutate(std::string &file, Random &random) {
  constexpr const char *tokens[] = {"(",
                                    ")",
                                    "[",
                                    "]",
                                    "{",
                                    "}",
                                    "'",
                                    "\"",
                                    ",",
                                    ":",
                                    "-1",
                                    "0",
                                    "L",
                                    ">",
                                    "True",
                                    "'shape': (1,), ",
                                    "1, 1, 1, 1, 1, 1, 1, 1, ",
                                    "4294967296, ",
                                    "9223372036854775807",
                                    "99999999999999999999"};
  size_t at = random.pick(0, std::min<int64_t>(file.size(), 80));
  size_t oldSize = file.size();
  switch (random.pick(0, 7)) {
  case 0:
    return file.resize(at);
  case 1:
  case 2:
    file.replace(at, 1, 1, char(random.pick(0, 255)));
    return;
  case 3:
    file.erase(at, random.pick(1, 8));
    break;
  default:
    file.replace(at, random.pick(0, 2),
                 tokens[random.pick(0, std::size(tokens) - 1)]);
  }
  // With the header's length corrected, the damage reaches the parser.
  if (file.size() > 8 && at > 9)
    file[8] = char(file[8] + file.size() - oldSize);
}

TEST(Npy, MutatedHeadersAreReadOrRefused) {
  int accepted = 0, refused = 0;
  for (unsigned seed = 0; seed < 20'000; ++seed) {
    Random random(seed);
    std::string file = makeSoundFile(random);
    for (int64_t count = random.pick(1, 3); count > 0; --count)
      mutate(file, random);
    try {
      std::istringstream stream(file);
      Tensor tensor = toTensor(
          readNpy(stream), attn_element_type(random.pick(ATTN_F16, ATTN_I64)));
      ASSERT_EQ(std::ssize(tensor.data),
                getDenseBytes(tensor.shape, tensor.elementBytes))
          << "seed " << seed;
      ASSERT_EQ(isEmpty(tensor.getView()), tensor.data.empty());
      ++accepted;
    } catch (...) {
      Error error = Error::current();
      ASSERT_EQ(error.status, ATTN_INVALID_ARGUMENT)
          << "seed " << seed << ": " << error.what();
      ++refused;
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 10'000);
}

} // namespace attn::test
