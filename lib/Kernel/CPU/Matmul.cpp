//===- Matmul.cpp - Register-blocked products -----------------------------===//
//
// A strip of the left operand stays in the first-level cache while the right
// operand passes by, a few columns at a time.
//
//===----------------------------------------------------------------------===//

#include "Matmul.h"

#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// Emits share number `step` of `steps`.
static void prefetchShare(const Prefetch &prefetch, Expr step, int64_t steps) {
  const Matrix &source = prefetch.source;
  int64_t perLine = kCacheLine / getByteWidth(source.start.element);
  int64_t linesPerRow = divideUp(source.columns, perLine);
  int64_t lines = prefetch.rows * linesPerRow;
  int64_t share = divideUp(lines, steps);
  Expr first = step * share;
  when(first < lines, [&] {
    for (int64_t index : llvm::seq(share)) {
      Expr line = first + index;
      Pointer address =
          source.getRow(line / linesPerRow) + line % linesPerRow * perLine;
      // For reading, into the second-level cache.
      LLVM::Prefetch::create(step.getBuilder(), address.address, /*rw=*/0,
                             /*hint=*/2, /*cache=*/1);
    }
  });
}

namespace {
/// A range of slots, of columns or of terms. `first` is an i64.
struct Span {
  Expr first;
  int64_t size;
};
} // namespace

static void multiplyBlock(VectorTile &result, bool accumulate,
                          const VectorTile &left, RightOperand right,
                          Span slots, Span columns, Span terms) {
  Strip sumStrip = result.getStrip(slots.first).dropColumns(columns.first);
  SmallVector<Expr> sums;
  for (int64_t column : llvm::seq(columns.size)) {
    for (int64_t slot : llvm::seq(slots.size)) {
      Expr old = sumStrip.load(slot, column);
      sums.push_back(accumulate ? old : old.like(0));
    }
  }

  auto addTerms = [&](Expr offset, int64_t count) {
    Expr first = terms.first + offset;
    Strip vectors = left.getStrip(slots.first).dropColumns(first);
    Pointer scalars = right.at(first, columns.first);
    for (int64_t k : llvm::seq(count)) {
      Rows a = llvm::map_to_vector(llvm::seq(slots.size), [&](int64_t slot) {
        return vectors.load(slot, k);
      });
      for (int64_t column : llvm::seq(columns.size)) {
        Expr b =
            (scalars + (k * right.depthStride + column * right.columnStride))
                .load();
        for (int64_t slot : llvm::seq(slots.size)) {
          Expr &sum = sums[column * slots.size + slot];
          sum = multiplyAdd(a[slot], b, sum);
        }
      }
    }
  };
  forEachPiece(result.getBuilder(), terms.size, RightOperand::kRun, {&sums},
               addTerms);

  for (auto [index, sum] : llvm::enumerate(sums))
    sumStrip.store(index % slots.size, index / slots.size, sum);
}

void cpu::multiply(RegisterBlock block, VectorTile &result, bool accumulate,
                   const VectorTile &left, RightOperand right,
                   ArrayRef<Prefetch> prefetches) {
  ImplicitLocOpBuilder &builder = result.getBuilder();
  VectorLayout layout = result.getLayout();
  int64_t depth = left.getColumns(), width = result.getColumns();
  int64_t blocks = divideUp(layout.slots, layout.slotsPerStrip) *
                   divideUp(depth, block.depth) *
                   divideUp(width, block.columns);
  Expr zero = Expr::constant(builder, builder.getI64Type(), 0);
  SmallVector<Expr> done{zero};

  auto multiplyStrip = [&](Expr firstSlot, int64_t slots) {
    for (int64_t term = 0; term < depth; term += block.depth) {
      Span terms{zero.like(term), std::min(block.depth, depth - term)};
      forEachEvenPiece(builder, width, block.columns, {&done},
                       [&](Expr column, int64_t columns) {
                         for (const Prefetch &prefetch : prefetches)
                           prefetchShare(prefetch, done[0], blocks);
                         done[0] = done[0] + 1;
                         multiplyBlock(result, accumulate || term > 0, left,
                                       right, {firstSlot, slots},
                                       {column, columns}, terms);
                       });
    }
  };
  forEachPiece(builder, layout.slots, layout.slotsPerStrip, {&done},
               multiplyStrip);
}
