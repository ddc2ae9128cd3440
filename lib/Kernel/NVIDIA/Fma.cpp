//===- Fma.cpp - Products in full f32 or f64 ------------------------------===//

#include "Fma.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

void Fma::multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                                const SharedPanel &right) const {
  int64_t chunkSize = kChunkBytes / getByteWidth(left.getElement());
  Expr ownRow = layout.getOrigin().row, zero = ownRow.like(0);
  Carried carried;
  sum.addTo(carried);
  loop(zero, zero + divideUp(left.getColumns(), chunkSize), carried,
       [&](Expr chunk) {
         auto loadChunk = [&](const SharedPanel &panel, Expr threadRow,
                              int64_t row) {
           return panel.at(threadRow, chunk * chunkSize, row, 0)
               .loadVector(chunkSize, kChunkBytes);
         };
         sum.update([&](Expr total, Element at) {
           int64_t odd = at.columnOffset % 2;
           Expr a = loadChunk(left, ownRow, at.slot * kSquare);
           Expr b =
               loadChunk(right, at.threadColumn + odd, at.columnOffset - odd);
           for (int64_t k : llvm::seq(chunkSize))
             total = attn::multiplyAdd(a.getLane(k), b.getLane(k), total);
           return total;
         });
       });
}

void Fma::multiplyAdd(Fragments &sum, Fragments &left,
                      const SharedPanel &right) const {
  const Threads &threads = layout.threads;
  int64_t pairBytes = 2 * getByteWidth(right.getElement());
  Expr firstLane = threads.getPlace().lane & -FragmentLayout::kLanesPerRow;
  Carried carried;
  sum.addTo(carried);
  // The lanes of a row take turns to hand out their columns of `left`.
  loop(firstLane.like(0), firstLane.like(FragmentLayout::kLanesPerRow), carried,
       [&](Expr turn) {
         for (int64_t square = 0; square < right.getRows(); square += kSquare) {
           for (int64_t odd : {0, 1}) {
             Rows a = llvm::map_to_vector(
                 llvm::seq(layout.slots), [&](int64_t slot) {
                   return threads.readLane(left.at(slot, square + odd),
                                           firstLane + turn);
                 });
             sum.update([&](Expr total, Element at) {
               int64_t lane = at.columnOffset % 2;
               Expr b = right
                            .at(turn * 2 + odd, at.threadColumn, square,
                                at.columnOffset - lane)
                            .loadVector(2, pairBytes);
               return attn::multiplyAdd(a[at.slot], b.getLane(lane), total);
             });
           }
         }
       });
}
