//===- Agreement.cpp - Ranks check that they make the same call -----------===//

#include "Execution/Agreement.h"
#include "Execution/Program.h"
#include "Support/Hash.h"

#include <algorithm>

namespace attn::runtime {

template <size_t Size>
static void setText(char (&field)[Size], std::string_view text) {
  text.copy(field, Size - 1);
}

static std::string formatMesh(const attn_program &program) {
  std::string text;
  for (auto [name, size] : std::span(program.axes, program.axis_count))
    text +=
        (text.empty() ? "" : ", ") + (name + (" = " + std::to_string(size)));
  return "<" + text + ">";
}

static std::span<const int64_t> getExtents(const Call &call) {
  return {call.extents,
          call.extents ? size_t(getExtentCount(call.function)) : 0};
}

static uint64_t hashDocuments(const Call &call) {
  Hash hash;
  for (int64_t offset : getDocumentOffsets(call.function, call.extents))
    hash.add(offset);
  return hash.get();
}

static uint64_t hashCall(const Call &call, int64_t number) {
  const attn_function &function = call.function;
  Hash hash;
  hash.add(number);
  hash.add(function.fingerprint);
  hash.add(function.name);
  hash.add(formatMesh(*function.program));
  for (auto &tensor : std::span(function.tensors, getTensorCount(function))) {
    hash.add(tensor.element_type);
    hash.add(tensor.sharding);
    for (int64_t extent : std::span(tensor.shape, tensor.dim_count))
      hash.add(extent);
  }
  for (int64_t extent : getExtents(call))
    hash.add(extent);
  hash.add(int64_t(hashDocuments(call)));
  return std::max<uint64_t>(hash.get(), 1);
}

Agreement::Agreement(Communicator &communicator, Device &device,
                     const Call &call)
    : communicator(communicator), device(device), call(call) {
  own.rank = communicator.rank;
  own.number = ++communicator.callCount;
  setText(own.function, call.function.name);
  setText(own.mesh, formatMesh(*call.function.program));
  setText(own.extents, formatShape(getExtents(call)));
}

void Agreement::reach(const Needs &needs, Address scratch) {
  own.hash = hashCall(call, own.number);
  own.documents = hashDocuments(call);
  // A lost rank is most often missed here, so errors name what it holds up.
  if (!communicator.haveRanksMet)
    compareWithAll(needs.firstSite);
  if (needs.hasBackgroundTransfers)
    communicator.prepareBackground();
  // The first call does this too, so that NCCL connects the peers then.
  if (!needs.peers.empty())
    compareWithPeers(needs, scratch);
}

void Agreement::decline(const std::string &reason) {
  if (communicator.haveRanksMet || communicator.sharesAborts())
    return;
  setText(own.refusal, reason);
  try {
    compareWithAll(Site());
  } catch (const Error &) {
    // This rank's own reason is the better one.
  }
}

/// Each round doubles the number of ranks that a rank has heard of. It keeps
/// the two extremes among their claims, so all end with the same two.
void Agreement::compareWithAll(const Site &site) {
  communicator.haveRanksMet = true;
  int64_t count = communicator.rankCount;
  Claim known[] = {own, own}, heard[2];
  for (int64_t distance = 1; distance < count; distance *= 2) {
    Transfer transfer;
    transfer.site = site;
    transfer.sends = {
        {(own.rank + distance) % count, toAddress(known), sizeof(known)}};
    transfer.receives = {{(own.rank + count - distance) % count,
                          toAddress(heard), sizeof(heard)}};
    communicator.moveOnHost(device, transfer);
    known[0] = std::ranges::min(known[0], heard[0], {}, [](const Claim &claim) {
      return std::pair(claim.hash, claim.rank);
    });
    known[1] = std::ranges::max(known[1], heard[1], {}, [](const Claim &claim) {
      return std::pair(claim.hash, -claim.rank);
    });
  }
  requireSame(known[0], known[1]);
}

void Agreement::compareWithPeers(const Needs &needs, Address scratch) {
  if (blame(needs.firstSite, [&] {
        return communicator.queueComparison(device, own.hash, needs.peers,
                                            scratch);
      }))
    return;
  std::vector<Claim> heard(needs.peers.size());
  Transfer transfer;
  transfer.site = needs.firstSite;
  for (size_t index = 0; int64_t peer : needs.peers) {
    transfer.sends.push_back({peer, toAddress(&own), sizeof(Claim)});
    transfer.receives.push_back(
        {peer, toAddress(&heard[index++]), sizeof(Claim)});
  }
  communicator.moveOnHost(device, transfer);
  for (const Claim &claim : heard)
    requireSame(own, claim);
}

void Agreement::requireSame(const Claim &first, const Claim &second) {
  if (first.hash == second.hash)
    return;
  if (first.rank > second.rank)
    return requireSame(second, first);
  auto compare = [&](const char *subject, const std::string &lhs,
                     const std::string &rhs) {
    require(lhs == rhs, "the ranks must make the same call, but rank ",
            first.rank, subject, lhs, " and rank ", second.rank, subject, rhs);
  };
  compare(" has the mesh ", first.mesh, second.mesh);
  compare(" is in call ", concat(first.number), concat(second.number));
  compare(" calls @", first.function, second.function);
  compare(" has the extents ", first.extents, second.extents);
  for (const Claim *claim : {&first, &second})
    if (claim->hash == 0)
      throw Error(ATTN_ABORTED, "rank ", claim->rank, ": ", claim->refusal);
  require(first.documents == second.documents,
          "the ranks must make the same call, but ",
          nameRanks({first.rank, second.rank}), " have different documents");
  throw Error(ATTN_INVALID_ARGUMENT, "the ranks must make the same call, but ",
              nameRanks({first.rank, second.rank}),
              " have different programs for @", first.function);
}

} // namespace attn::runtime
