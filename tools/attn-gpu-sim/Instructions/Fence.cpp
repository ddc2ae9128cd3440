//===- Fence.cpp - fence and membar ---------------------------------------===//
//
// Every access is visible at once, so most fences do nothing. The one for the
// async proxy is recorded, because wgmma and bulk copies insist on it.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"

namespace attn::sim {

static void decodeProxyFence(Decoder &decoder) {
  decoder.requireTarget(90);
  decoder.require({"async"});
  if (decoder.takeSpace() == Space::Global)
    return;
  decoder.emit([](Warp &warp, LaneMask lanes) {
    warp.getBlock().ordering.fenceProxy(warp.getIndex(),
                                        warp.withExitedLanes(lanes));
  });
}

bool decodeFence(Decoder &decoder) {
  // A kernel never starts before the one ahead of it has ended.
  if (decoder.isAnyOf({"griddepcontrol"})) {
    decoder.requireTarget(90);
    if (!decoder.take("wait"))
      decoder.require({"launch_dependents"});
    return true;
  }
  if (!decoder.isAnyOf({"fence", "membar"}))
    return false;
  if (decoder.take("proxy")) {
    decodeProxyFence(decoder);
  } else if (decoder.take("mbarrier_init")) {
    decoder.requireTarget(90);
    decoder.require({"release", "cluster"});
  } else {
    takeMemoryHints(decoder);
  }
  return true;
}

} // namespace attn::sim
