//===- NpyTest.cpp - The file format and its conversions ------------------===//

#include "Conversion.h"
#include "Harness.h"

#include <cmath>
#include <cstring>

namespace attn::test {

using namespace std::string_literals;
using testing::ElementsAre;

static std::string makeFile(const std::string &header,
                            const std::string &data = "", char version = 1) {
  std::string length(version == 1 ? 2 : 4, 0);
  length[0] = char(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

static std::string makeHeader(const std::string &type,
                              const std::string &shape) {
  return "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape +
         ", }  \n";
}

static NpyArray read(const std::string &file) {
  std::istringstream stream(file);
  return readNpy(stream);
}

template <typename T>
static std::vector<T> getValues(const std::vector<std::byte> &data) {
  std::vector<T> values(data.size() / sizeof(T));
  std::memcpy(values.data(), data.data(), data.size());
  return values;
}

template <typename To, typename From>
static std::vector<To> convert(const std::vector<From> &values,
                               NpyArray::Kind kind, attn_element_type type) {
  auto bytes = std::as_bytes(std::span(values));
  NpyArray array{kind,
                 sizeof(From),
                 {std::ssize(values)},
                 false,
                 {bytes.begin(), bytes.end()}};
  return getValues<To>(toTensor(array, type).data);
}

TEST(Npy, ReadsEveryVersionAndByteOrder) {
  for (char version : {1, 2, 3}) {
    NpyArray array =
        read(makeFile(makeHeader("'<i2'", "(2,)"), "\1\2\3\4", version));
    EXPECT_EQ(array.getTypeName(), "int16");
    EXPECT_THAT(getValues<int16_t>(array.data), ElementsAre(0x201, 0x403));
  }
  EXPECT_THAT(getValues<int16_t>(
                  read(makeFile(makeHeader("'>i2'", "(2,)"), "\1\2\3\4")).data),
              ElementsAre(0x102, 0x304));
  EXPECT_THAT(read(makeFile(makeHeader("'|b1'", "()"), "\1")).shape,
              ElementsAre());
  EXPECT_THAT(read(makeFile(makeHeader("'<f8'", "(3, 0)"))).shape,
              ElementsAre(3, 0));
}

TEST(Npy, ReadsFortranOrder) {
  NpyArray array = read(
      makeFile(R"({"shape": (2L, 3L), "fortran_order": True, "descr": "|i1"})",
               "abcdef"));
  View view = toTensor(array, ATTN_I8).getView();
  EXPECT_THAT(Shape(view.strides, view.strides + 2), ElementsAre(1, 2));
}

TEST(Npy, WritesAnAlignedFile) {
  std::ostringstream stream;
  writeNpy(stream, read(makeFile(makeHeader("'>u2'", "(2,)"), "abcd")));
  std::string header =
      "{'descr': '<u2', 'fortran_order': False, 'shape': (2, )}";
  header.resize(128 - 11, ' ');
  EXPECT_EQ(stream.str(), makeFile(header + "\n", "badc"));
}

TEST(Npy, NamesWhatIsWrongWithAFile) {
  std::string good = makeHeader("'<f4'", "(2,)");
  std::pair<std::string, const char *> cases[] = {
      {"", "not a .npy file"},
      {"1,2,3\n", "not a .npy file"},
      {"PK\3\4 and so on", ".npz archive"},
      {makeFile(good).substr(0, 30), "cut off in its header"},
      {makeFile(good, "1234567"), "cut off: it has 7 of 8 bytes"},
      {makeFile(good, "", 4), "version 4"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "4294967295 bytes, beyond the limit"},
      {makeFile(makeHeader("'|O'", "(2,)")), "dtype '|O'"},
      {makeFile(makeHeader("'|V4'", "(2,)")), "dtype '|V4'"},
      {makeFile(makeHeader("'<c8'", "(2,)")), "dtype '<c8'"},
      {makeFile(makeHeader("[('a', '<f4')]", "(2,)")), "structured"},
      {makeFile(makeHeader("'<f4'", "(-2,)")), "impossible extent"},
      {makeFile(makeHeader("'<f4'", "(99999999999999999999,)")), "impossible"},
      {makeFile(makeHeader("'<f4'", "(4294967296, 4294967296)")), "limit"},
      {makeFile(makeHeader("'<f4'", "(1000000000000,)")), "cut off"},
      {makeFile(makeHeader("'<f4'", "(1,1,1,1,1,1,1,1,1)")), "9 dimensions"},
      {makeFile(makeHeader("'<f4'", "(1,), 'shape': (1,)")), "malformed"},
      {makeFile("{'descr': '<f4', 'shape': ()}"), "malformed"},
      {makeFile("{'descr': '<f4"), "malformed"}};
  for (auto &entry : cases)
    EXPECT_THAT([&] { read(entry.first); }, throwsError(entry.second));
}

TEST(Npy, ReadsOrRefusesMutatedHeaders) {
  std::string good = makeFile(makeHeader("'<f4'", "(2, 1)"), "12345678");
  int refused = 0;
  for (unsigned seed = 0; seed < 5000; ++seed) {
    Random random(seed);
    std::string file = good;
    for (int64_t edits = random.pick(1, 3); edits--;)
      file[random.pick(6, std::ssize(file) - 1)] =
          good[random.pick(0, std::ssize(good) - 1)];
    try {
      NpyArray array = read(file);
      EXPECT_EQ(std::ssize(array.data),
                getDenseBytes(array.shape, array.elementBytes));
    } catch (const Error &) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 2500);
}

/// Checks each finite value of a 16-bit type, and what lies between it and the
/// next, by the definition of rounding to nearest even.
template <typename Wide>
static void checkRounding(attn_element_type type, int fractionBits, int bias) {
  auto decode = [&](int bits) {
    int exponent = bits >> fractionBits, one = 1 << fractionBits;
    return std::ldexp((long double)(bits % one + (exponent ? one : 0)),
                      std::max(exponent, 1) - bias - fractionBits);
  };
  std::vector<Wide> values;
  std::vector<uint16_t> expected;
  auto add = [&](Wide value, int bits) {
    values.insert(values.end(), {value, -value});
    expected.insert(expected.end(), {uint16_t(bits), uint16_t(bits | 0x8000)});
  };
  int infinity = (2 * bias + 1) << fractionBits;
  for (int bits = 0; bits < infinity; ++bits) {
    auto tie = Wide((decode(bits) + decode(bits + 1)) / 2);
    add(Wide(decode(bits)), bits);
    add(std::nextafter(tie, Wide(0)), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, Wide(INFINITY)), bits + 1);
  }
  add(std::numeric_limits<Wide>::denorm_min(), 0);
  add(std::numeric_limits<Wide>::max(), infinity);
  add(INFINITY, infinity);
  add(NAN, infinity | 1 << (fractionBits - 1));

  auto actual = convert<uint16_t>(values, NpyArray::Float, type);
  for (size_t index = 0; index < values.size(); ++index)
    ASSERT_EQ(actual[index], expected[index]) << "for " << values[index];
}

TEST(Conversion, RoundsOnceToNearestEven) {
  for (auto check : {checkRounding<float>, checkRounding<double>,
                     checkRounding<long double>}) {
    check(ATTN_F16, 10, 15);
    check(ATTN_BF16, 7, 127);
  }
}

TEST(Conversion, WidensHalvesExactly) {
  std::vector<uint16_t> halves = {0x0001, 0x3C01, 0xFBFF, 0x7C00, 0x7E00};
  EXPECT_THAT(
      convert<double>(halves, NpyArray::Float, ATTN_F64),
      ElementsAre(0x1p-24, 1 + 0x1p-10, -65504, INFINITY, testing::IsNan()));
  EXPECT_THAT(convert<uint16_t>(halves, NpyArray::Float, ATTN_BF16),
              ElementsAre(0x3380, 0x3F80, 0xC780, 0x7F80, 0x7FC0));

  Tensor tensor{ATTN_BF16, 2, {0xFF81}};
  std::vector<uint32_t> expected;
  for (uint32_t bits = 0; bits <= 0xFF80; ++bits) {
    tensor.data.insert(tensor.data.end(),
                       {std::byte(bits & 255), std::byte(bits >> 8)});
    expected.push_back(bits > 0x7F80 && bits < 0x8000 ? 0x7FC00000
                                                      : bits << 16);
  }
  NpyArray array = toArray(tensor);
  EXPECT_EQ(array.getTypeName(), "float32");
  EXPECT_EQ(getValues<uint32_t>(array.data), expected);
}

TEST(Conversion, ChecksTheRangeOfIntegers) {
  using Longs = std::vector<int64_t>;
  auto toI32 = [](auto values, NpyArray::Kind kind) {
    return [=] { return convert<int32_t>(values, kind, ATTN_I32); };
  };
  EXPECT_THAT(toI32(Longs{INT32_MIN, INT32_MAX}, NpyArray::Signed)(),
              ElementsAre(INT32_MIN, INT32_MAX));
  EXPECT_THAT(toI32(std::vector<uint8_t>{0, 1}, NpyArray::Bool)(),
              ElementsAre(0, 1));
  EXPECT_THAT(toI32(Longs{-2147483649}, NpyArray::Signed),
              throwsError("-2147483649 does not fit in i32"));
  EXPECT_THAT(toI32(std::vector{UINT64_MAX}, NpyArray::Unsigned),
              throwsError("18446744073709551615 does not fit"));
  EXPECT_THAT(toI32(std::vector{1.0F}, NpyArray::Float),
              throwsError("holds float32, but the argument has type i32"));
  EXPECT_THAT([] { convert<char>(Longs{2}, NpyArray::Signed, ATTN_I1); },
              throwsError("2 does not fit in i1"));
  EXPECT_THAT([] { convert<float>(Longs{2}, NpyArray::Signed, ATTN_F32); },
              throwsError("holds int64"));
}

} // namespace attn::test
