//===- Syntax.cpp - PTX as it is written ----------------------------------===//

#include "PTX/Syntax.h"

#include <bit>
#include <map>

namespace attn::sim {

std::optional<Type> parseType(std::string_view name) {
  static const std::map<std::string_view, Type> known = {
      {"pred", types::pred},
      {"b8", {Type::Bits, 8}},
      {"b16", types::b16},
      {"b32", types::b32},
      {"b64", types::b64},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},
      {"u16x2", {Type::Unsigned, 16, 2}},
      {"s16x2", {Type::Signed, 16, 2}},
      {"f16", types::f16},
      {"f16x2", {Type::Float, 16, 2}},
      {"bf16", types::bf16},
      {"bf16x2", {Type::BFloat, 16, 2}},
      {"f32", types::f32},
      {"f32x2", {Type::Float, 32, 2}},
      {"f64", types::f64}};
  auto found = known.find(name);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> parseSpace(std::string_view name) {
  if (name == "reg")
    return Space::Register;
  if (name == "param")
    return Space::Parameter;
  if (name == "global" || name == "const")
    return Space::Global;
  // Each block is a cluster of its own.
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster")
    return Space::Shared;
  if (name == "local")
    return Space::Local;
  return std::nullopt;
}

uint64_t Literal::encodeAs(Type type) const {
  if (kind == Double && type.getBits() == 32)
    return std::bit_cast<uint32_t>(float(std::bit_cast<double>(bits)));
  if (kind == Single && type == types::f64)
    return std::bit_cast<uint64_t>(
        double(std::bit_cast<float>(uint32_t(bits))));
  return bits;
}

} // namespace attn::sim
