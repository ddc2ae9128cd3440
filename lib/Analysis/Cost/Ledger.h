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
  /// The same for the messages of a collective, each of which is aligned. Those
  /// with no computation between them may all travel at once.
  void stage(double sourceBytes, double otherBytes, int64_t members);
  void freeStaging() { recent.stagedBytes = recent.sourceBytes = 0; }

  /// With several `chunks`, the collectives before and after it overlap with
  /// all but one of them.
  void compute(double flops, int64_t chunks = 1);
  /// A collective, which the rank waits for.
  void exchange(ExchangeKind kind, double bytesReceived, double seconds);

  /// Queues a transfer behind earlier ones, and returns when it will end.
  double transfer(double bytesReceived, double seconds,
                  ExchangeKind kind = ExchangeKind::SendRecv);
  void waitUntil(double time) { cost.seconds = std::max(cost.seconds, time); }

private:
  /// `pick` gives the link along an axis, or null if that is not crossed.
  Link
  getSlowest(function_ref<const Link *(const Mesh::Axis &, size_t)> pick) const;

  const Mesh &mesh;
  /// For each axis: within a node, and between two.
  SmallVector<std::array<Link, 2>> links;
  double flopsPerSecond;
  int64_t ranksPerNode;

  int64_t rank = 0;
  RankCost cost;
  double heldBytes = 0, linksBusyUntil = 0;
  /// Of the collectives since the last computation.
  struct Recent {
    double stagedBytes = 0, sourceBytes = 0, receivedBytes = 0, seconds = 0;
  } recent;
  /// How much of a later collective that computation hides: a share of each,
  /// and so many seconds in all.
  double hiddenShare = 0, spareSeconds = 0;
};

} // namespace mlir::attn

#endif // ATTN_LIB_ANALYSIS_COST_LEDGER_H
