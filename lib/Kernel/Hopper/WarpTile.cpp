//===- WarpTile.cpp - A tile that each warp stores by itself --------------===//

#include "WarpTile.h"

#include "WarpSpecializedBlock.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

void hopper::WarpTile::updateAndSum(
    Rows &sums, function_ref<Expr(Expr, Element)> function) {
  update([&](Expr old, Element at) {
    Expr value = function(old, at);
    sums[at.slot] = sums[at.slot] + value;
    return value;
  });
}

void hopper::WarpTile::store(Matrix destination, Expr rowCount) {
  Expr warpRow = layout.getOrigin().warpRow;
  Threads warp{layout.threads.builder, /*warpCount=*/1};
  FragmentLayout warpLayout(warp, kWarpRows);
  int64_t width =
      kStagingBytes / kWarpRows / getByteWidth(destination.start.element);
  for (int64_t slot = 0; slot < layout.slots; slot += warpLayout.slots)
    for (int64_t first = 0; first < destination.columns; first += width) {
      Expr row = warpRow + slot * kSquare;
      Matrix strip = destination.dropRows(row).sliceColumns(first, width);
      Fragments piece(warpLayout, element, strip.columns, kSquare, getStaging);
      piece.fill(0);
      piece.update([&](Expr, Element place) {
        return at(slot + place.slot, first + place.columnOffset);
      });
      piece.store(strip, rowCount - row);
    }
}
