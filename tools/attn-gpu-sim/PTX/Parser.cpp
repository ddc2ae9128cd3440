//===- Parser.cpp - Reads a PTX module ------------------------------------===//

#include "PTX/Lexer.h"
#include "PTX/Syntax.h"
#include "Support/Fault.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>

namespace attn::sim {
namespace {

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text) {}

  ModuleSyntax parseModule();

private:
  bool atLiteral() const;
  std::optional<Space> peekSpace() const;
  bool skipAnnotation();

  /// Parses comma-separated items, and then `closer`.
  template <typename ParseItem>
  auto parseList(std::string_view closer, ParseItem parseItem) {
    std::vector<decltype(parseItem())> items;
    if (lexer.takeIf(closer))
      return items;
    do
      items.push_back(parseItem());
    while (lexer.takeIf(","));
    lexer.expect(closer);
    return items;
  }

  Literal parseLiteral();
  uint64_t parseCount();
  Operand parseOperand();
  Variable parseQualifiers();
  Variable parseDeclarator(Variable variable);
  std::vector<Variable> parseDeclaration();
  std::vector<Variable> parseParameters();
  std::array<unsigned, 3> parseExtents();
  Statement parseLabelOrOperation();
  Scope parseScope();
  std::optional<Function> parseFunction();

  Lexer lexer;
};

} // namespace

template <typename T, typename... Base>
static bool convertWhole(std::string_view text, T &value, Base... base) {
  const char *last = text.data() + text.size();
  auto [end, error] = std::from_chars(text.data(), last, value, base...);
  return error == std::errc() && end == last;
}

static std::optional<Literal> convertLiteral(std::string_view text) {
  if (double value; text.find('.') != text.npos)
    return convertWhole(text, value)
               ? std::optional(
                     Literal{Literal::Double, std::bit_cast<uint64_t>(value)})
               : std::nullopt;
  if (text.ends_with('U'))
    text.remove_suffix(1);
  Literal literal;
  int base = text.starts_with('0') ? 8 : 10;
  char prefix = base == 8 && text.size() > 2 ? std::tolower(text[1]) : 0;
  if (prefix == 'x' || prefix == 'f' || prefix == 'd' || prefix == 'b') {
    text.remove_prefix(2);
    base = prefix == 'b' ? 2 : 16;
    if (prefix == 'f')
      literal.kind = Literal::Single;
    else if (prefix == 'd')
      literal.kind = Literal::Double;
  }
  return convertWhole(text, literal.bits, base) ? std::optional(literal)
                                                : std::nullopt;
}

bool Parser::atLiteral() const {
  std::string_view token = lexer.peek();
  return token == "-" || (!token.empty() && token[0] >= '0' && token[0] <= '9');
}

std::optional<Space> Parser::peekSpace() const {
  return lexer.peek().starts_with('.') ? parseSpace(lexer.peek().substr(1))
                                       : std::nullopt;
}

/// Skips one directive that has no effect on execution.
bool Parser::skipAnnotation() {
  if (lexer.peek() == ".loc" || lexer.peek() == ".file") {
    lexer.skipLine();
    return true;
  }
  std::string_view closer;
  if (lexer.peek() == ".pragma")
    closer = ";";
  else if (lexer.peek() == ".section")
    closer = "}";
  else
    return false;
  while (!lexer.takeIf(closer))
    lexer.take();
  return true;
}

Literal Parser::parseLiteral() {
  bool isNegative = lexer.takeIf("-");
  std::optional<Literal> literal = convertLiteral(lexer.peek());
  if (!literal)
    lexer.failExpecting("a number");
  lexer.take();
  if (isNegative && literal->kind == Literal::Integer)
    literal->bits = -literal->bits;
  else if (isNegative)
    literal->bits ^= uint64_t(1)
                     << (literal->kind == Literal::Single ? 31 : 63);
  return *literal;
}

uint64_t Parser::parseCount() { return parseLiteral().bits; }

Operand Parser::parseOperand() {
  Operand operand;
  if (atLiteral()) {
    operand.kind = Operand::Immediate;
    operand.literal = parseLiteral();
  } else if (lexer.peek() == "{" || lexer.peek() == "(") {
    operand.kind = Operand::List;
    operand.elements = parseList(lexer.take() == "{" ? "}" : ")",
                                 [&] { return parseOperand(); });
  } else if (lexer.takeIf("[")) {
    operand.kind = Operand::Memory;
    if (!atLiteral())
      operand.name = lexer.takeWord();
    if (lexer.takeIf("+") || atLiteral())
      operand.literal = parseLiteral();
    if (lexer.takeIf(",")) {
      lexer.expect("{");
      operand.elements = parseList("}", [&] { return parseOperand(); });
    }
    lexer.expect("]");
  } else {
    operand.isNegated = lexer.takeIf("!");
    operand.name = lexer.takeWord();
    if (lexer.takeIf("|")) {
      Operand pair;
      pair.kind = Operand::List;
      pair.elements = {operand, parseOperand()};
      return pair;
    }
  }
  return operand;
}

