//===- Matmul.cpp - Register-blocked products -----------------------------===//
//
// A strip of the left operand stays in the cache while the right operand passes
// by, a few columns at a time. Such a block of sums stays in registers for all
// its terms, which are unrolled in runs.
//
//===----------------------------------------------------------------------===//

#include "Matmul.h"

#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

namespace {
/// A range of slots or of columns. `first` is an i64.
struct Span {
  Expr first;
  int64_t size;
};

class Product {
public:
  Product(VectorTile &result, bool accumulate, const VectorTile &left,
          RightOperand right, ArrayRef<Chore> chores)
      : builder(result.getBuilder()), layout(result.getLayout()),
        result(result), accumulate(accumulate), left(left), right(right),
        chores(chores),
        runsPerBlock(divideUp(left.getColumns(), RightOperand::kRun)) {}

  void emit();

private:
  void multiplyBlock(Span slots, Span columns, Expr firstRun);
  void addTerms(Rows &sums, Span slots, Span columns, Span terms);
  void doShare(const Chore &chore, Expr run);

  ImplicitLocOpBuilder &builder;
  VectorLayout layout;
  VectorTile &result;
  bool accumulate;
  const VectorTile &left;
  RightOperand right;
  ArrayRef<Chore> chores;
  int64_t runsPerBlock;
};
} // namespace

/// `run` counts through the whole product.
void Product::doShare(const Chore &chore, Expr run) {
  int64_t runs = divideUp(layout.slots, layout.slotsPerStrip) *
                 divideUp(result.getColumns(), layout.columnsPerBlock) *
                 runsPerBlock;
  int64_t share = divideUp(chore.maxCount, runs);
  int64_t period = llvm::bit_floor<uint64_t>(max(runs / chore.maxCount, 1));
  when(equal(run % period, 0), [&] {
    for (int64_t offset : llvm::seq(share)) {
      Expr index = run / period * share + offset;
      when(index < chore.count, [&] { chore.doPiece(index); });
    }
  });
}

void Product::addTerms(Rows &sums, Span slots, Span columns, Span terms) {
  Strip vectors = left.getStrip(slots.first).dropColumns(terms.first);
  Pointer scalars = right.at(terms.first, columns.first);
  for (int64_t k : llvm::seq(terms.size)) {
    Rows a = llvm::map_to_vector(llvm::seq(slots.size), [&](int64_t slot) {
      return vectors.load(slot, k);
    });
    for (int64_t column : llvm::seq(columns.size)) {
      Expr b = (scalars + (k * right.depthStride + column * right.columnStride))
                   .load();
      for (int64_t slot : llvm::seq(slots.size)) {
        Expr &sum = sums[column * slots.size + slot];
        sum = multiplyAdd(a[slot], b, sum);
      }
    }
  }
}

void Product::multiplyBlock(Span slots, Span columns, Expr firstRun) {
  Strip block = result.getStrip(slots.first).dropColumns(columns.first);
  Rows sums;
  for (int64_t column : llvm::seq(columns.size)) {
    for (int64_t slot : llvm::seq(slots.size)) {
      Expr old = block.load(slot, column);
      sums.push_back(accumulate ? old : old.like(0));
    }
  }
  forEachPiece(builder, left.getColumns(), RightOperand::kRun, {&sums},
               [&](Expr first, int64_t count) {
                 for (const Chore &chore : chores)
                   doShare(chore, firstRun + first / RightOperand::kRun);
                 addTerms(sums, slots, columns, {first, count});
               });
  for (auto [index, sum] : llvm::enumerate(sums))
    block.store(index % slots.size, index / slots.size, sum);
}

void Product::emit() {
  SmallVector<Expr> runsDone{Expr::constant(builder, builder.getI64Type(), 0)};
  auto multiplyStrip = [&](Expr firstSlot, int64_t slots) {
    forEachEvenPiece(builder, result.getColumns(), layout.columnsPerBlock,
                     {&runsDone}, [&](Expr firstColumn, int64_t columns) {
                       multiplyBlock({firstSlot, slots}, {firstColumn, columns},
                                     runsDone[0]);
                       runsDone[0] = runsDone[0] + runsPerBlock;
                     });
  };
  forEachPiece(builder, layout.slots, layout.slotsPerStrip, {&runsDone},
               multiplyStrip);
}

void cpu::multiply(VectorTile &result, bool accumulate, const VectorTile &left,
                   RightOperand right, ArrayRef<Chore> chores) {
  Product(result, accumulate, left, right, chores).emit();
}
