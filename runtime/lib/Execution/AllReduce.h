//===- AllReduce.h - A sum that every member wants --------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_ALLREDUCE_H
#define ATTN_RUNTIME_EXECUTION_ALLREDUCE_H

#include "Execution/CopyExchange.h"
#include "Execution/SumExchange.h"

namespace attn::runtime {

/// A reduce-scatter and an all-gather over the elements in row-major order.
class AllReduce final : public Exchange {
public:
  AllReduce(Execution &execution, const char *location, const View &source,
            const View &destination, SumTypes types);

  /// Adds up this rank's share, and starts the gather.
  void advance() override;
  int64_t getBytesReceived() const override;

private:
  void begin() override;
  void finish() override;

  void convert();
  void startScatter();
  bool hasOwnBox(Side side, size_t member) const;

  /// Returns the elements that a member sums.
  IndexSet getShare(size_t member) const;

  SumTypes types;
  View sums = {}; ///< Dense: the destination, or else a stand-in for it.
  std::optional<SumExchange> scatter;
  std::optional<CopyExchange> gather;
  bool hasAdvanced = false;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_ALLREDUCE_H
