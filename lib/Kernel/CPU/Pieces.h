//===- Pieces.h - Cache lines, and loops over pieces ----------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_PIECES_H
#define ATTN_LIB_KERNEL_CPU_PIECES_H

#include "Kernel/Core/Workgroup.h"
#include "attn/Support/Control.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::attn::cpu {

constexpr int64_t kCacheLine = 64;

/// More fetches can be on their way to the second cache than to the first.
enum class Cache { Second = 2, First = 3 };

/// Any address will do.
inline void prefetch(Pointer line, Cache cache = Cache::First) {
  LLVM::Prefetch::create(line.address.getBuilder(), line.address, /*rw=*/0,
                         llvm::to_underlying(cache), /*cache=*/1);
}

/// For a vector that replaces another in memory. If some lanes are the old
/// ones, LLVM would mask the store, which is slow on AMD's Zen 3.
inline Expr keepWhole(Expr vector) {
  return callIntrinsic("llvm.arithmetic.fence", vector.getType(), vector);
}

/// Gets the start of a piece, as an i64, and its size.
using PieceVisitor = function_ref<void(Expr, int64_t)>;

/// Emits a loop over `count` pieces of `size`, from `first` on.
inline void repeatPiece(ImplicitLocOpBuilder &builder, int64_t first,
                        int64_t count, int64_t size, const Carried &carried,
                        PieceVisitor visit) {
  Expr start = Expr::constant(builder, builder.getI64Type(), first);
  if (count == 1)
    visit(start, size);
  else if (count > 1)
    loop(start.like(0), start.like(count), carried,
         [&](Expr piece) { visit(start + piece * size, size); });
}

/// Covers `[0, size)` with pieces of `step`, and then the rest.
inline void forEachPiece(ImplicitLocOpBuilder &builder, int64_t size,
                         int64_t step, const Carried &carried,
                         PieceVisitor visit) {
  int64_t rest = size % step;
  repeatPiece(builder, 0, size / step, step, carried, visit);
  repeatPiece(builder, size - rest, rest != 0, rest, carried, visit);
}

/// Covers `[0, size)` with as few pieces of at most `step`, but of sizes that
/// differ by at most one.
inline void forEachEvenPiece(ImplicitLocOpBuilder &builder, int64_t size,
                             int64_t step, const Carried &carried,
                             PieceVisitor visit) {
  int64_t count = divideUp(size, step);
  int64_t small = size / count, larger = size % count;
  repeatPiece(builder, 0, larger, small + 1, carried, visit);
  repeatPiece(builder, larger * (small + 1), count - larger, small, carried,
              visit);
}

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_PIECES_H
