//===- Ledger.cpp - A rank's account of bytes, work and time --------------===//

#include "Ledger.h"

using namespace mlir;
using namespace mlir::attn;

/// About what attention reaches on an A100.
constexpr double kUsualFlops = 2e14;

/// The runtime aligns its temporaries, and leaves gaps between them. The gaps
/// under a ring's blocks of changing sizes come to about a seventh, so allowing
/// a quarter errs high.
constexpr double kAlignment = 256, kAllowanceForGaps = 1.25;

Ledger::Ledger(const Mesh &mesh)
    : mesh(mesh), flopsPerSecond(getAmount(mesh.getFigure(AttnDialect::kFlops))
                                     .value_or(kUsualFlops)) {
  auto given =
      dyn_cast_if_present<DictionaryAttr>(mesh.getFigure(AttnDialect::kLinks));

  for (const Mesh::Axis &axis : mesh.getAxes()) {
    LinkAttr link = given ? given.getAs<LinkAttr>(axis.name) : nullptr;
    if (!link)
      link = LinkAttr::getNamed(axis.name.getContext(), "nvlink");
    links.push_back({link.getBandwidth().getValueAsDouble(),
                     link.getLatency().getValueAsDouble()});
  }
}

void Ledger::open(int64_t ownRank) {
  rank = ownRank;
  cost = {};
  heldBytes = linksBusyUntil = 0;
}

Ledger::Link
Ledger::getSlowest(function_ref<bool(const Mesh::Axis &)> isCrossed) const {
  Link slowest{std::numeric_limits<double>::infinity(), 0};
  for (auto [axis, link] : llvm::zip_equal(mesh.getAxes(), links))
    if (isCrossed(axis))
      slowest = {std::min(slowest.bandwidth, link.bandwidth),
                 std::max(slowest.latency, link.latency)};
  return slowest;
}

Ledger::Link Ledger::getLink(ArrayRef<StringAttr> axes) const {
  return getSlowest([&](const Mesh::Axis &axis) {
    return llvm::is_contained(axes, axis.name);
  });
}

Ledger::Link Ledger::getLinkTo(int64_t peer) const {
  return getSlowest([&](const Mesh::Axis &axis) {
    return axis.getCoordinate(peer) != axis.getCoordinate(rank);
  });
}

static double align(double bytes) {
  return std::ceil(bytes / kAlignment) * kAlignment;
}

void Ledger::allocate(double bytes) {
  heldBytes += align(bytes);
  cost.peakBytes = std::max(cost.peakBytes, heldBytes * kAllowanceForGaps);
}

void Ledger::release(double bytes) { heldBytes -= align(bytes); }

void Ledger::stage(double bytes, int64_t members) {
  borrow(bytes == 0 ? 0 : bytes + (members - 1) * kAlignment);
}

void Ledger::compute(double flops) {
  cost.flops += flops;
  cost.seconds += flops / flopsPerSecond;
}

double Ledger::transfer(double bytesReceived, double seconds) {
  cost.bytesReceived += bytesReceived;
  linksBusyUntil = std::max(linksBusyUntil, cost.seconds) + seconds;
  return linksBusyUntil;
}
