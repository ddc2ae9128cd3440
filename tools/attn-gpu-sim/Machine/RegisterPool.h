//===- RegisterPool.h - The registers that setmaxnreg moves -----*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_REGISTERPOOL_H
#define ATTN_SIM_MACHINE_REGISTERPOOL_H

#include <vector>

namespace attn::sim {

/// Counts are for each thread of a warp. The pool holds only what warps of the
/// block have given up, so it starts empty, and an exit adds nothing.
class RegisterPool {
public:
  void restart(unsigned warps, unsigned registersAtLaunch);
  /// Returns false, having changed nothing, if the pool is short of registers.
  bool resize(unsigned warp, unsigned count, bool isIncrease);
  /// Throws a Fault if only some warps of a warpgroup made a change.
  void finishBlock() const;
  unsigned getSpare() const { return spare; }

private:
  /// Every count that each warp has had.
  std::vector<std::vector<unsigned>> histories;
  unsigned spare = 0;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_REGISTERPOOL_H
