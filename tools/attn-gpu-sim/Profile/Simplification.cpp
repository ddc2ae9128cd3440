//===- Simplification.cpp - Making a slice quick to run -------------------===//

#include "Profile/Simplification.h"

#include "Profile/Effects.h"

#include <unordered_set>

namespace attn::sim {

static bool retries(const Statement &second, const Statement &first) {
  const auto *wait = std::get_if<Operation>(&first),
             *branch = std::get_if<Operation>(&second);
  return wait && branch && wait->opcode.starts_with("mbarrier.try_wait") &&
         !wait->guard && branch->opcode.starts_with("bra") && branch->guard &&
         branch->guard->isNegated &&
         branch->guard->name == wait->operands.front().name;
}

void removeSpinLoops(FlatFunction &flat) {
  std::vector<Statement> kept;
  std::unordered_set<std::string> targets;
  for (Statement &statement : flat.code) {
    if (!kept.empty() && retries(statement, kept.back()))
      continue;
    if (const auto *label = std::get_if<Label>(&statement))
      targets.insert(label->targets.begin(), label->targets.end());
    else if (auto &operation = std::get<Operation>(statement);
             operation.opcode.starts_with("br"))
      targets.insert(operation.operands.back().name);
    kept.push_back(std::move(statement));
  }
  std::erase_if(kept, [&](const Statement &statement) {
    const auto *label = std::get_if<Label>(&statement);
    return label && !targets.contains(label->name);
  });
  flat.code = std::move(kept);
}

void hoistInvariants(FlatFunction &flat, const Function &entry) {
  std::unordered_map<std::string, unsigned> writes;
  for (const Statement &statement : flat.code)
    if (const auto *operation = std::get_if<Operation>(&statement))
      for (const std::string &name : Effects(*operation).results)
        ++writes[name];

  std::unordered_set<std::string> invariants;
  auto isInvariant = [&](const std::string &name) {
    return writes.contains(name) ? invariants.contains(name)
                                 : !name.starts_with("%ctaid");
  };
  auto canHoist = [&](const Effects &effects) {
    bool isPure =
        effects.kind == Effects::Load
            ? std::ranges::count(entry.parameters, effects.getAddress().name,
                                 &Variable::name)
            : effects.kind <= Effects::Arithmetic;
    return isPure && !effects.operation.guard && !effects.results.empty() &&
           std::ranges::all_of(effects.values, isInvariant) &&
           std::ranges::all_of(effects.results, [&](const std::string &name) {
             return writes.at(name) == 1;
           });
  };

  Operand target;
  target.name = "#varying";
  std::vector<Statement> hoisted = {
      Operation{"bra.rerun", std::nullopt, {target}, entry.line}};
  std::vector<Statement> rest = {Label{target.name}};
  for (const Statement &statement : flat.code) {
    std::optional<Effects> effects;
    if (const auto *operation = std::get_if<Operation>(&statement))
      effects.emplace(*operation);
    bool isHoisted = effects && canHoist(*effects);
    if (isHoisted)
      invariants.insert(effects->results.begin(), effects->results.end());
    (isHoisted ? hoisted : rest).push_back(statement);
  }
  flat.code = std::move(hoisted);
  flat.code.insert(flat.code.end(), rest.begin(), rest.end());
}

} // namespace attn::sim
