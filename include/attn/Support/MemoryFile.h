//===- MemoryFile.h - A file for another tool, on no disk -----------------===//

#ifndef ATTN_SUPPORT_MEMORYFILE_H
#define ATTN_SUPPORT_MEMORYFILE_H

#include "mlir/IR/Location.h"

namespace mlir::attn {

/// A file that is in no folder, so that it cannot be left behind, however the
/// process ends. Failures are reported at `loc`.
class MemoryFile {
public:
  explicit MemoryFile(Location loc) : loc(loc) {}
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile();

  LogicalResult create(StringRef content = "");
  FailureOr<std::string> read() const;
  std::string getPath() const { return getPath(descriptor); }

  /// A path that opens `descriptor`, in this process and in its children.
  static std::string getPath(int descriptor);

private:
  Location loc;
  int descriptor = -1;
};

} // namespace mlir::attn

#endif // ATTN_SUPPORT_MEMORYFILE_H
