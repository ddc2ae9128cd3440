//===- Effects.cpp - What an operation reads and writes -------------------===//

#include "Profile/Effects.h"

#include "Support/Chip.h"
#include "Support/Fault.h"

#include <cstdio>
#include <ranges>

namespace attn::sim {

static bool isAnyOf(std::string_view word,
                    std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, word);
}

static Effects::Kind classify(const Effects &effects,
                              const std::vector<Type> &types) {
  std::string_view name = effects.getName();
  if (name == "tcgen05")
    fail(CUDA_ERROR_NOT_SUPPORTED, "a profile cannot count tcgen05");
  if (isAnyOf(name, {"bra", "brx", "call", "ret", "exit", "trap"}))
    return Effects::Control;
  if (isAnyOf(name, {"bar", "barrier"}) || effects.has("mbarrier"))
    return Effects::Barrier;
  if (name == "cp" && effects.has("global") && !effects.has("prefetch"))
    return Effects::Copy;
  if (name == "ld")
    return Effects::Load;
  if (name == "st")
    return Effects::Store;
  if (isAnyOf(name, {"atom", "red"}))
    return Effects::Update;
  if (isAnyOf(name, {"mma", "wgmma", "ldmatrix"}))
    return Effects::Matrix;
  if (effects.has("sync") || name == "activemask")
    return Effects::Exchange;
  bool widens = name == "cvt" && types.size() == 2 && types[0].isFloat() &&
                types[1].isFloat() &&
                types[0].elementBits > types[1].elementBits;
  return effects.isFloat && !widens && !isAnyOf(name, {"mov", "selp", "setp"})
             ? Effects::Arithmetic
             : Effects::Lanewise;
}

static void countProduct(Effects &effects, unsigned m, unsigned n, unsigned k) {
  effects.tensorFlops = uint64_t(2) * m * n * k;
  if (effects.getName() != "wgmma")
    return;
  // Each step of k is 32 bytes deep, whatever the type.
  constexpr uint64_t rowBytes = 32;
  bool hasSharedA = effects.operation.operands[1].kind != Operand::List;
  effects.sharedBytes = rowBytes * (n + (hasSharedA ? m : 0)) / warpsPerGroup;
  effects.tensorFlops /= warpsPerGroup;
}

static void countWork(Effects &effects) {
  if (isAnyOf(effects.getName(), {"ldmatrix", "stmatrix"})) {
    const Operand &registers =
        effects.operation.operands[effects.getName() == "stmatrix"];
    effects.sharedBytes = std::max<size_t>(registers.elements.size(), 1) *
                          sizeof(uint32_t) * warpSize;
  } else if (effects.isMemoryAccess() && effects.space == Space::Shared) {
    effects.sharedBytes = uint64_t(effects.bytes) * warpSize;
  } else if (effects.kind == Effects::Matrix) {
    for (std::string_view word : effects.words)
      if (unsigned m, n, k;
          std::sscanf(std::string(word).c_str(), "m%un%uk%u", &m, &n, &k) == 3)
        countProduct(effects, m, n, k);
  }
}

static bool meetsAllLanes(const Effects &effects) {
  const Operation &operation = effects.operation;
  if (operation.guard)
    return false;
  if (effects.has("aligned") || (effects.has("bar") && !effects.has("warp")))
    return true;
  if (!effects.has("sync") || operation.operands.empty())
    return false;
  const Operand &members = operation.operands.back();
  return members.kind == Operand::Immediate &&
         uint32_t(members.literal.bits) == ~uint32_t(0);
}

static void addNames(const Operand &operand, std::vector<std::string> &names) {
  if (!operand.name.empty() && operand.name != "_")
    names.push_back(operand.name);
  for (const Operand &element : operand.elements)
    addNames(element, names);
}

Effects::Effects(const Operation &operation) : operation(operation) {
  std::vector<Type> types;
  unsigned vectorSize = 1;
  for (auto part : std::views::split(operation.opcode, '.')) {
    std::string_view word = words.emplace_back(part.begin(), part.end());
    if (std::optional<Type> type = parseType(word))
      types.push_back(*type);
    else if (isAnyOf(word, {"v2", "v4", "v8"}))
      vectorSize = word[1] - '0';
    else if (space == Space::Generic)
      space = parseSpace(word).value_or(Space::Generic);
  }
  isFloat = std::ranges::any_of(types, &Type::isFloat);
  bytes = types.empty() ? 0 : vectorSize * types.front().getBytes();
  kind = classify(*this, types);
  countWork(*this);
  converges = meetsAllLanes(*this);

  bool hasResult =
      kind == Barrier ? getName() == "mbarrier" || has("red") : kind != Control;
  for (const Operand &operand : operation.operands) {
    addNames(operand, operand.kind == Operand::Memory || kind == Copy ? places
                      : hasResult                                     ? results
                                                                      : values);
    hasResult = false;
  }
  // No register can have this name.
  const char *carry = "carry flag";
  if (has("cc"))
    results.emplace_back(carry);
  if (isAnyOf(getName(), {"addc", "subc", "madc"}))
    values.emplace_back(carry);
}

const Operand &Effects::getAddress() const {
  if (kind == Copy)
    return operation.operands[space == Space::Shared ? 1 : 0];
  return *std::ranges::find(operation.operands, Operand::Memory,
                            &Operand::kind);
}

} // namespace attn::sim
