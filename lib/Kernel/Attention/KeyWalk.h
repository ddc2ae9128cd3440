//===- KeyWalk.h - A block of queries meets its key tiles -----------------===//
//
// The sequential schedule of the forward kernels and of the one for dQ. Tiles
// that need a mask have a loop of their own. A visit has two phases, and the
// operand of each arrives during the other.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_KEYWALK_H
#define ATTN_LIB_KERNEL_ATTENTION_KEYWALK_H

#include "Kernel/Pairs/KeyRange.h"

namespace mlir::attn {

struct KeyPhase {
  Panel &panel;
  /// K or V.
  const DeviceTensor &source;
  function_ref<void(KeyTile)> compute;
  /// Not if a mask keeps the rows that are padding from every result.
  bool clearsPadding = true;
};

/// `fetchQueries` is only run if there is a tile to visit. Without a second
/// phase, the panel of the first alternates.
void walkKeys(Workgroup &workgroup, KeyRange &range,
              function_ref<void()> fetchQueries, KeyPhase first,
              std::optional<KeyPhase> second, const Carried &carried);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_KEYWALK_H
