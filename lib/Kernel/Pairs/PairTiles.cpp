//===- PairTiles.cpp - Tiles of a bias and of a mask ----------------------===//

#include "PairTiles.h"

using namespace mlir;
using namespace mlir::attn;

void PairTiles::fetch(Workgroup &workgroup, const Geometry &geometry,
                      function_ref<RowRange()> rows, Locator locate,
                      Expr queryCount, Expr keyCount) {
  const LocalAttention &attention = geometry.attention;
  std::optional<RowRange> left;
  workgroup.limitRows([&] { return *(left = rows()); });
  // The columns of a tile must be neighbours in the tensor.
  if (attention.gathers() ||
      (attention.variant.has(Clause::Pages) && !attention.holdsWholePages()))
    return;

  auto fetchTile = [&](std::unique_ptr<PairTile> &tile, Clause clause,
                       const std::optional<DeviceArray> &array, double hidden) {
    if (!array ||
        !getPairDim(clause, attention.variant.clauses.get(clause).getType(),
                    kPairKey))
      return;
    if (!tile && !(tile = workgroup.createPairTile()))
      return;
    RowRange shown = tile->fetch(locate(*array), queryCount, keyCount, hidden);
    // A region might make NaN of a product that is skipped.
    if (clause == Clause::Allow || !attention.variant.score)
      workgroup.limitRows([&] { return *(left = *left & shown); });
  };
  fetchTile(allow, Clause::Allow, geometry.operands.allow, 0);
  fetchTile(bias, Clause::Bias, geometry.operands.bias, kMinusInfinity);
}

ElementReader PairTiles::readBias() const {
  if (!bias)
    return nullptr;
  return [this](Element at) { return bias->get(at); };
}

ElementReader PairTiles::readAllow() const {
  if (!allow)
    return nullptr;
  return [this](Element at) { return equal(allow->get(at), 0) ^ 1; };
}
