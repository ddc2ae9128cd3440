//===- DeviceTensor.cpp - Where a tile of rows is stored, and how ---------===//

#include "DeviceTensor.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

RowMap RowMap::getConsecutive(Expr sequence, std::optional<Expr> origin) {
  return {sequence, [=](Expr row) -> RowPlace {
            if (!origin)
              return {sequence, row};
            return {sequence.like(0),
                    row + origin->to(getElementTypeOrSelf(row))};
          }};
}

int64_t RowMap::countTogether(int64_t tileRows) const {
  return std::gcd(pageRows, tileRows);
}

Matrix DeviceTensor::getTile(const RowMap &map, Expr head, Expr first,
                             int64_t tileRows) const {
  int64_t together = map.countTogether(tileRows);
  auto find = [=, find = map.find](Expr row) {
    return find(first + row.to(first.getType()));
  };
  Matrix tile;
  if (together == tileRows) {
    RowPlace place = map.find(first);
    tile = getMatrix(place.entry, head).dropRows(place.row);
  } else {
    tile = getMatrix(head.like(0), head);
    tile.rowsTogether = together;
    tile.locateRow = [find, strides = strides](Expr row) {
      RowPlace place = find(row);
      return place.entry * strides[kBatchDim] +
             place.row.toUnsigned(place.entry.getType()) * strides[kRowDim];
    };
  }
  tile.holdsE4M3 = holdsE4M3;
  if (scales)
    tile.locateScale = [find, head, all = *scales,
                        sequence = map.sequence](Expr row) {
      if (all.strides.size() != kFeatureDim)
        return all.at({sequence, head});
      RowPlace place = find(row);
      return all.at({place.entry, head, place.row});
    };
  return tile;
}

Matrix RowBlock::of(const DeviceTensor &tensor) const {
  RowPlace place = getMap().find(first);
  Matrix rows = tensor.getMatrix(place.entry, head).dropRows(place.row);
  if (piece && Value(tensor.stackStride))
    rows.start =
        rows.start + piece->toUnsigned(batch.getType()) * tensor.stackStride;
  return rows;
}
