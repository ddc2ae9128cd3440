//===- Lifetimes.h - Finds the registers that can share a slot --*- C++ -*-===//
//
// Compilers write thousands of virtual registers, most of them for a moment.
// Reusing their slots keeps a warp's register file in the host's cache.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PTX_LIFETIMES_H
#define ATTN_SIM_PTX_LIFETIMES_H

#include "PTX/Syntax.h"

#include <unordered_map>
#include <unordered_set>

namespace attn::sim {

/// Calls `visit(operand, isOverwritten)` for each mention of a name, sources
/// first.
template <typename Visit>
void forEachName(const Operation &operation, Visit visit) {
  if (operation.guard)
    visit(*operation.guard, false);
  for (size_t index = operation.operands.size(); index-- > 0;) {
    const Operand &operand = operation.operands[index];
    bool isOverwritten =
        index == 0 && !operation.guard && operand.kind != Operand::Memory;
    if (!operand.name.empty())
      visit(operand, isOverwritten);
    for (const Operand &element : operand.elements)
      if (!element.name.empty())
        visit(element, isOverwritten);
  }
}

using LastUses = std::unordered_map<std::string, const Operation *>;

/// Covers the names that are written and then used with no branch target in
/// between. Any other must keep its slot.
LastUses findLastUses(const Scope &body);

/// Whether this is a `mov` between two scalar operands.
bool isPlainCopy(const Operation &operation);

/// The names that a wgmma has as accumulator or as A, and all that plain copies
/// connect with them.
std::unordered_set<std::string> findWgmmaRegisters(const Scope &body);

} // namespace attn::sim

#endif // ATTN_SIM_PTX_LIFETIMES_H
