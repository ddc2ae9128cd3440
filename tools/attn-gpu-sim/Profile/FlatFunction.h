//===- FlatFunction.h - A function without inner scopes ---------*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_FLATFUNCTION_H
#define ATTN_SIM_PROFILE_FLATFUNCTION_H

#include "PTX/Syntax.h"

#include <unordered_map>

namespace attn::sim {

/// The body of a function, in which every name is unique.
struct FlatFunction {
  explicit FlatFunction(const Scope &body);

  bool isRegister(const std::string &name) const {
    return registerTypes.contains(name);
  }

  std::vector<Variable> variables;
  std::unordered_map<std::string, Type> registerTypes;
  /// Operations and labels.
  std::vector<Statement> code;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_FLATFUNCTION_H
