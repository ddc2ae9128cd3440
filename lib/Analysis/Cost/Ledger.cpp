//===- Ledger.cpp - A rank's account of bytes, work and time --------------===//

#include "Ledger.h"

#include "attn/Analysis/Cost/Chunks.h"

using namespace mlir;
using namespace mlir::attn;

/// About what attention reaches on an A100.
constexpr double kUsualFlops = 2e14;

/// The runtime aligns its temporaries, and leaves gaps between them. The gaps
/// under a ring's blocks of changing sizes come to about a seventh, so allowing
/// a quarter errs high.
constexpr double kAlignment = 256, kAllowanceForGaps = 1.25;

Ledger::Ledger(const Mesh &mesh)
    : mesh(mesh),
      flopsPerSecond(
          getAmount(mesh.getFigure(AttnDialect::kFlops)).value_or(kUsualFlops)),
      ranksPerNode(mesh.getRanksPerNode().value_or(mesh.countRanks())) {
  for (const Mesh::Axis &axis : mesh.getAxes()) {
    auto read = [&](bool crossesNodes) -> Link {
      LinkAttr link = mesh.getLink(axis, crossesNodes);
      return {link.getBandwidth().getValueAsDouble(),
              link.getLatency().getValueAsDouble()};
    };
    links.push_back({read(false), read(true)});
  }
}

void Ledger::open(int64_t ownRank) {
  rank = ownRank;
  cost = {};
  recent = {};
  heldBytes = linksBusyUntil = hiddenShare = spareSeconds = 0;
}

Ledger::Link Ledger::getSlowest(
    function_ref<const Link *(const Mesh::Axis &, size_t)> pick) const {
  Link slowest{std::numeric_limits<double>::infinity(), 0};
  for (auto [index, axis] : llvm::enumerate(mesh.getAxes()))
    if (const Link *link = pick(axis, index))
      slowest = {std::min(slowest.bandwidth, link->bandwidth),
                 std::max(slowest.latency, link->latency)};
  return slowest;
}

Ledger::Link Ledger::getLink(ArrayRef<StringAttr> axes) const {
  return getSlowest([&](const Mesh::Axis &axis, size_t index) {
    return llvm::is_contained(axes, axis.name)
               ? &links[index][mesh.crossesNodes(axis)]
               : nullptr;
  });
}

Ledger::Link Ledger::getLinkTo(int64_t peer) const {
  bool crossesNodes = peer / ranksPerNode != rank / ranksPerNode;
  return getSlowest([&](const Mesh::Axis &axis, size_t index) {
    return axis.getCoordinate(peer) != axis.getCoordinate(rank)
               ? &links[index][crossesNodes]
               : nullptr;
  });
}

static double align(double bytes) {
  return std::ceil(bytes / kAlignment) * kAlignment;
}

void Ledger::allocate(double bytes) {
  heldBytes += align(bytes);
  cost.peakBytes = std::max(cost.peakBytes, heldBytes * kAllowanceForGaps);
}

void Ledger::release(double bytes) {
  heldBytes -= align(bytes);
  // Transfers in a row are in flight together, and keep their sources.
  recent.stagedBytes += std::min(bytes, std::exchange(recent.sourceBytes, 0));
}

void Ledger::stage(double sourceBytes, double otherBytes, int64_t members) {
  double bytes = sourceBytes + otherBytes;
  recent.sourceBytes = sourceBytes;
  recent.stagedBytes += bytes;
  borrow(bytes == 0 ? 0 : recent.stagedBytes + (members - 1) * kAlignment);
}

void Ledger::compute(double flops, int64_t chunks) {
  double seconds = flops / flopsPerSecond;
  hiddenShare = recent.receivedBytes < kLeastPipelinedBytes
                    ? 0
                    : 1 - 1 / static_cast<double>(chunks);
  double hidden = hiddenShare * std::min(recent.seconds, seconds);
  spareSeconds = hiddenShare * seconds - hidden;
  recent = {};
  cost.flops += flops;
  cost.seconds += seconds - hidden;
}

void Ledger::exchange(ExchangeKind kind, double bytesReceived, double seconds) {
  double hidden = std::min(hiddenShare * seconds, spareSeconds);
  spareSeconds -= hidden;
  recent.receivedBytes += bytesReceived;
  recent.seconds += seconds - hidden;
  waitUntil(transfer(bytesReceived, seconds - hidden, kind));
}

double Ledger::transfer(double bytesReceived, double seconds,
                        ExchangeKind kind) {
  cost.bytesByKind[llvm::to_underlying(kind)] += bytesReceived;
  cost.bytesReceived += bytesReceived;
  linksBusyUntil = std::max(linksBusyUntil, cost.seconds) + seconds;
  return linksBusyUntil;
}
