//===- Matmul.cpp - Register-blocked products -----------------------------===//
//
// A strip of the left operand stays in the cache while the right operand passes
// by, a few columns at a time. Such a block of sums stays in registers for all
// its terms, which are unrolled in runs. Where only a part of a strip is used,
// its slots go one by one.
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
  Product(const Multiplier &multiplier, VectorTile &result, bool accumulate,
          const VectorTile &left, const RightOperand &right,
          ArrayRef<SideJob> sideJobs)
      : builder(result.getBuilder()), multiplier(multiplier),
        layout(result.getLayout()), result(result), accumulate(accumulate),
        left(left), right(right), sideJobs(sideJobs),
        runsPerBlock(divideUp(left.getColumns(), right.run)),
        progress(1 + sideJobs.size(), result.getIndex(0)) {}

  void emit();

private:
  /// The side jobs are paced so that `turns` such calls finish them.
  void multiplySlots(Span slots, int64_t columnsPerBlock, int64_t turns);
  void multiplyBlock(Span slots, Span columns, int64_t runs);
  void addTerms(Rows &sums, Span slots, Span columns, Span terms);
  void advanceSideJobs(int64_t runs);

  ImplicitLocOpBuilder &builder;
  const Multiplier &multiplier;
  VectorLayout layout;
  VectorTile &result;
  bool accumulate;
  const VectorTile &left;
  const RightOperand &right;
  ArrayRef<SideJob> sideJobs;
  int64_t runsPerBlock;
  /// The pieces that each side job has done, and then the runs.
  SmallVector<Expr> progress;
};

} // namespace

/// Does one run's share, if `runs` of them are to finish the jobs.
void Product::advanceSideJobs(int64_t runs) {
  for (auto [sideJob, done] : llvm::zip(sideJobs, progress)) {
    int64_t period = int64_t{1}
                     << llvm::Log2_64(max(runs / sideJob.maxCount, 1));
    when(equal(progress.back() % period, 0), {&progress}, [&] {
      Expr first = done;
      for (int64_t offset : llvm::seq(divideUp(sideJob.maxCount, runs))) {
        when(first + offset < sideJob.count,
             [&] { sideJob.doPiece(first + offset); });
        done = done + 1;
      }
    });
  }
  progress.back() = progress.back() + 1;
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
        sum = multiplier.multiplyAdd(a[slot], b, sum);
      }
    }
  }
}

void Product::multiplyBlock(Span slots, Span columns, int64_t runs) {
  Strip block = result.getStrip(slots.first).dropColumns(columns.first);
  Rows sums;
  for (int64_t column : llvm::seq(columns.size)) {
    for (int64_t slot : llvm::seq(slots.size)) {
      Expr old = block.load(slot, column);
      sums.push_back(accumulate ? old : old.like(0));
    }
  }
  auto addRun = [&](Expr first, int64_t count) {
    advanceSideJobs(runs);
    addTerms(sums, slots, columns, {first, count});
  };
  if (right.depth)
    loop(right.depth->first / right.run, right.depth->second / right.run,
         {&sums, &progress},
         [&](Expr run) { addRun(run * right.run, right.run); });
  else
    forEachPiece(builder, left.getColumns(), right.run, {&sums, &progress},
                 addRun);
  for (auto [index, sum] : llvm::enumerate(sums))
    block.store(index % slots.size, index / slots.size, sum);
}

void Product::multiplySlots(Span slots, int64_t columnsPerBlock,
                            int64_t turns) {
  int64_t runs =
      turns * divideUp(result.getColumns(), columnsPerBlock) * runsPerBlock;
  forEachEvenPiece(builder, result.getColumns(), columnsPerBlock, {&progress},
                   [&](Expr first, int64_t count) {
                     when(first < right.columns.value_or(first + 1),
                          {&progress},
                          [&] { multiplyBlock(slots, {first, count}, runs); });
                   });
}

void Product::emit() {
  Expr begin = result.getFirstSlot(), end = result.getEndSlot();
  int64_t strips = divideUp(layout.slots, layout.slotsPerStrip);
  forEachPiece(
      builder, layout.slots, layout.slotsPerStrip, {&progress},
      [&](Expr first, int64_t slots) {
        auto multiplyWhole = [&] {
          multiplySlots({first, slots}, layout.columnsPerBlock, strips);
        };
        if (!result.isLimited())
          return multiplyWhole();
        Expr low = max(first, begin), high = min(first + slots, end);
        branch(equal(high - low, slots), {&progress}, multiplyWhole, [&] {
          if (slots > 1)
            loop(low, high, {&progress}, [&](Expr slot) {
              multiplySlots({slot, 1}, layout.columnsPerSlot, /*turns=*/1);
            });
        });
      });
  for (auto [sideJob, done] : llvm::zip(sideJobs, progress))
    sideJob.finish(done);
  if (!accumulate && result.isLimited())
    result.clearSpareSlots();
}

void cpu::multiply(const Multiplier &multiplier, VectorTile &result,
                   bool accumulate, const VectorTile &left,
                   const RightOperand &right, ArrayRef<SideJob> sideJobs) {
  Product(multiplier, result, accumulate, left, right, sideJobs).emit();
}
