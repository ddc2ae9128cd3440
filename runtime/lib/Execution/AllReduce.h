//===- AllReduce.h - A sum that every member wants --------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_ALLREDUCE_H
#define ATTN_RUNTIME_EXECUTION_ALLREDUCE_H

#include "Execution/CopyExchange.h"
#include "Execution/SumExchange.h"

namespace attn::runtime {

/// A reduce-scatter and an all-gather over the elements in row-major order.
///
/// Ranks agree on the order of their starts but not on that of their waits, so
/// both steps begin in the start, and only the second overlaps with other work.
class AllReduce final : public Exchange {
public:
  AllReduce(Execution &execution, const char *location, const View &source,
            const View &destination, SumTypes types);

  int64_t getBytesReceived() const override;

private:
  void begin() override;
  void finish() override;

  void convert();
  void scatterAndGather();
  bool hasOwnBox(Side side, size_t member) const;

  /// Returns the elements that a member sums.
  IndexSet getShare(size_t member) const;

  SumTypes types;
  View sums = {}; ///< Dense: the destination, or else a stand-in for it.
  std::optional<SumExchange> scatter;
  std::optional<CopyExchange> gather;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_ALLREDUCE_H
