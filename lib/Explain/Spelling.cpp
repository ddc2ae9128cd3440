//===- Spelling.cpp - Names, attributes and amounts as strings ------------===//

#include "Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/Unicode.h"

using namespace mlir;
using namespace mlir::attn;

std::string attn::spellName(StringRef name) {
  std::string text;
  while (!name.empty()) {
    const llvm::UTF8 *end = name.bytes_begin();
    llvm::UTF32 code = 0;
    bool isPrintable = llvm::convertUTF8Sequence(&end, name.bytes_end(), &code,
                                                 llvm::strictConversion) ==
                           llvm::conversionOK &&
                       llvm::sys::unicode::isPrintable(code);
    StringRef next =
        name.take_front(isPrintable ? end - name.bytes_begin() : 1);
    text += isPrintable ? next.str() : "\\" + llvm::toHex(next);
    name = name.drop_front(next.size());
  }
  return text;
}

std::string attn::spellAxes(ArrayRef<StringAttr> axes) {
  return llvm::join(llvm::map_range(axes, spellName), " x ");
}

std::string attn::spellLocation(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  return file ? llvm::formatv("{0}:{1}:{2}", spellName(file.getFilename()),
                              file.getLine(), file.getColumn())
              : std::string("an unknown location");
}

std::string attn::spellAttribute(Attribute attribute) {
  std::string text = llvm::to_string(attribute);
  return StringRef(text).split('<').second.drop_back().str();
}

std::string attn::spellSharding(ArrayRef<SplitAttr> splits) {
  return "[" + llvm::join(llvm::map_range(splits, spellAttribute), ", ") + "]";
}

/// Each unit is `base` times the one before.
static std::string spellAmount(double amount, double base,
                               ArrayRef<StringRef> units) {
  if (amount == 0)
    return "0";
  for (; amount >= base && units.size() > 1; amount /= base)
    units.consume_front();
  int decimals = amount == std::floor(amount) || amount >= 100 ? 0
                 : amount >= 10                                ? 1
                                                               : 2;
  return llvm::to_string(llvm::format("%.*f ", decimals, amount)) +
         units.front().str();
}

std::string attn::spellBytes(double bytes) {
  return spellAmount(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string attn::spellFlops(double flops) {
  return spellAmount(flops, 1000,
                     {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"});
}

std::string attn::spellSeconds(double seconds) {
  return spellAmount(seconds * 1e9, 1000, {"ns", "us", "ms", "s"});
}
