//===- Lexer.cpp - Splits PTX into tokens ---------------------------------===//

#include "PTX/Lexer.h"

#include "Support/Fault.h"

#include <algorithm>
#include <cctype>

namespace attn::sim {

static bool isWordCharacter(unsigned char c) {
  return std::isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

/// Returns the length up to and including `closer`, or all if it is missing.
static size_t measureThrough(std::string_view text, std::string_view closer) {
  size_t position = text.find(closer, 1);
  return position == text.npos ? text.size() : position + closer.size();
}

void Lexer::skipBlanks() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//"))
      length = measureThrough(rest, "\n");
    else if (rest.starts_with("/*"))
      length = measureThrough(rest, "*/");
    else if (!std::isspace(static_cast<unsigned char>(rest.front())))
      return;
    line += std::ranges::count(rest.substr(0, length), '\n');
    rest.remove_prefix(length);
  }
}

void Lexer::advance() {
  skipBlanks();
  size_t length = 0;
  while (length < rest.size()) {
    if (isWordCharacter(rest[length]))
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  if (length == 0 && !rest.empty())
    length = rest.front() == '"' ? measureThrough(rest, "\"") : 1;
  token = rest.substr(0, length);
  rest.remove_prefix(length);
}

std::string_view Lexer::take() {
  if (token.empty())
    failExpecting("more");
  std::string_view taken = token;
  advance();
  return taken;
}

std::string_view Lexer::takeWord() {
  if (token.empty() || !isWordCharacter(token.front()))
    failExpecting("a name or a number");
  return take();
}

bool Lexer::takeIf(std::string_view expected) {
  if (token != expected)
    return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view expected) {
  if (!takeIf(expected))
    failExpecting(concat("'", expected, "'"));
}

void Lexer::skipLine() {
  for (unsigned skipped = line; line == skipped && !token.empty();)
    advance();
}

void Lexer::failExpecting(std::string_view what) const {
  failAtLine(line, "expected ", what, ", found ",
             token.empty() ? "the end" : concat("'", token, "'"));
}

} // namespace attn::sim
