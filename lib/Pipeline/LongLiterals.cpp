//===- LongLiterals.cpp - Large constants in IR text ----------------------===//

#include "LongLiterals.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <sys/mman.h>

using namespace mlir;
using namespace mlir::attn;

/// In characters. The file's pages are given back after each piece.
constexpr size_t kLongLiteral = 1 << 16, kPiece = 1 << 18;
/// A resource's data follows its alignment.
constexpr size_t kAlignmentDigits = 8;

/// They are read again if needed. With glibc, `dontNeedIfMmap` does nothing.
static void releasePages(const llvm::MemoryBuffer &file) {
  if (file.getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap)
    madvise(const_cast<char *>(file.getBufferStart()), file.getBufferSize(),
            MADV_DONTNEED);
}

template <typename Predicate>
StringRef LongLiterals::takeWhile(StringRef text, Predicate isWanted) {
  size_t length = 0;
  while (length < text.size() && isWanted(text[length]))
    if (++length % kPiece == 0)
      releasePages(file);
  return text.take_front(length);
}

static bool isInName(char letter) {
  return llvm::isAlnum(letter) || StringRef("_$.").contains(letter);
}

/// Whether `text` ends in `tokens`, with any space around them. If so, they go.
static bool consumeBack(StringRef &text, ArrayRef<StringRef> tokens) {
  StringRef rest = text;
  for (StringRef token : llvm::reverse(tokens))
    if (!(rest = rest.rtrim()).consume_back(token))
      return false;
  text = rest;
  return true;
}

/// Where the `dense<` starts in which `text` ends, or `npos`.
static size_t findOpenDense(StringRef text) {
  if (!consumeBack(text, {"dense", "<"}) ||
      (!text.empty() && isInName(text.back())))
    return StringRef::npos;
  return text.size();
}

/// The key of the builtin resource whose value follows `text`, or nothing.
static StringRef findResourceKey(StringRef text) {
  StringRef group = text.take_front(text.rfind('{') + 1);
  if (!consumeBack(text, {":"}) || !consumeBack(group, {"builtin", ":", "{"}))
    return {};
  text = text.rtrim();
  if (text.consume_back("\"")) {
    StringRef key = text.rsplit('"').second;
    return key.contains('\\') ? "" : key;
  }
  return text.take_back(llvm::find_if_not(llvm::reverse(text), isInName) -
                        text.rbegin());
}

void LongLiterals::addStandIn(StringRef literal, std::string &text) {
  std::string name = "attn.literal." + std::to_string(denseLiterals.size());
  denseLiterals[name] = literal;
  text.insert(findOpenDense(text) + StringRef("dense").size(), "_resource");
  text += name;
}

bool LongLiterals::extractHex(StringRef &rest, std::string &text) {
  StringRef after = rest;
  if (!after.consume_front("\"0x"))
    return false;
  StringRef digits = takeWhile(after, llvm::isHexDigit);
  if (digits.size() < kLongLiteral || digits.size() % 2 != 0 ||
      !after.drop_front(digits.size()).starts_with('"'))
    return false;
  if (findOpenDense(text) != StringRef::npos) {
    addStandIn(digits, text);
  } else if (StringRef key = findResourceKey(text); !key.empty()) {
    resources[key] = digits.drop_front(kAlignmentDigits);
    text += ("\"0x" + digits.take_front(kAlignmentDigits) + "\"").str();
  } else {
    return false;
  }
  rest = after.drop_front(digits.size() + 1);
  return true;
}

bool LongLiterals::extractList(StringRef &rest, std::string &text) {
  if (!rest.starts_with('[') || findOpenDense(text) == StringRef::npos)
    return false;
  // One with comments, strings or complex numbers is left to the parser.
  size_t lines = 0;
  StringRef list = takeWhile(rest, [&](char letter) {
    lines += letter == '\n';
    return llvm::isAlnum(letter) || llvm::isSpace(letter) ||
           llvm::is_contained({'.', ',', '+', '-', '[', ']'}, letter);
  });
  if (list.size() < kLongLiteral ||
      !rest.drop_front(list.size()).starts_with('>'))
    return false;
  addStandIn(list, text);
  text.append(lines, '\n');
  rest = rest.drop_front(list.size());
  return true;
}

/// Of the comment or the string that starts `text`, or else 1.
static size_t measureToken(StringRef text) {
  if (text.starts_with("//"))
    return std::min(text.find_first_of("\r\n"), text.size());
  if (!text.starts_with('"'))
    return 1;
  size_t end = 1;
  while (end < text.size() && text[end] != '"')
    end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

std::unique_ptr<llvm::MemoryBuffer> LongLiterals::extract() {
  std::string text;
  for (StringRef rest = file.getBuffer(); !rest.empty();) {
    if (extractHex(rest, text) || extractList(rest, text)) {
      releasePages(file);
      continue;
    }
    size_t length = measureToken(rest);
    text += rest.take_front(length);
    rest = rest.drop_front(length);
  }
  return llvm::MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier());
}

