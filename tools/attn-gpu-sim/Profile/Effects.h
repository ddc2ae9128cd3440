//===- Effects.h - What an operation reads and writes -----------*- C++ -*-===//
//
// This goes by the syntax alone. An instruction that it does not know computes
// its first operand from the others, so a new family of those needs no change.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_EFFECTS_H
#define ATTN_SIM_PROFILE_EFFECTS_H

#include "PTX/Syntax.h"

#include <algorithm>

namespace attn::sim {

struct Effects {
  enum Kind {
    /// Each lane computes on its own.
    Lanewise,
    /// The same in floating point, other than to compare, choose or widen.
    Arithmetic,
    /// Lanes read each other's registers.
    Exchange,
    /// A product on the tensor cores, or a load of its operands.
    Matrix,
    Load,
    Store,
    /// `atom` and `red`.
    Update,
    /// An asynchronous copy between global and shared memory.
    Copy,
    /// A named barrier or an mbarrier.
    Barrier,
    Control
  };

  explicit Effects(const Operation &operation);

  std::string_view getName() const { return words.front(); }
  bool has(std::string_view word) const {
    return std::ranges::count(words, word);
  }
  bool isMemoryAccess() const { return kind >= Load && kind <= Copy; }
  bool mayAccess(Space wanted) const {
    return isMemoryAccess() && (space == wanted || space == Space::Generic);
  }
  bool accessesGlobal() const {
    return kind == Copy || mayAccess(Space::Global);
  }
  /// The operand with the address, which for a copy is the global one.
  const Operand &getAddress() const;

  const Operation &operation;
  Kind kind = Lanewise;
  /// The parts of the opcode.
  std::vector<std::string_view> words;
  /// The first that the opcode names, which for a copy is its destination.
  Space space = Space::Generic;
  bool isFloat = false;
  /// Of each lane, for a load, a store or an update.
  unsigned bytes = 0;
  /// One warp's share, if all of its lanes take part.
  uint64_t tensorFlops = 0, sharedBytes = 0;
  /// Whether all lanes of the warp meet here.
  bool converges = false;

  std::vector<std::string> results;
  /// The names that it reads: those that say where an access goes and how
  /// large it is, and the others. The guard is in neither.
  std::vector<std::string> places, values;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_EFFECTS_H
