//===- AllowedColumns.cpp - A mask on a tile of scores --------------------===//

#include "AllowedColumns.h"

using namespace mlir;
using namespace mlir::attn;

void AllowedColumns::mask(Tile &scores, Expr isNeeded, Expr firstColumn,
                          const std::function<Expr(Element)> &isAllowed) const {
  Carried carried;
  scores.addTo(carried);
  when(isNeeded, carried, [&] {
    auto inTile = [&](const Rows &limits) {
      return llvm::map_to_vector(
          limits, [&](Expr limit) { return limit - firstColumn; });
    };
    Rows low = inTile(begin), high = inTile(end);
    scores.update([&](Expr score, Element at) {
      Expr excluded = score.like(kMinusInfinity);
      if (isAllowed)
        score = select(isAllowed(at), score, excluded);
      if (!low.empty())
        score = select(at.isLeftOf(low[at.slot]), excluded, score);
      return high.empty() ? score
                          : select(at.isLeftOf(high[at.slot]), score, excluded);
    });
  });
}
