//===- Dependences.h - Which operations steer a kernel ----------*- C++ -*-===//
//
// A profile follows every warp along its real path and to its real addresses,
// but lets all floating-point arithmetic on data give zero. What then remains
// to run is a backward slice from the branches, the global addresses, and the
// stores of what needs no such arithmetic, since a later kernel may steer by
// it.
//
// The analysis ignores the order of operations. Compilers give each value a
// register of its own, so that loses little.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_DEPENDENCES_H
#define ATTN_SIM_PROFILE_DEPENDENCES_H

#include "Profile/Effects.h"
#include "Profile/FlatFunction.h"

#include <functional>
#include <span>
#include <unordered_set>

namespace attn::sim {

class Dependences {
public:
  Dependences(const FlatFunction &function, std::span<const Effects> code);

  /// Whether the operation must run as it is written.
  bool isExecuted(const Effects &effects) const;
  bool isNeeded(const std::string &name) const { return needed.contains(name); }

  /// Whether a global address is computed from a result of the operation. A
  /// choice by a predicate does not count.
  bool feedsAddress(const Effects &effects) const;
  /// Whether it stores something that comes from an atomic counter.
  bool storesTicket(const Effects &effects) const;

  /// Whether something that is needed passes through shared memory. Only then
  /// do the warps have to wait for each other.
  bool needsSharedMemory() const { return isSharedNeeded; }
  /// Whether no result is replaced by zero.
  bool isIntegerOnly() const { return blanked.empty(); }

private:
  using Names = std::unordered_set<std::string_view>;

  /// Returns the results of the sources, and all that is computed from those.
  Names spreadFrom(const std::function<bool(const Effects &)> &isSource) const;
  bool givesZero(const Effects &effects) const;
  void findAddressing(const FlatFunction &function);
  void findNeeded();

  std::span<const Effects> code;
  /// Each has the registers that depend on: any memory; a result that is
  /// replaced by zero; shared memory; an atomic update of an integer.
  Names loaded, blanked, staged, tickets;
  Names addressing, needed;
  bool isSharedNeeded = false;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_DEPENDENCES_H
