//===- Shipment.h - Messages that leave together ----------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_SHIPMENT_H
#define ATTN_RUNTIME_EXECUTION_SHIPMENT_H

#include "Communicator/Communicator.h"

namespace attn::runtime {

class Execution;

/// The messages of one exchange or of one step of a ring. They wait until other
/// work comes, so that neighbours share a packing kernel and a transfer.
class Shipment {
public:
  static void dispatch(Execution &execution, std::span<Shipment *const> all);

  /// Makes the device's later work follow the transfer.
  void wait();

  Transfer transfer;
  /// The copies that fill the messages, and those to run while they travel.
  std::vector<StridedCopy> packing, meanwhile;

private:
  /// Shared with those that left with it. The first to wait takes it.
  std::shared_ptr<std::unique_ptr<PendingTransfer>> pending;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_SHIPMENT_H
