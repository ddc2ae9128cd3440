//===- AtomicSum.cpp - Products added to device memory --------------------===//

#include "AtomicSum.h"

#include "InlinePtx.h"
#include "MmaSync.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

/// LLVM's atomicrmw would ask for the old value, in a loop for f32.
void nvidia::addAtomically(Pointer target, Expr value) {
  emitPtx(value.getBuilder(),
          value.getType().isF64() ? "red.global.add.f64 [$0], $1;"
                                  : "red.global.add.f32 [$0], $1;",
          {target.address, value});
}

void AtomicSum::addPiece(Fragments &piece, int64_t slots, Matrix sum,
                         Expr firstRow, Expr rowCount) const {
  // The lanes of two rows swap one of their two columns. Each instruction then
  // covers whole 32-byte sectors of one row, where it would cover half of two.
  constexpr int64_t kLanesPerRow = FragmentLayout::kLanesPerRow;
  Expr lane = threads.getPlace().lane;
  Expr ownRow = lane / kLanesPerRow, parity = ownRow % 2;
  Expr isEven = equal(parity, 0);
  Expr column = lane % kLanesPerRow * 2 + parity;
  for (int64_t slot : llvm::seq(slots)) {
    // A predicate would become a branch around each addition, so the zeros of
    // the rows that overhang go to the last row.
    auto getRow = [&](int64_t below) {
      Expr row = firstRow + ownRow - parity + (slot * kSquare + below);
      return sum.getRow(min(row, rowCount - 1)) + column;
    };
    Pointer upper = getRow(0), lower = getRow(1);
    for (int64_t square = 0; square < kSumColumnStep; square += kSquare) {
      Expr first = piece.at(slot, square), second = piece.at(slot, square + 1);
      Expr other =
          threads.shuffleXor(select(isEven, second, first), kLanesPerRow);
      addAtomically(upper + square, select(isEven, first, other));
      addAtomically(lower + square, select(isEven, other, second));
    }
  }
}

void AtomicSum::addProduct(Matrix sum, Expr rowCount, Panel &rightPanel) {
  auto &right = static_cast<SharedPanel &>(rightPanel);
  // Square pieces read shared memory least, if there are enough for all warps.
  int64_t rows = left->getColumns();
  int64_t piecesAcross = divideUp(right.getColumns(), kSumColumnStep);
  bool canBeSquare = rows % kSumColumnStep == 0 &&
                     rows / kSumColumnStep * piecesAcross >= threads.warpCount;
  int64_t pieceRows = canBeSquare ? kSumColumnStep : MmaSync::kStep;
  int64_t pieces = rows / pieceRows * piecesAcross;

  FragmentLayout layout(threads, pieceRows * threads.warpCount);
  for (int64_t first = 0; first < pieces; first += threads.warpCount) {
    Expr index = threads.getPlace().warp + first;
    when(index < pieces, [&] {
      Expr row = index / piecesAcross * pieceRows;
      Expr column = index % piecesAcross * kSumColumnStep;
      Fragments piece(layout, sum.start.element, kSumColumnStep,
                      MmaSync::kStep);
      piece.fill(0);
      MmaSync(layout).multiplyAddPiece(piece, kSumColumnStep, *left, row, right,
                                       column);
      addPiece(piece, layout.slots,
               {sum.start + column, sum.rowStride, kSumColumnStep}, row,
               rowCount);
    });
  }
}
