//===- RegisterPool.cpp - The registers that setmaxnreg moves -------------===//

#include "Machine/RegisterPool.h"

#include "Support/Chip.h"
#include "Support/Fault.h"

namespace attn::sim {

void RegisterPool::restart(unsigned warps, unsigned registersAtLaunch) {
  histories.resize(warps);
  for (std::vector<unsigned> &history : histories)
    history.assign(1, registersAtLaunch);
  spare = 0;
}

bool RegisterPool::resize(unsigned warp, unsigned count, bool isIncrease) {
  unsigned held = histories[warp].back();
  if (isIncrease ? count < held : count > held)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "cannot ",
         isIncrease ? "increase" : "decrease", " from ", held, " to ", count,
         " registers");
  if (count > held + spare)
    return false;
  spare = held + spare - count;
  histories[warp].push_back(count);
  return true;
}

void RegisterPool::finishBlock() const {
  for (unsigned warp = 0; warp < histories.size(); ++warp)
    if (unsigned first = warp - warp % warpsPerGroup;
        histories[warp] != histories[first])
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "warps ", first, " and ", warp,
           " of one warpgroup did not execute the same setmaxnreg");
}

} // namespace attn::sim