Variable Parser::parseQualifiers() {
  Variable variable;
  std::optional<Space> space = peekSpace();
  if (!space)
    lexer.failExpecting("a state space");
  lexer.take();
  variable.space = *space;
  if (lexer.takeIf(".align"))
    variable.alignment = parseCount();
  std::optional<Type> type = lexer.peek().starts_with('.')
                                 ? parseType(lexer.peek().substr(1))
                                 : std::nullopt;
  if (!type)
    lexer.failExpecting("a supported type");
  lexer.take();
  variable.type = *type;
  variable.bytes = type->getBytes();
  variable.alignment = std::max({variable.alignment, type->getBytes(), 1u});
  // What follows `.ptr` describes the pointee.
  if (lexer.takeIf(".ptr")) {
    if (peekSpace())
      lexer.take();
    if (lexer.takeIf(".align"))
      parseCount();
  }
  return variable;
}

Variable Parser::parseDeclarator(Variable variable) {
  variable.name = lexer.takeWord();
  if (lexer.takeIf("<")) {
    variable.rangeSize = parseCount();
    lexer.expect(">");
  }
  while (lexer.takeIf("[")) {
    variable.bytes *= lexer.peek() == "]" ? 0 : parseCount();
    lexer.expect("]");
  }
  if (!lexer.takeIf("="))
    return variable;
  if (lexer.takeIf("{"))
    variable.initializer = parseList("}", [&] { return parseLiteral(); });
  else
    variable.initializer = {parseLiteral()};
  variable.bytes = std::max<uint64_t>(
      variable.bytes, variable.initializer.size() * variable.type.getBytes());
  return variable;
}

std::vector<Variable> Parser::parseDeclaration() {
  Variable common = parseQualifiers();
  return parseList(";", [&] { return parseDeclarator(common); });
}

std::vector<Variable> Parser::parseParameters() {
  if (!lexer.takeIf("("))
    return {};
  return parseList(")", [&] { return parseDeclarator(parseQualifiers()); });
}

std::array<unsigned, 3> Parser::parseExtents() {
  std::array<unsigned, 3> extents = {1, 1, 1};
  for (unsigned &extent : extents) {
    extent = parseCount();
    if (!lexer.takeIf(","))
      break;
  }
  return extents;
}

Statement Parser::parseLabelOrOperation() {
  Operation operation;
  operation.line = lexer.getLine();
  if (lexer.takeIf("@"))
    operation.guard = parseOperand();
  if (lexer.peek().starts_with('.'))
    lexer.failExpecting("an instruction or a supported directive");
  operation.opcode = lexer.takeWord();
  if (lexer.takeIf(":")) {
    Label label{operation.opcode};
    if (lexer.takeIf(".branchtargets"))
      label.targets =
          parseList(";", [&] { return std::string(lexer.takeWord()); });
    return label;
  }
  operation.operands = parseList(";", [&] { return parseOperand(); });
  return operation;
}

Scope Parser::parseScope() {
  Scope scope;
  lexer.expect("{");
  while (!lexer.takeIf("}")) {
    if (skipAnnotation() || lexer.takeIf(";"))
      continue;
    if (lexer.peek() == "{")
      scope.statements.emplace_back(parseScope());
    else if (peekSpace())
      for (Variable &variable : parseDeclaration())
        scope.statements.emplace_back(std::move(variable));
    else
      scope.statements.push_back(parseLabelOrOperation());
  }
  return scope;
}

/// Returns nothing for a declaration.
std::optional<Function> Parser::parseFunction() {
  Function function;
  function.line = lexer.getLine();
  function.isKernel = lexer.take() == ".entry";
  function.results = parseParameters();
  function.name = lexer.takeWord();
  function.parameters = parseParameters();
  while (lexer.peek() != "{") {
    if (lexer.takeIf(";"))
      return std::nullopt;
    if (lexer.takeIf(".reqntid"))
      function.requiredThreads = parseExtents();
    else if (lexer.takeIf(".maxntid"))
      function.maxThreads = parseExtents();
    else if (lexer.takeIf(".minnctapersm"))
      function.minBlocks = parseCount();
    else if (lexer.takeIf(".maxnreg"))
      function.maxRegisters = parseCount();
    else if (!lexer.takeIf(".noreturn") && !skipAnnotation())
      lexer.failExpecting("a body or a supported directive");
  }
  function.body = parseScope();
  return function;
}

ModuleSyntax Parser::parseModule() {
  ModuleSyntax module;
  lexer.expect(".version");
  module.version = std::lround(10 * std::bit_cast<double>(parseLiteral().bits));
  lexer.expect(".target");
  module.target = lexer.takeWord();
  while (lexer.takeIf(","))
    lexer.takeWord();
  lexer.expect(".address_size");
  lexer.expect("64");

  while (!lexer.peek().empty()) {
    if (skipAnnotation() || lexer.takeIf(".visible") ||
        lexer.takeIf(".extern") || lexer.takeIf(".weak"))
      continue;
    if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
      if (std::optional<Function> function = parseFunction())
        module.functions.push_back(std::move(*function));
    } else {
      for (Variable &variable : parseDeclaration())
        module.variables.push_back(std::move(variable));
    }
  }
  return module;
}

ModuleSyntax parseModule(std::string_view text) {
  return Parser(text).parseModule();
}

} // namespace attn::sim
