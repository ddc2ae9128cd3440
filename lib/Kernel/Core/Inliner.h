//===- Inliner.h - The ops of a region inside a kernel --------------------===//
//
// A value becomes a vector where one of its operands is, and `index` becomes
// i64. A 16-bit float is kept in f32, and rounded after each op. Regions also
// run on pairs that are masked or do not exist, so no op may trap or give
// poison, whatever its operands.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_INLINER_H
#define ATTN_LIB_KERNEL_CORE_INLINER_H

#include "Workgroup.h"

namespace mlir::attn {

struct Capture {
  /// Clamps the indices. An empty tensor gives 0.
  Expr read(ArrayRef<Expr> indices) const;

  DeviceArray array;
  SmallVector<Expr> extents;
};

class Inliner {
public:
  /// Only a score may have its products left unrounded. Every kernel must agree
  /// on `where` to the last bit.
  Inliner(Workgroup &workgroup, ArrayRef<Capture> captures,
          bool fusesMultiplyAdd = false)
      : workgroup(workgroup), builder(workgroup.getBuilder()),
        captures(captures), fusesMultiplyAdd(fusesMultiplyAdd) {}

  /// `scalars` are the arguments before the captures. Returns what is yielded.
  SmallVector<Expr> inlineBody(Block &body, ArrayRef<Expr> scalars) const;

  /// A position below 2^31, of which the pairs of a thread share the i64
  /// `base`.
  struct Position {
    Expr base;
    int64_t offset;
  };
  /// The last two scalars are the query and the key. A term that is linear in
  /// them, as ALiBi's, then costs one instruction for each diagonal of a tile.
  SmallVector<Expr> inlineBody(Block &body, ArrayRef<Expr> scalars,
                               Position query, Position key) const;

  /// `operands` stand for `getScalarOperands(op)`.
  SmallVector<Expr> inlineOp(Operation *op, ArrayRef<Expr> operands) const;

  static OperandRange getScalarOperands(Operation *op);
  static Type convertType(Type type);

private:
  /// `replace` may give the result of an op, from its inlined operands.
  SmallVector<Expr>
  inlineOps(Block &body, ArrayRef<Expr> scalars,
            function_ref<Expr(Operation *, ArrayRef<Expr>)> replace) const;
  SmallVector<Expr> inlineWidened(Operation *op, ArrayRef<Expr> operands) const;
  /// Null if `op` is an instruction.
  Expr inlineFunction(Operation *op, ArrayRef<Expr> operands) const;
  SmallVector<Expr> inlineInstruction(Operation *op,
                                      SmallVector<Expr> operands) const;
  Expr callLibrary(StringRef name, ArrayRef<Expr> operands) const;

  Workgroup &workgroup;
  ImplicitLocOpBuilder &builder;
  ArrayRef<Capture> captures;
  bool fusesMultiplyAdd;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_INLINER_H
