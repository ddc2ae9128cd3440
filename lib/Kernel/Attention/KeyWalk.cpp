//===- KeyWalk.cpp - A block of queries meets its key tiles ---------------===//

#include "KeyWalk.h"

using namespace mlir;
using namespace mlir::attn;

void attn::walkKeys(Workgroup &workgroup, KeyRange &range,
                    function_ref<void()> fetchQueries, KeyPhase first,
                    std::optional<KeyPhase> second, const Carried &carried) {
  auto fetch = [&](const KeyPhase &phase, Expr step, bool mayOverhang,
                   bool mayBePadded) {
    Expr key = range.getFirstKey(step);
    if (!second)
      phase.panel.alternate(step);
    phase.panel.fetch(
        range.getKeys(phase.source, key, mayBePadded),
        mayOverhang ? std::optional(range.countKeysFrom(key)) : std::nullopt,
        mayBePadded && phase.clearsPadding
            ? range.findPaddedKeys({key, workgroup.getBoolean(true)})
            : std::nullopt);
  };
  auto visit = [&](Expr begin, Expr end, bool needsMask) {
    loop(begin, end, carried, [&](Expr step) {
      KeyTile tile{range.getFirstKey(step), workgroup.getBoolean(needsMask)};
      range.beginTile(tile);
      if (second) {
        workgroup.awaitPanels();
        fetch(*second, step, /*mayOverhang=*/needsMask,
              /*mayBePadded=*/needsMask);
        first.compute(tile);
      } else {
        first.panel.alternate(step);
      }
      workgroup.awaitPanels();
      when(step + 1 < range.getEnd(), [&] {
        fetch(first, step + 1, /*mayOverhang=*/false,
              /*mayBePadded=*/needsMask);
      });
      if (!second)
        first.panel.alternate(step);
      (second ? *second : first).compute(tile);
    });
  };

  when(range.hasSteps(), [&] {
    fetchQueries();
    fetch(first, range.getBegin(), /*mayOverhang=*/true, /*mayBePadded=*/true);
  });
  visit(range.getBegin(), range.getMaskedEnd(), /*needsMask=*/true);
  visit(range.getMaskedEnd(), range.getEnd(), /*needsMask=*/false);
  workgroup.limitRows(range.getRows().block.count);
}
