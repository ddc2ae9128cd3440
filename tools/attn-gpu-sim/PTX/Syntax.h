//===- Syntax.h - PTX as it is written --------------------------*- C++ -*-===//
//
// The parser knows the shape of an instruction and none of their meanings.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PTX_SYNTAX_H
#define ATTN_SIM_PTX_SYNTAX_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace attn::sim {

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat, Predicate };
  Kind kind;
  uint8_t elementBits;
  /// Two for the packed types, such as f16x2.
  uint8_t elements = 1;

  unsigned getBits() const { return elementBits * elements; }
  unsigned getBytes() const { return getBits() / 8; }
  bool isInteger() const { return kind <= Signed; }
  bool isFloat() const { return kind == Float || kind == BFloat; }
  bool operator==(const Type &) const = default;
};

namespace types {
constexpr Type pred{Type::Predicate, 1};
constexpr Type b16{Type::Bits, 16};
constexpr Type b32{Type::Bits, 32};
constexpr Type b64{Type::Bits, 64};
constexpr Type f16{Type::Float, 16};
constexpr Type bf16{Type::BFloat, 16};
constexpr Type f32{Type::Float, 32};
constexpr Type f64{Type::Float, 64};
} // namespace types

enum class Space : uint8_t {
  Generic,
  Register,
  Parameter,
  Global,
  Shared,
  Local
};

/// Both take a name without its dot.
std::optional<Type> parseType(std::string_view name);
std::optional<Space> parseSpace(std::string_view name);

struct Literal {
  enum Kind : uint8_t { Integer, Single, Double };
  Kind kind = Integer;
  uint64_t bits = 0;

  uint64_t encodeAs(Type type) const;
};

struct Operand {
  enum Kind : uint8_t {
    Name,
    Immediate,
    /// `[name + literal]`, where either part may be missing. In
    /// `[name, {x, y}]`, the elements are coordinates.
    Memory,
    /// `{a, b}`, `(a, b)` or `a|b`.
    List
  };
  Kind kind = Name;
  bool isNegated = false;
  std::string name;
  Literal literal;
  std::vector<Operand> elements;
};

struct Operation {
  /// With its modifiers, such as `ld.global.v4.b32`.
  std::string opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  unsigned line = 0;
};

struct Variable {
  std::string name;
  Space space = Space::Register;
  Type type = types::b32;
  unsigned alignment = 1;
  /// Zero for an array of unknown size, which is dynamic shared memory.
  uint64_t bytes = 0;
  /// The N of `%r<N>`.
  unsigned rangeSize = 0;
  std::vector<Literal> initializer;
};

struct Label {
  std::string name;
  /// Of a `.branchtargets` table.
  std::vector<std::string> targets = {};
};

struct Scope;
using Statement = std::variant<Operation, Variable, Label, Scope>;
struct Scope {
  std::vector<Statement> statements;
};

struct Function {
  std::string name;
  bool isKernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  /// From `.reqntid` and `.maxntid`.
  std::optional<std::array<unsigned, 3>> requiredThreads, maxThreads;
  /// From `.maxnreg` and `.minnctapersm`.
  std::optional<unsigned> maxRegisters, minBlocks;
  Scope body;
  unsigned line = 0;
};

struct ModuleSyntax {
  /// Ten times the PTX version.
  unsigned version = 0;
  std::string target;
  std::vector<Variable> variables;
  /// Definitions only.
  std::vector<Function> functions;
};

/// Throws a Fault at the first thing that it does not understand.
ModuleSyntax parseModule(std::string_view text);

} // namespace attn::sim

#endif // ATTN_SIM_PTX_SYNTAX_H
