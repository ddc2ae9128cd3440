//===- PreparedCalls.h - Dry runs that a context remembers ------*- C++ -*-===//
//
// A call needs a dry run of its body, which checks it and measures its
// workspace. The outcome follows from the extents and from the buffers'
// layouts, not from their contents or where they are. So a repeated call, and
// the query for its workspace, run the body only for real.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_EXECUTION_PREPAREDCALLS_H
#define ATTN_RUNTIME_EXECUTION_PREPAREDCALLS_H

#include "Execution/Execution.h"

namespace attn::runtime {

class PreparedCalls {
public:
  /// Returns the needs of `call`, from `measure` unless an equal call has come
  /// before. They last until the next `get`.
  template <typename Measure>
  Needs &get(const Call &call, Measure measure) {
    if (!makeKey(call))
      return unremembered = measure();
    if (auto known = needs.find(key); known != needs.end())
      return known->second;
    if (needs.size() >= capacity)
      needs.clear();
    return needs.emplace(key, measure()).first->second;
  }

private:
  using Key = std::vector<int64_t>;
  struct HashKey {
    size_t operator()(const Key &key) const;
  };

  /// Decoding meets a new length in every step, and would fill any table.
  static constexpr size_t capacity = 256;

  /// Writes down all that a dry run of `call` can depend on. Returns false if
  /// the call must not be remembered.
  bool makeKey(const Call &call);

  std::unordered_map<Key, Needs, HashKey> needs;
  Needs unremembered;
  /// Kept between calls, so that a repeat does not allocate it.
  Key key;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_PREPAREDCALLS_H
