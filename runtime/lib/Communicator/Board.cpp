//===- Board.cpp - Watching queued work from the host ---------------------===//

#include "Communicator/Board.h"
#include "Support/Hash.h"

namespace attn::runtime {

static constexpr char boardKernelPtx[] =
#include "BoardKernel.ptx.inc"
    ;

/// A word holds a call's hash, a bit that is always set, and the rank.
static constexpr uint64_t rankBits = 0xffff, setBit = rankBits + 1;

static attn_rt_kernel getStoreKernel() {
  return getEmbeddedKernel<boardKernelPtx>("attn_store", /*threads=*/1);
}

static attn_rt_kernel getEndWaitKernel() {
  return getEmbeddedKernel<boardKernelPtx>("attn_end_wait", /*threads=*/1);
}

static attn_rt_kernel getCompareKernel() {
  return getEmbeddedKernel<boardKernelPtx>("attn_compare", /*threads=*/32);
}

Board::Board(Gpu &gpu, int64_t rank)
    : rank(rank), memory(gpu.allocateMapped(sizeof(Notes))),
      notes(static_cast<Notes *>(memory.onHost.get())) {
  for (const attn_rt_kernel &kernel :
       {getStoreKernel(), getEndWaitKernel(), getCompareKernel()})
    gpu.load(kernel);
}

void Board::store(CudaDevice &device, Queue queue, Address address,
                  uint64_t value) {
  void *parameters[] = {&address, &value};
  device.launchGrid(getStoreKernel(), 1, parameters, queue);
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
                 getSlot(site) * sizeof(uint64_t);
  store(device, Queue::Compute, note, Waiting);
  device.await(Queue::Compute, fence);
  Address isAborted = memory.onDevice + offsetof(Notes, isAborted);
  uint64_t stops = stopsOnAbort;
  void *parameters[] = {&note, &isAborted, &stops};
  device.launchGrid(getEndWaitKernel(), 1, parameters);
  if (stopsOnAbort)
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
    uint64_t state = Waiting;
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
  store(device, Queue::Communication, own, getWord(hash));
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
                " differ in the program, the function, the extents or the "
                "number of earlier calls");
}

} // namespace attn::runtime
