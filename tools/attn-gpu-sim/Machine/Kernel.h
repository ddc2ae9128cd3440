//===- Kernel.h - A kernel, decoded for execution ---------------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_KERNEL_H
#define ATTN_SIM_MACHINE_KERNEL_H

#include "Support/Chip.h"

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace attn::sim {

class Warp;

/// One bit for each lane of a warp.
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

template <typename Visit>
void forEachBit(uint32_t mask, Visit visit) {
  for (; mask; mask &= mask - 1)
    visit(unsigned(std::countr_zero(mask)));
}

template <typename T>
using PerLane = std::array<T, warpSize>;

/// A byte offset into a warp's register file. A slot is a LaneMask for a
/// predicate, and otherwise 32 values of 64 bits or of 32 bits; narrower values
/// are extended. Immediates and special registers have slots as well, so that
/// an instruction knows only one kind of operand.
using Slot = uint32_t;

/// Executes an instruction for the given lanes, of which there is at least one.
using Action = std::function<void(Warp &, LaneMask)>;

struct Instruction {
  Action action;
  Slot guard;
  /// All ones for `@!p`.
  LaneMask guardInversion;
  unsigned line;
};

struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  unsigned dynamicSharedBytes;
};

/// What the special registers are computed from.
struct ThreadPosition {
  const LaunchShape &shape;
  Dim3 blockIndex;
  unsigned thread;
};

inline uint64_t getVolume(Dim3 extents) {
  return uint64_t(extents[0]) * extents[1] * extents[2];
}

template <typename Index>
Dim3 delinearize(Index index, Dim3 extents) {
  return {unsigned(index % extents[0]),
          unsigned(index / extents[0] % extents[1]),
          unsigned(index / extents[0] / extents[1])};
}

std::string toString(Dim3 value);

struct Kernel {
  struct Parameter {
    unsigned offset, bytes;
  };
  struct Constant {
    Slot slot;
    unsigned bits;
    uint64_t value;
  };
  struct SpecialRegister {
    uint32_t (*compute)(const ThreadPosition &);
    bool dependsOnBlock = false;
    Slot slot = 0;
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::optional<Dim3> requiredThreads, maxThreads;

  /// With all calls inlined. One line of PTX may take several instructions.
  std::vector<Instruction> code;
  /// The PTX opcode of each instruction.
  std::vector<std::string> opcodes;
  /// The position in `code` of each label.
  std::vector<unsigned> labels;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specialRegisters;

  unsigned registerBytes = 0;
  /// The registers that WgmmaQueue follows.
  unsigned watchedRegisters = 0;
  /// Of each thread. Only a kernel with setmaxnreg has a known number.
  unsigned registersAtLaunch = 0;
  unsigned parameterBytes = 0;
  unsigned localBytes = 0;
  /// Includes the padding that aligns dynamic shared memory.
  unsigned staticSharedBytes = 0;
  /// Whether results may depend on the order in which blocks run.
  bool hasAtomics = false;
  /// Whether it has any tcgen05.fence. It then needs all of them.
  bool fencesTensorMemory = false;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_KERNEL_H
