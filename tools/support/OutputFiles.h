//===- OutputFiles.h - Writing all files or none --------------------------===//

#ifndef ATTN_TOOLS_SUPPORT_OUTPUTFILES_H
#define ATTN_TOOLS_SUPPORT_OUTPUTFILES_H

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

namespace attn::tools {

/// The message of an error, which starts with the file's name.
using Problem = std::optional<std::string>;

/// The outputs of a tool. Files are written beside their destinations and then
/// renamed. Links are followed, and `-` is a standard stream.
class OutputFiles {
public:
  using Writer = std::function<void(std::ostream &)>;
  /// Tells from its content whether this tool has written a file.
  using Recognizer = std::function<bool(const std::filesystem::path &)>;

  OutputFiles(std::vector<std::string> inputs, Recognizer isGenerated)
      : inputs(std::move(inputs)), isGenerated(std::move(isGenerated)) {}
  OutputFiles(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Refuses an input, an earlier name, and what can be seen not to be
  /// writable.
  [[nodiscard]] Problem add(const std::string &name);

  /// Uses the first writer for the first name, and so on. Only an empty or a
  /// generated file is replaced, and it keeps its mode.
  [[nodiscard]] Problem commit(const std::vector<Writer> &writers);

private:
  struct File {
    std::string name;
    /// Both are empty for a device or a pipe, which must not be replaced.
    std::filesystem::path destination = {}, temporary = {};
  };

  Problem writeTemporary(const File &file, const Writer &writer) const;

  std::vector<std::string> inputs;
  Recognizer isGenerated;
  std::vector<File> files;
};

} // namespace attn::tools

#endif // ATTN_TOOLS_SUPPORT_OUTPUTFILES_H
