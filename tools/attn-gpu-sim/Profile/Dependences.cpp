//===- Dependences.cpp - Which operations steer a kernel ------------------===//

#include "Profile/Dependences.h"

#include <ranges>

namespace attn::sim {

using Names = std::unordered_set<std::string_view>;

static bool hasAny(const Names &set, const std::vector<std::string> &names) {
  return std::ranges::any_of(
      names, [&](const std::string &name) { return set.contains(name); });
}

static void addAll(Names &set, const std::vector<std::string> &names) {
  set.insert(names.begin(), names.end());
}

/// Visits the operations over and over, until that adds nothing to `set`.
template <typename Code, typename Visit>
static void saturate(const Names &set, Code code, Visit visit) {
  size_t before = 0;
  do {
    before = set.size();
    std::ranges::for_each(code, visit);
  } while (set.size() != before);
}

Dependences::Dependences(const FlatFunction &function,
                         std::span<const Effects> code)
    : code(code) {
  loaded = spreadFrom([](const Effects &effects) {
    return effects.kind == Effects::Matrix ||
           (effects.isMemoryAccess() && effects.space != Space::Parameter);
  });
  blanked =
      spreadFrom([&](const Effects &effects) { return givesZero(effects); });
  // Results pass through shared memory on their way out, and look like integers
  // when they are loaded from there.
  if (!isIntegerOnly())
    staged = spreadFrom([](const Effects &effects) {
      return effects.mayAccess(Space::Shared);
    });
  tickets = spreadFrom([](const Effects &effects) {
    return effects.kind == Effects::Update && !effects.isFloat;
  });
  findAddressing(function);
  findNeeded();
  // Needing shared memory makes its stores and the barriers run too.
  if (isSharedNeeded)
    findNeeded();
}

Names Dependences::spreadFrom(
    const std::function<bool(const Effects &)> &isSource) const {
  Names reached;
  saturate(reached, code, [&](const Effects &effects) {
    if (isSource(effects) || hasAny(reached, effects.values))
      addAll(reached, effects.results);
  });
  return reached;
}

bool Dependences::givesZero(const Effects &effects) const {
  return effects.kind == Effects::Matrix ||
         (effects.kind == Effects::Update && effects.isFloat) ||
         (effects.kind == Effects::Arithmetic &&
          hasAny(loaded, effects.values));
}

bool Dependences::isExecuted(const Effects &effects) const {
  if (givesZero(effects))
    return false;
  switch (effects.kind) {
  case Effects::Control:
    return true;
  case Effects::Barrier:
    return isSharedNeeded;
  case Effects::Update:
    return isSharedNeeded || effects.space != Space::Shared;
  case Effects::Store:
    if (effects.space == Space::Shared)
      return isSharedNeeded && !hasAny(blanked, effects.values);
    return !effects.accessesGlobal() ||
           !(hasAny(blanked, effects.values) || hasAny(staged, effects.values));
  default:
    return hasAny(needed, effects.results);
  }
}

void Dependences::findNeeded() {
  saturate(needed, std::views::reverse(code), [&](const Effects &effects) {
    if (effects.mayAccess(Space::Shared) ||
        (effects.kind == Effects::Barrier && effects.has("red")))
      isSharedNeeded |= hasAny(needed, effects.results);
    bool runs = isExecuted(effects);
    bool isCounted = effects.accessesGlobal() || effects.tensorFlops;
    if (runs)
      addAll(needed, effects.values);
    if (runs || effects.accessesGlobal())
      addAll(needed, effects.places);
    if (effects.operation.guard &&
        (runs || isCounted || hasAny(needed, effects.results)))
      needed.insert(effects.operation.guard->name);
  });
}

void Dependences::findAddressing(const FlatFunction &function) {
  saturate(addressing, std::views::reverse(code), [&](const Effects &effects) {
    if (effects.accessesGlobal())
      addAll(addressing, effects.places);
    if (effects.isMemoryAccess() || !hasAny(addressing, effects.results))
      return;
    for (const std::string &name : effects.values)
      if (function.isRegister(name) &&
          function.registerTypes.at(name) != types::pred)
        addressing.insert(name);
  });
}

bool Dependences::feedsAddress(const Effects &effects) const {
  return hasAny(addressing, effects.results);
}

bool Dependences::storesTicket(const Effects &effects) const {
  return effects.kind == Effects::Store && hasAny(tickets, effects.values);
}

} // namespace attn::sim
