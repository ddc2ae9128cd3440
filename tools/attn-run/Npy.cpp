//===- Npy.cpp - NumPy's file format --------------------------------------===//

#include "Npy.h"
#include "Support.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>

namespace attn::run {

static_assert(std::endian::native == std::endian::little);

static constexpr std::string_view magic = "\x93NUMPY";

std::string NpyArray::getTypeName() const {
  if (kind == Bool)
    return "bool";
  return concat(kind == Float    ? "float"
                : kind == BFloat ? "bfloat"
                : kind == Signed ? "int"
                                 : "uint",
                8 * elementBytes);
}

namespace {
/// Parses a header, which is a Python literal such as
/// `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  void parse() {
    std::set<std::string_view> keys;
    parseList("{", "}", [&] {
      std::string_view key = parseString();
      expect(keys.insert(key).second && consume(":"));
      if (key == "descr")
        parseType();
      else if (key == "shape")
        parseList("(", ")", [&] { array.shape.push_back(parseExtent()); });
      else
        expect(key == "fortran_order" &&
               ((array.isColumnMajor = consume("True")) || consume("False")));
    });
    skipSpace();
    expect(keys.size() == 3 && rest.empty());
  }

  NpyArray array = {};
  bool isBigEndian = false;

private:
  static void expect(bool condition) {
    require(condition, "the .npy header is malformed");
  }

  void skipSpace() {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \n"), rest.size()));
  }

  bool consume(std::string_view token) {
    skipSpace();
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  template <typename ParseItem>
  void parseList(const char *open, const char *close, ParseItem parseItem) {
    expect(consume(open));
    while (!consume(close)) {
      parseItem();
      expect(consume(",") || rest.starts_with(close));
    }
  }

  std::string_view parseString() {
    const char *quote = consume("'") ? "'" : consume("\"") ? "\"" : nullptr;
    expect(quote && rest.find(quote) != rest.npos);
    std::string_view text = rest.substr(0, rest.find(quote));
    rest.remove_prefix(text.size() + 1);
    return text;
  }

  int64_t parseExtent() {
    skipSpace();
    int64_t extent = -1;
    const char *end = std::from_chars(rest.begin(), rest.end(), extent).ptr;
    require(extent >= 0, "the .npy header has an impossible extent");
    rest = {end, rest.end()};
    consume("L"); // As Python 2 wrote long integers.
    return extent;
  }

  void parseType() {
    require(!consume("["), "the array has a structured dtype, not numbers");
    std::string_view type = parseString(), code = type;
    isBigEndian = type.starts_with('>');
    if (type.find_first_of("<>|=") == 0)
      code.remove_prefix(1);
    static const std::set<std::string_view> supported = {
        "b1", "i1", "i2", "i4", "i8", "u1",  "u2",
        "u4", "u8", "f2", "f4", "f8", "f16", "V2"};
    require(supported.contains(code), "the dtype '", type.substr(0, 20),
            "' is not a floating-point, integer or bool type");
    array.kind = NpyArray::Kind(code[0]);
    std::from_chars(code.begin() + 1, code.end(), array.elementBytes);
  }

  std::string_view rest;
};
} // namespace

/// Returns up to `count` bytes. Memory grows with what is really there, so a
/// header cannot demand more than its file has.
template <typename Bytes = std::string>
static Bytes readUpTo(std::istream &stream, size_t count) {
  Bytes bytes;
  while (stream && bytes.size() < count) {
    size_t start = bytes.size();
    bytes.resize(std::min(count, 2 * start + (1 << 20)));
    stream.read(reinterpret_cast<char *>(&bytes[start]), bytes.size() - start);
    bytes.resize(start + stream.gcount());
  }
  return bytes;
}

static std::string readHeader(std::istream &stream) {
  std::string start = readUpTo(stream, magic.size());
  require(!start.starts_with("PK"),
          "this is a .npz archive; save each array with numpy.save");
  require(start == magic, "not a .npy file");

  auto readExactly = [&](size_t count) {
    std::string text = readUpTo(stream, count);
    require(text.size() == count, "the file is cut off in its header");
    return text;
  };
  int version = uint8_t(readExactly(2)[0]);
  require(version >= 1 && version <= 3, "unknown .npy version ", version);
  uint32_t length = 0;
  readExactly(version == 1 ? 2 : 4)
      .copy(reinterpret_cast<char *>(&length), sizeof(length));
  require(length <= UINT16_MAX, "the .npy header has ", length,
          " bytes, beyond the limit of ", UINT16_MAX);
  return readExactly(length);
}

NpyArray readNpy(std::istream &stream) {
  std::string header = readHeader(stream);
  HeaderParser parser(header);
  parser.parse();
  NpyArray array = std::move(parser.array);
  require(array.shape.size() <= ATTN_MAX_DIMS, "the array has ",
          array.shape.size(), " dimensions, beyond the limit of ",
          ATTN_MAX_DIMS);

  size_t bytes = getDenseBytes(array.shape, array.elementBytes);
  array.data = readUpTo<std::vector<std::byte>>(stream, bytes);
  require(array.data.size() == bytes, "the file is cut off: it has ",
          array.data.size(), " of ", bytes, " bytes of data");
  if (parser.isBigEndian)
    for (auto next = array.data.begin(); next != array.data.end();
         next += array.elementBytes)
      std::reverse(next, next + array.elementBytes);
  return array;
}

void writeNpy(std::ostream &stream, const NpyArray &array) {
  std::string header =
      concat("{'descr': '", array.elementBytes == 1 ? '|' : '<',
             char(array.kind), array.elementBytes,
             "', 'fortran_order': ", array.isColumnMajor ? "True" : "False",
             ", 'shape': (");
  for (int64_t extent : array.shape)
    header += concat(extent, ", ");
  header += ")}";

  // The data starts at a multiple of 64 bytes, after a line break.
  int64_t prefixBytes = magic.size() + 4;
  size_t length = roundUp(prefixBytes + header.size() + 1, 64) - prefixBytes;
  header.resize(length - 1, ' ');
  stream << magic << '\1' << '\0' << char(length) << char(length >> 8) << header
         << '\n';
  stream.write(reinterpret_cast<const char *>(array.data.data()),
               std::streamsize(array.data.size()));
}

bool isFromWriteNpy(std::string_view start) {
  // NumPy ends its header in "), }".
  std::string_view header = start.substr(0, start.find('}') + 1);
  return header.starts_with(magic) && header.ends_with(")}");
}

} // namespace attn::run
