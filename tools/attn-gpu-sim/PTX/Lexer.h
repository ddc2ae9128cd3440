//===- Lexer.h - Splits PTX into tokens -------------------------*- C++ -*-===//

#ifndef ATTN_SIM_PTX_LEXER_H
#define ATTN_SIM_PTX_LEXER_H

#include <string_view>

namespace attn::sim {

/// A token is a string, a punctuation mark or a word. Words include their dots,
/// so `ld.shared::cta.b32`, `%tid.x`, `.reg` and `8.7` are one each.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token; }
  unsigned getLine() const { return line; }

  std::string_view take();
  std::string_view takeWord();
  bool takeIf(std::string_view expected);
  void expect(std::string_view expected);
  /// Drops the tokens that remain on the current token's line.
  void skipLine();

  [[noreturn]] void failExpecting(std::string_view what) const;

private:
  void skipBlanks();
  void advance();

  std::string_view rest;
  std::string_view token;
  unsigned line = 1;
};

} // namespace attn::sim

#endif // ATTN_SIM_PTX_LEXER_H
