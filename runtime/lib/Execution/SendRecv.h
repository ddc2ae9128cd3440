//===- SendRecv.h - One step of a ring --------------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_SENDRECV_H
#define ATTN_RUNTIME_EXECUTION_SENDRECV_H

#include "Execution/Shipment.h"

struct attn_rt_transfer {};

namespace attn::runtime {

/// Whole views on their way to one rank, and their like from another. Unlike an
/// exchange, it takes the same time to plan in a group of any size.
class SendRecv : public attn_rt_transfer, public Shipment {
public:
  SendRecv(Execution &execution, const char *location) : execution(execution) {
    transfer.site = {location, "send_recv"};
  }

  /// See `attn_rt_transfer_start`. Nothing moves yet.
  void plan(std::span<const View *const> sources, int64_t to, int64_t from,
            int64_t dim, int64_t size);
  bool hasMessages() const {
    return !transfer.sends.empty() || !transfer.receives.empty();
  }
  void count(attn_statistics &statistics) const;

  /// Takes over the freeing of a piece of the workspace, if it sends that.
  bool adopt(Address piece);

  /// After the wait. Returns what has arrived, in pieces of the workspace.
  std::span<const View> finish();

private:
  Execution &execution;

  std::vector<View> received;
  std::vector<Address> toFree;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_SENDRECV_H
