//===- RegisterLimit.cpp - setmaxnreg -------------------------------------===//

#include "Instructions/Families.h"

namespace attn::sim {

static constexpr unsigned registerUnit = 8;
static constexpr unsigned minRegisters = 24, maxRegisters = 256;

/// ptxas gives a kernel with setmaxnreg all that its directives allow.
static unsigned countRegistersAtLaunch(Decoder &decoder) {
  const Function &entry = decoder.builder.getEntry();
  std::optional<Dim3> threads =
      entry.requiredThreads ? entry.requiredThreads : entry.maxThreads;
  if (entry.maxRegisters)
    return (*entry.maxRegisters + registerUnit - 1) / registerUnit *
           registerUnit;
  if (!threads || !entry.minBlocks)
    decoder.refuse("it needs .maxnreg, or a thread limit and .minnctapersm");
  uint64_t resident =
      std::max<uint64_t>(getVolume(*threads) * *entry.minBlocks, 1);
  return std::min<unsigned>(
      registersPerBlock / resident / registerUnit * registerUnit, maxRegisters);
}

bool decodeRegisterLimit(Decoder &decoder) {
  if (decoder.getName() != "setmaxnreg")
    return false;
  decoder.requireAnyTarget({"sm_90a", "sm_100a", "sm_103a"});
  bool isIncrease = decoder.take("inc");
  if (!isIncrease)
    decoder.require({"dec"});
  decoder.require({"sync", "aligned", "u32"});
  uint64_t count = decoder.getImmediate(0);
  if (count < minRegisters || count > maxRegisters || count % registerUnit)
    decoder.refuse(concat("the count must be a multiple of ", registerUnit,
                          " from ", minRegisters, " to ", maxRegisters));
  decoder.builder.kernel.registersAtLaunch = countRegistersAtLaunch(decoder);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (!warp.convergeFully(lanes))
      return;
    Block &block = warp.getBlock();
    if (block.registerPool.resize(warp.getIndex(), count, isIncrease))
      block.noteProgress();
    else
      warp.retryLater();
  });
  return true;
}

} // namespace attn::sim
