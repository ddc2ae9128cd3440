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

constexpr int64_t kRun = RightOperand::kRun;

namespace {
/// A range of slots or of columns. `first` is an i64.
struct Span {
  Expr first;
  int64_t size;
};

/// A side job gets `share` pieces in one of `period` runs.
struct Pace {
  int64_t share, period;
};

class Product {
public:
  Product(VectorTile &result, bool accumulate, const VectorTile &left,
          RightOperand right, ArrayRef<SideJob> sideJobs)
      : builder(result.getBuilder()), layout(result.getLayout()),
        result(result), accumulate(accumulate), left(left), right(right),
        sideJobs(sideJobs), runsPerBlock(divideUp(left.getColumns(), kRun)) {}

  void emit();

private:
  void multiplyBlock(Span slots, Span columns, Expr firstRun);
  void addTerms(Rows &sums, Span slots, Span columns, Span terms);
  Pace getPace(const SideJob &sideJob) const;
  void doShare(const SideJob &sideJob, Expr run);

  ImplicitLocOpBuilder &builder;
  VectorLayout layout;
  VectorTile &result;
  bool accumulate;
  const VectorTile &left;
  RightOperand right;
  ArrayRef<SideJob> sideJobs;
  int64_t runsPerBlock;
};
} // namespace

Pace Product::getPace(const SideJob &sideJob) const {
  int64_t runs = divideUp(layout.slots, layout.slotsPerStrip) *
                 divideUp(result.getColumns(), layout.columnsPerBlock) *
                 runsPerBlock;
  return {divideUp(sideJob.maxCount, runs),
          int64_t{1} << llvm::Log2_64(max(runs / sideJob.maxCount, 1))};
}

/// `run` counts through the whole product.
void Product::doShare(const SideJob &sideJob, Expr run) {
  auto [share, period] = getPace(sideJob);
  when(equal(run % period, 0), [&] {
    for (int64_t offset : llvm::seq(share)) {
      Expr index = run / period * share + offset;
      when(index < sideJob.count, [&] { sideJob.doPiece(index); });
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
  auto addRun = [&](Expr first, int64_t count) {
    for (const SideJob &sideJob : sideJobs)
      doShare(sideJob, firstRun + first / kRun);
    addTerms(sums, slots, columns, {first, count});
  };
  if (right.depth)
    loop(firstRun.like(0), *right.depth / kRun, {&sums},
         [&](Expr run) { addRun(run * kRun, kRun); });
  else
    forEachPiece(builder, left.getColumns(), kRun, {&sums}, addRun);
  for (auto [index, sum] : llvm::enumerate(sums))
    block.store(index % slots.size, index / slots.size, sum);
}

void Product::emit() {
  Expr usedSlots = result.countUsedSlots();
  Expr usedRuns =
      right.depth ? *right.depth / kRun : usedSlots.like(runsPerBlock);
  SmallVector<Expr> runsDone{usedRuns.like(0)};
  auto multiplyStrip = [&](Expr firstSlot, int64_t slots) {
    auto visit = [&](Expr firstColumn, int64_t columns) {
      multiplyBlock({firstSlot, slots}, {firstColumn, columns}, runsDone[0]);
      runsDone[0] = runsDone[0] + usedRuns;
    };
    when(firstSlot < usedSlots, {&runsDone}, [&] {
      forEachEvenPiece(builder, result.getColumns(), layout.columnsPerBlock,
                       {&runsDone}, visit);
    });
  };
  forEachPiece(builder, layout.slots, layout.slotsPerStrip, {&runsDone},
               multiplyStrip);

  // The shares of the runs that were left out.
  for (const SideJob &sideJob : sideJobs) {
    auto [share, period] = getPace(sideJob);
    sideJob.finish(divideUp(runsDone[0], period) * share);
  }
}

void cpu::multiply(VectorTile &result, bool accumulate, const VectorTile &left,
                   RightOperand right, ArrayRef<SideJob> sideJobs) {
  Product(result, accumulate, left, right, sideJobs).emit();
}
