//===- AllowedColumns.cpp - A mask on a tile of scores --------------------===//

#include "AllowedColumns.h"

using namespace mlir;
using namespace mlir::attn;

void AllowedColumns::mask(Tile &scores, const TilePairs &pairs) const {
  Workgroup &workgroup = pairs.getWorkgroup();
  const TilePlace &place = pairs.getPlace();
  ElementReader isAllowed = pairs.getCondition();
  Carried carried;
  scores.addTo(carried);
  when(place.needsMask, carried, [&] {
    if (place.gathered)
      return scores.update([&](Expr score, Element at) {
        Expr holds = isAllowed(at), column = pairs.getColumn(at);
        if (!begin.empty())
          holds = holds & (begin[at.slot] <= column);
        if (!end.empty())
          holds = holds & (column < end[at.slot]);
        return select(holds, score, score.like(kMinusInfinity));
      });

    auto inTile = [&](const Rows &limits) {
      return llvm::map_to_vector(
          limits, [&](Expr limit) { return limit - place.firstColumn; });
    };
    Rows low = inTile(begin), high = inTile(end);
    Expr isCut = workgroup.getBoolean(true);
    if (isAllowed) {
      scores.update([&](Expr score, Element at) {
        return select(isAllowed(at), score, score.like(kMinusInfinity));
      });
      // Most such tiles lie inside the limits.
      Rows cuts;
      for (Expr limit : low)
        cuts.push_back(0 < limit);
      for (Expr limit : high)
        cuts.push_back(limit < workgroup.getTiling().columns);
      isCut = workgroup.inAnyRow(cuts);
    }
    when(isCut, carried, [&] {
      scores.update([&](Expr score, Element at) {
        Expr excluded = score.like(kMinusInfinity);
        if (!low.empty())
          score = select(at.isLeftOf(low[at.slot]), excluded, score);
        return high.empty()
                   ? score
                   : select(at.isLeftOf(high[at.slot]), score, excluded);
      });
    });
  });
}
