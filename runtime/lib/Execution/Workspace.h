//===- Workspace.h - Placing temporaries in one allocation ------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_WORKSPACE_H
#define ATTN_RUNTIME_EXECUTION_WORKSPACE_H

#include "Layout/View.h"

#include <map>

namespace attn::runtime {

/// Hands out the lowest free range. The same requests get the same offsets, so
/// a dry run measures exactly what the real one needs.
class Workspace {
public:
  Workspace(Address base, int64_t capacity) : base(base), capacity(capacity) {}

  /// Returns 0 for no bytes, which may be freed like any other address.
  Address allocate(int64_t bytes);
  void free(Address address);
  /// Whether `address` lies in the piece that starts at `piece`.
  bool holds(Address piece, Address address) const;

  int64_t getHighWater() const { return highWater; }

private:
  Address base;
  int64_t capacity;
  int64_t highWater = 0;
  std::map<int64_t, int64_t> used; ///< From the start of a range to its end.
};

/// Returns a dense view of the same shape.
View allocateLike(const View &model, Workspace &workspace);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_WORKSPACE_H
