//===- Spelling.h - Names, attributes and amounts as strings --------------===//
//
// Every result is valid UTF-8 without control characters.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_EXPLAIN_SPELLING_H
#define ATTN_LIB_EXPLAIN_SPELLING_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// Writes the bytes of what cannot be printed as `\1B`, like the IR.
std::string spellName(StringRef name);
std::string spellAxes(ArrayRef<StringAttr> axes);
std::string spellLocation(Location loc);

/// As in the IR, without the `#attn.name<>` around it.
std::string spellAttribute(Attribute attribute);
std::string spellSharding(ArrayRef<SplitAttr> splits);

/// These round to three digits, and choose a unit.
std::string spellBytes(double bytes);
std::string spellFlops(double flops);
std::string spellSeconds(double seconds);

} // namespace mlir::attn

#endif // ATTN_LIB_EXPLAIN_SPELLING_H
