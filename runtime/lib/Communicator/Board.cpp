//===- Board.cpp - Watching queued work from the host ---------------------===//

#include "Communicator/Board.h"
#include "Support/Hash.h"

namespace attn::runtime {

static constexpr char boardKernelPtx[] =
#include "BoardKernel.ptx.inc"
    ;

/// A word holds a call's hash, a bit that is always set, and the rank.
static constexpr uint64_t rankBits = 0xffff, setBit = rankBits + 1;

static attn_rt_kernel getCompareKernel() {
  return getEmbeddedKernel<boardKernelPtx>("attn_compare", /*threads=*/32);
}

Board::Board(Gpu &gpu, int64_t rank)
    : rank(rank), memory(gpu.allocateMapped(sizeof(Notes))),
      notes(static_cast<Notes *>(memory.onHost.get())) {
  gpu.load(getCompareKernel());
}

size_t Board::getSlot(const Site &site) {
  // By content, since a library's addresses may be reused.
  Hash hash;
  hash.add(site.location);
  hash.add(site.collective);
  std::lock_guard lock(mutex);
  auto [entry, isNew] = slotsByHash.try_emplace(
      hash.get(), std::min(slots.size(), slotCount - 1));
  if (isNew && slots.size() < slotCount)
    slots.push_back(
        {slots.size() + 1 == slotCount ? "a collective" : concat(site)});
  return entry->second;
}

void Board::await(CudaDevice &device, const Fence &fence, const Site &site,
                  bool stopsOnAbort) {
  Address note = memory.onDevice + offsetof(Notes, waits) +
                 getSlot(site) * sizeof(uint32_t);
  device.writeWord(Queue::Compute, note, Waiting);
  device.await(Queue::Compute, fence);
  device.writeWord(Queue::Compute, note, Idle);
  if (!stopsOnAbort)
    return;
  // An abort ends NCCL's kernels as if they had succeeded, with their buffers
  // unfilled. Nothing but a trap keeps the work that is already queued from
  // passing on what it makes of those.
  device.distrustArrivals(memory.onDevice + offsetof(Notes, isAborted));
  hasStoppingWaits = true;
}

std::string Board::nameWait() {
  std::lock_guard lock(mutex);
  for (size_t index = 0; index < slots.size(); ++index)
    if (std::atomic_ref(notes->waits[index]).load() != Idle)
      return slots[index].name + ": ";
  return "";
}

void Board::throwIfOverdue(Seconds timeout) {
  std::lock_guard lock(mutex);
  for (size_t index = 0; index < slots.size(); ++index) {
    Slot &slot = slots[index];
    // The mark tells one long wait from many short ones.
    uint32_t state = Waiting;
    if (std::atomic_ref(notes->waits[index])
            .compare_exchange_strong(state, SeenWaiting))
      slot.timer = WaitTimer(timeout);
    else if (state == SeenWaiting)
      blame(slot.name, [&] { slot.timer.throwIfExpired(); });
  }
}

uint64_t Board::getWord(uint64_t hash) const {
  return (hash & ~rankBits) | setBit | rank;
}

Transfer Board::beginComparison(CudaDevice &device, uint64_t hash,
                                std::span<const int64_t> peers, Address words) {
  Address own = words, next = own;
  uint64_t word = getWord(hash);
  device.writeWord(Queue::Communication, own, uint32_t(word));
  device.writeWord(Queue::Communication, own + sizeof(uint32_t), word >> 32);
  Transfer transfer;
  for (int64_t peer : peers) {
    transfer.sends.push_back({peer, own, sizeof(uint64_t)});
    transfer.receives.push_back(
        {peer, next += sizeof(uint64_t), sizeof(uint64_t)});
  }
  return transfer;
}

void Board::endComparison(CudaDevice &device, uint64_t hash, int64_t peerCount,
                          Address words) {
  Address theirs = words + sizeof(uint64_t);
  Address report = memory.onDevice + offsetof(Notes, foreignWord);
  Address isAborted = memory.onDevice + offsetof(Notes, isAborted);
  uint64_t own = getWord(hash), mask = ~rankBits;
  void *parameters[] = {&theirs, &peerCount, &own, &mask, &report, &isAborted};
  device.launchGrid(getCompareKernel(), 1, parameters, Queue::Communication);
}

void Board::noteAbort() { std::atomic_ref(notes->isAborted).store(1); }

void Board::throwIfMismatched() const {
  if (uint64_t word = std::atomic_ref(notes->foreignWord).load())
    throw Error(ATTN_INVALID_ARGUMENT,
                "the ranks must make the same call, but ",
                nameRanks({rank, int64_t(word & rankBits)}),
                " differ in the program, the function, the extents, the "
                "documents or the number of earlier calls");
}

} // namespace attn::runtime
