//===- Lifetimes.cpp - Finds the registers that can share a slot ----------===//

#include "PTX/Lifetimes.h"

namespace attn::sim {

static void flatten(const Scope &scope,
                    std::vector<const Statement *> &statements) {
  for (const Statement &statement : scope.statements) {
    if (const auto *inner = std::get_if<Scope>(&statement))
      flatten(*inner, statements);
    else
      statements.push_back(&statement);
  }
}

LastUses findLastUses(const Scope &body) {
  std::vector<const Statement *> statements;
  flatten(body, statements);

  // Most labels only serve debug information.
  std::unordered_set<std::string_view> targets;
  for (const Statement *statement : statements) {
    if (const auto *label = std::get_if<Label>(statement))
      targets.insert(label->targets.begin(), label->targets.end());
    if (const auto *operation = std::get_if<Operation>(statement);
        operation && operation->opcode.starts_with("bra"))
      for (const Operand &operand : operation->operands)
        targets.insert(operand.name);
  }

  LastUses lastUses;
  std::unordered_map<std::string_view, unsigned> firstRegions;
  unsigned region = 0;
  for (const Statement *statement : statements) {
    if (const auto *label = std::get_if<Label>(statement))
      region += targets.contains(label->name);
    const auto *operation = std::get_if<Operation>(statement);
    if (!operation)
      continue;
    bool accumulates = operation->opcode.starts_with("wgmma.");
    forEachName(*operation, [&](const Operand &operand, bool isOverwritten) {
      auto [first, isNew] = firstRegions.try_emplace(operand.name, region);
      if (isNew ? isOverwritten && !accumulates
                : first->second == region && lastUses.contains(operand.name))
        lastUses[operand.name] = operation;
      else
        lastUses.erase(operand.name);
    });
  }
  return lastUses;
}

bool isPlainCopy(const Operation &operation) {
  return operation.opcode.starts_with("mov.") &&
         operation.operands.size() == 2 &&
         operation.operands[0].kind != Operand::List &&
         operation.operands[1].kind != Operand::List;
}

std::unordered_set<std::string> findWgmmaRegisters(const Scope &body) {
  std::vector<const Statement *> statements;
  flatten(body, statements);

  std::vector<std::string_view> worklist;
  std::unordered_multimap<std::string_view, std::string_view> copies;
  for (const Statement *statement : statements) {
    const auto *operation = std::get_if<Operation>(statement);
    if (!operation)
      continue;
    const std::vector<Operand> &operands = operation->operands;
    if (operation->opcode.starts_with("wgmma.")) {
      for (const Operand &operand : operands)
        for (const Operand &element : operand.elements)
          worklist.push_back(element.name);
    } else if (isPlainCopy(*operation) && operands[1].kind == Operand::Name) {
      copies.emplace(operands[0].name, operands[1].name);
      copies.emplace(operands[1].name, operands[0].name);
    }
  }

  std::unordered_set<std::string> names;
  while (!worklist.empty()) {
    std::string_view name = worklist.back();
    worklist.pop_back();
    if (names.emplace(name).second)
      for (auto [copy, end] = copies.equal_range(name); copy != end; ++copy)
        worklist.push_back(copy->second);
  }
  return names;
}

} // namespace attn::sim
