//===- Constants.h - The data of constant tensors -------------------------===//
//
// A model's weights may take gigabytes, and MLIR and LLVM keep every constant
// that they have seen. So the data stays where it was read, until the library
// is linked. Code refers to it by a symbol.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_CONVERSION_TOBUFFERS_CONSTANTS_H
#define ATTN_CONVERSION_TOBUFFERS_CONSTANTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::attn {

/// The elements of a constant as a device holds them.
class ConstantData {
public:
  /// `constant` is a resource, or dense and no splat.
  explicit ConstantData(ElementsAttr constant);

  StringRef getBytes() const { return flags.empty() ? stored : flags; }
  int64_t getHash() const { return hash; }
  /// Constants with equal bytes have the same.
  std::string getSymbol() const;

private:
  StringRef stored;
  /// MLIR stores an i1 in a bit, and a device in a byte.
  std::string flags;
  int64_t hash;
};

/// The distinct constants that the ops in `root` have as their `value`.
SmallVector<ConstantData, 0> findConstants(Operation *root);

/// Turns large dense constants into resources that point at the same bytes.
/// Folding a reshape or a conversion would copy them, but it skips a resource.
void hideLargeConstants(ModuleOp module);

} // namespace mlir::attn

#endif // ATTN_CONVERSION_TOBUFFERS_CONSTANTS_H