void LongLiterals::decodeHex(StringRef digits, char *bytes) {
  for (; !digits.empty(); digits = digits.substr(kPiece)) {
    bytes = llvm::copy(llvm::fromHex(digits.take_front(kPiece)), bytes);
    releasePages(file);
  }
}

DenseElementsAttr LongLiterals::parseHex(Location loc, StringRef digits,
                                         ShapedType type) {
  std::vector<char> bytes(digits.size() / 2);
  decodeHex(digits, bytes.data());
  bool isSplat = false;
  if (DenseElementsAttr::isValidRawBuffer(type, bytes, isSplat))
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  emitError(loc) << bytes.size() << " bytes of data do not fit " << type;
  return nullptr;
}

/// Appends the elements that MLIR reads from `numbers`, with an i1 in a byte.
static LogicalResult appendNumbers(Location loc, StringRef numbers,
                                   Type element, std::vector<char> &bytes) {
  // A context keeps all that it has parsed.
  MLIRContext scratch(MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler handler(
      &scratch, [&](Diagnostic &problem) { emitError(loc, problem.str()); });
  auto piece = cast_if_present<DenseElementsAttr>(
      parseAttribute(llvm::formatv("dense<[{0}]> : tensor<{1}x{2}>", numbers,
                                   numbers.count(',') + 1, element)
                         .str(),
                     &scratch));
  if (!piece)
    return failure();
  if (element.isInteger(1))
    llvm::append_range(bytes, piece.getValues<bool>());
  else
    for (int64_t left = piece.isSplat() ? piece.size() : 1; left > 0; --left)
      llvm::append_range(bytes, piece.getRawData());
  return success();
}

DenseElementsAttr LongLiterals::parseList(Location loc, StringRef list,
                                          ShapedType type) {
  // For each open bracket, the entries that have begun since.
  SmallVector<int64_t> entries;
  list = list.rtrim();
  StringRef fitting = takeWhile(list, [&, isFirst = true](char letter) mutable {
    if (entries.empty() && !std::exchange(isFirst, false))
      return false;
    if (letter == '[') {
      entries.push_back(1);
      return std::ssize(entries) <= type.getRank();
    }
    if (letter == ']') {
      int64_t count = entries.pop_back_val();
      return count == type.getDimSize(entries.size());
    }
    entries.back() += letter == ',';
    return letter == ',' || llvm::isSpace(letter) ||
           std::ssize(entries) == type.getRank();
  });
  if (fitting.size() != list.size() || !entries.empty()) {
    emitError(loc, "the list of elements does not have the shape of ") << type;
    return nullptr;
  }

  std::vector<char> bytes;
  // A vector that grows is in memory twice, and unused room is not at all.
  bytes.reserve(type.getNumElements() * sizeof(double));
  for (size_t end; !list.empty(); list = list.drop_front(end).substr(1)) {
    end = std::min(list.find(',', kPiece), list.size());
    std::string numbers = list.take_front(end).str();
    llvm::erase_if(numbers,
                   [](char letter) { return letter == '[' || letter == ']'; });
    if (failed(appendNumbers(loc, numbers, type.getElementType(), bytes)))
      return nullptr;
    releasePages(file);
  }
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(type, llvm::to_vector_of<bool>(bytes));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

LogicalResult LongLiterals::restore(ModuleOp module) {
  DialectResourceBlobManager &blobs =
      DenseResourceElementsHandle::getManagerInterface(module.getContext())
          .getBlobManager();
  for (auto &[key, digits] : resources) {
    if (!blobs.lookup(key))
      continue;
    AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
        digits.size() / 2, alignof(uint64_t), /*dataIsMutable=*/true);
    decodeHex(digits, blob.getMutableData().data());
    blobs.update(key, std::move(blob));
  }
  if (denseLiterals.empty())
    return success();

  Location loc = module.getLoc();
  bool isValid = true;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](DenseResourceElementsAttr standIn) -> Attribute {
    StringRef literal = denseLiterals.lookup(standIn.getRawHandle().getKey());
    if (literal.empty())
      return standIn;
    ShapedType type = standIn.getType();
    DenseElementsAttr parsed;
    if (!type.hasStaticShape() ||
        !(type.getElementType().isIntOrIndexOrFloat() ||
          isa<ComplexType>(type.getElementType())))
      emitError(loc, "a constant cannot have the type ") << type;
    else if (literal.starts_with('['))
      parsed = parseList(loc, literal, type);
    else
      parsed = parseHex(loc, literal, type);
    isValid &= parsed != nullptr;
    return parsed ? Attribute(parsed) : standIn;
  });
  module.walk([&](Operation *op) {
    loc = op->getLoc();
    replacer.replaceElementsIn(op);
  });
  return success(isValid);
}
