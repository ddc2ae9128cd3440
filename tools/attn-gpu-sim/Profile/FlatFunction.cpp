//===- FlatFunction.cpp - A function without inner scopes -----------------===//

#include "Profile/FlatFunction.h"

#include <utility>

namespace attn::sim {
namespace {

class Flattener {
public:
  explicit Flattener(FlatFunction &flat) : flat(flat) {}

  /// `renamed` has the new names of what the enclosing scopes declare.
  using Names = std::unordered_map<std::string, std::string>;
  void add(const Scope &scope, Names renamed);

private:
  void declare(Variable variable, const std::string &suffix, Names &renamed);

  FlatFunction &flat;
  unsigned scopeCount = 0;
};

} // namespace

static void rename(std::string &name, const Flattener::Names &renamed) {
  if (auto found = renamed.find(name); found != renamed.end())
    name = found->second;
}

static void rename(Operand &operand, const Flattener::Names &renamed) {
  rename(operand.name, renamed);
  for (Operand &element : operand.elements)
    rename(element, renamed);
}

void Flattener::declare(Variable variable, const std::string &suffix,
                        Names &renamed) {
  std::string stem = variable.name;
  unsigned rangeSize = std::exchange(variable.rangeSize, 0);
  for (unsigned number = 0; number < std::max(rangeSize, 1u); ++number) {
    std::string name = rangeSize ? stem + std::to_string(number) : stem;
    variable.name = name + suffix;
    if (!suffix.empty())
      renamed[name] = variable.name;
    if (variable.space == Space::Register)
      flat.registerTypes.emplace(variable.name, variable.type);
    flat.variables.push_back(variable);
  }
}

void Flattener::add(const Scope &scope, Names renamed) {
  // The outermost scope keeps its names, and none in PTX has a '#'.
  std::string suffix = scopeCount ? '#' + std::to_string(scopeCount) : "";
  ++scopeCount;
  for (const Statement &statement : scope.statements)
    if (const auto *label = std::get_if<Label>(&statement);
        label && !suffix.empty())
      renamed[label->name] = label->name + suffix;

  for (const Statement &statement : scope.statements) {
    if (const auto *inner = std::get_if<Scope>(&statement)) {
      add(*inner, renamed);
    } else if (const auto *variable = std::get_if<Variable>(&statement)) {
      declare(*variable, suffix, renamed);
    } else if (auto *label =
                   std::get_if<Label>(&flat.code.emplace_back(statement))) {
      rename(label->name, renamed);
      for (std::string &target : label->targets)
        rename(target, renamed);
    } else {
      auto &operation = std::get<Operation>(flat.code.back());
      if (operation.guard)
        rename(*operation.guard, renamed);
      for (Operand &operand : operation.operands)
        rename(operand, renamed);
    }
  }
}

FlatFunction::FlatFunction(const Scope &body) {
  Flattener(*this).add(body, {});
}

} // namespace attn::sim
