//===- KeyWalk.cpp - A block of queries meets its key tiles ---------------===//

#include "KeyWalk.h"

using namespace mlir;
using namespace mlir::attn;

void attn::walkKeys(Workgroup &workgroup, const KeyRange &range,
                    function_ref<void()> fetchQueries, KeyPhase first,
                    KeyPhase second, const Carried &carried) {
  const QueryRows &rows = range.getRows();
  auto fetch = [&](const KeyPhase &phase, Expr step, bool mayOverhang,
                   bool mayBePadded) {
    Expr key = range.getFirstKey(step);
    phase.panel.fetch(
        phase.source.getMatrix(rows.block.batch, rows.keyHead).dropRows(key),
        mayOverhang ? std::optional(range.countKeysFrom(key)) : std::nullopt,
        mayBePadded && phase.clearsPadding
            ? range.findPaddedKeys({key, workgroup.getBoolean(true)})
            : std::nullopt);
  };
  auto visit = [&](Expr begin, Expr end, bool needsMask) {
    loop(begin, end, carried, [&](Expr step) {
      KeyTile tile{range.getFirstKey(step), workgroup.getBoolean(needsMask)};
      workgroup.awaitPanels();
      fetch(second, step, /*mayOverhang=*/needsMask, /*mayBePadded=*/needsMask);
      first.compute(tile);
      workgroup.awaitPanels();
      when(step + 1 < range.getEnd(), [&] {
        fetch(first, step + 1, /*mayOverhang=*/false,
              /*mayBePadded=*/needsMask);
      });
      second.compute(tile);
    });
  };

  when(range.hasSteps(), [&] {
    fetchQueries();
    fetch(first, range.getBegin(), /*mayOverhang=*/true, /*mayBePadded=*/true);
  });
  visit(range.getBegin(), range.getMaskedEnd(), /*needsMask=*/true);
  visit(range.getMaskedEnd(), range.getEnd(), /*needsMask=*/false);
}
