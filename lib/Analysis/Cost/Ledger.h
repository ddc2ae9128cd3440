//===- Ledger.h - A rank's account of bytes, work and time ----------------===//

#ifndef ATTN_LIB_ANALYSIS_COST_LEDGER_H
#define ATTN_LIB_ANALYSIS_COST_LEDGER_H

#include "attn/Analysis/Cost/Cost.h"

namespace mlir::attn {

/// What the cost model's interpreter reports to while it runs as one rank.
class Ledger {
public:
  struct Link {
    double getSeconds(double bytes) const {
      return latency + bytes / bandwidth;
    }

    double bandwidth, latency;
  };

  explicit Ledger(const Mesh &mesh);

  void open(int64_t ownRank);
  const RankCost &getCost() const { return cost; }
  int64_t getRank() const { return rank; }

  /// The slowest along some axes, or along those on which a peer differs.
  Link getLink(ArrayRef<StringAttr> axes) const;
  Link getLinkTo(int64_t peer) const;

  void allocate(double bytes);
  void release(double bytes);
  /// Memory that one op needs while it runs.
  void borrow(double bytes) {
    allocate(bytes);
    release(bytes);
  }
  /// The same for the messages of a collective, each of which is aligned.
  void stage(double bytes, int64_t members);

  void compute(double flops);

  /// Queues a transfer behind earlier ones, and returns when it will end.
  double transfer(double bytesReceived, double seconds);
  void waitUntil(double time) { cost.seconds = std::max(cost.seconds, time); }

private:
  Link getSlowest(function_ref<bool(const Mesh::Axis &)> isCrossed) const;

  const Mesh &mesh;
  SmallVector<Link> links;

  double flopsPerSecond;

  int64_t rank = 0;
  RankCost cost;
  double heldBytes = 0, linksBusyUntil = 0;
};

} // namespace mlir::attn

#endif // ATTN_LIB_ANALYSIS_COST_LEDGER_H
