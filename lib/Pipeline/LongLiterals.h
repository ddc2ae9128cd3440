//===- LongLiterals.h - Large constants in IR text ------------------------===//

#ifndef ATTN_LIB_PIPELINE_LONGLITERALS_H
#define ATTN_LIB_PIPELINE_LONGLITERALS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::attn {

/// Takes the data of large constants round MLIR's parser. That holds all of the
/// text and two copies of the data at once, or a token for each number of a
/// list. Here, only a piece of a mapped file is in memory at a time.
class LongLiterals {
public:
  explicit LongLiterals(llvm::MemoryBuffer &file) : file(file) {}

  /// The file's text, with the same lines and a short stand-in for each long
  /// literal.
  std::unique_ptr<llvm::MemoryBuffer> extract();

  /// Replaces the stand-ins in what was parsed from that text.
  LogicalResult restore(ModuleOp module);

private:
  /// The longest start of `text` whose characters are all `isWanted`.
  template <typename Predicate>
  StringRef takeWhile(StringRef text, Predicate isWanted);
  /// Each consumes a literal at the start of `rest`, if it is long.
  bool extractHex(StringRef &rest, std::string &text);
  bool extractList(StringRef &rest, std::string &text);
  void addStandIn(StringRef literal, std::string &text);

  void decodeHex(StringRef digits, char *bytes);
  /// These are null after an error at `loc`.
  DenseElementsAttr parseHex(Location loc, StringRef digits, ShapedType type);
  DenseElementsAttr parseList(Location loc, StringRef list, ShapedType type);

  llvm::MemoryBuffer &file;
  /// By the names of their stand-ins: what was inside a `dense<...>`.
  llvm::StringMap<StringRef> denseLiterals;
  /// By their keys: the digits of the builtin dialect's resources.
  llvm::StringMap<StringRef> resources;
};

} // namespace mlir::attn

#endif // ATTN_LIB_PIPELINE_LONGLITERALS_H
