//===- ForwardOperands.h - Q, K, V and the bias of a forward kernel -------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_FORWARDOPERANDS_H
#define ATTN_LIB_KERNEL_HOPPER_FORWARDOPERANDS_H

#include "BiasTiles.h"
#include "Kernel/Attention/Forward.h"

namespace mlir::attn::hopper {

class ForwardOperands {
public:
  /// Panels are padded to a multiple of `columnStep`.
  ForwardOperands(ForwardKernel &kernel, Channel::Reader keyReader,
                  Channel::Reader valueReader, int64_t columnStep = 1);

  /// The whole role of the producer.
  void produce();

  /// For all consumers, if there is no channel of queries. That is so for rows
  /// that are packed or must be narrowed, which TMA cannot do.
  void fetchQueries(const QueryRows &rows);
  nvidia::SharedPanel getQueries() const {
    return queries ? queries->getPanel() : *ownQueries;
  }

  /// For the readers of V. The mask takes care of padding in K, but not there.
  /// The first comes before the first step.
  void clearSpareValues(const KeyRange &range);
  void clearPaddedValues(const KeyRange &range, Expr step);

  ForwardKernel &kernel;
  WarpSpecializedBlock &block;
  /// Whether the products are in e4m3.
  bool hasEightBits;
  Channel keys, values;
  BiasTiles bias;
  std::optional<Channel> queries;

private:
  void narrowQueries(const QueryRows &rows);

  std::optional<nvidia::SharedPanel> ownQueries;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_FORWARDOPERANDS_H
