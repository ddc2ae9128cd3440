//===- Options.h - The command line of attn-run -----------------*- C++ -*-===//

#ifndef ATTN_RUN_OPTIONS_H
#define ATTN_RUN_OPTIONS_H

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace attn::run {

struct Options {
  /// `words` does not include the program's name.
  static Options parse(std::span<const char *const> words);

  /// The value of an --input, or of a --shape.
  struct Input {
    std::string text;
    bool isShape = false;
  };

  /// What --help or --version prints, in place of a run.
  std::string answer;
  std::string file;
  std::string targets; ///< Separated by commas; empty if not given.
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::string statistics; ///< Empty if not given.
  int repeat = 1;
  bool usesMpi = false;
  std::optional<std::chrono::duration<double>> timeout;
};

} // namespace attn::run

#endif // ATTN_RUN_OPTIONS_H
