//===- CountingBlock.cpp - A block that runs a slice ----------------------===//

#include "Profile/CountingBlock.h"

#include "Machine/MemoryAccess.h"

namespace attn::sim {

CountingBlock::CountingBlock(const Launch &launch, unsigned sharedBytes,
                             Ledger &ledger)
    : Block(launch), ledger(ledger), ticketLock(ledger.mutex, std::defer_lock),
      patterns(launch.kernel.code.size()) {
  ordering.disable();
  plainShared.resize(sharedBytes);
}

void CountingBlock::run(uint64_t linearIndex) {
  items.assign(1, {});
  currentItems = heldTickets = {};
  publishedTickets.clear();
  try {
    Block::run(linearIndex);
  } catch (const Fault &) {
    if (ticketLock)
      endTicket();
    throw;
  }
  isRerun = true;
  settle(linearIndex);
}

void CountingBlock::settle(uint64_t linearIndex) {
  Work &first = ledger.firstItems[linearIndex] = items.front().work;
  std::erase_if(items, [](const Item &item) { return !item.isStarted; });
  if (items.empty())
    return;
  std::lock_guard lock(ledger.mutex);
  ledger.emptyItems += !first.sectors && !first.tensorFlops;
  // The last ticket only told the block that no work is left.
  first += items.back().work;
  items.pop_back();
  for (const Item &item : items)
    ledger.takenItems.emplace(item.ticket, item.work);
}

void CountingBlock::start(Warp &warp, size_t item) {
  currentItems[warp.getIndex()] = item;
  items[item].isStarted = true;
}

void CountingBlock::beginTicket(Warp &warp, bool startsItem) {
  ticketLock.lock();
  heldTickets[warp.getIndex()] = items.size();
  items.push_back({ledger.tickets++});
  if (startsItem)
    start(warp, items.size() - 1);
}

void CountingBlock::publishTicket(Warp &warp, uint64_t sharedAddress) {
  if (size_t item = heldTickets[warp.getIndex()])
    publishedTickets[sharedAddress] = item;
}

void CountingBlock::followTicket(Warp &warp, uint64_t sharedAddress) {
  if (auto found = publishedTickets.find(sharedAddress);
      found != publishedTickets.end())
    start(warp, found->second);
}

void CountingBlock::countSectors(Warp &warp, uint64_t first, uint64_t last,
                                 Use use) {
  getWork(warp).sectors += last - first + 1;
  if (use.reads)
    read.addRange(first, last);
  if (use.writes)
    written.addRange(first, last);
}

void CountingBlock::countLanes(Warp &warp, LaneMask lanes,
                               const uint64_t *addresses, int64_t offset,
                               Use use) {
  if (lanes)
    patterns[warp.getPosition()].forEachRun(
        lanes, addresses, offset, [&](uint64_t first, uint64_t last) {
          countSectors(warp, first, last, use);
        });
}

void CountingBlock::countRange(Warp &warp, uint64_t address, uint64_t bytes,
                               Use use) {
  countSectors(warp, address / sectorBytes, (address + bytes - 1) / sectorBytes,
               use);
}

size_t CountingBlock::BoxHash::operator()(const Box &box) const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char *>(&box), sizeof(box)});
}

void CountingBlock::countBox(Warp &warp, unsigned lane, uint64_t mapAddress,
                             const TensorMap::Corner &corner, Use use) {
  uint64_t &sectors = getWork(warp).sectors;
  auto [known, isNew] = boxSectors.try_emplace(
      {mapAddress, corner, 2u * use.reads + use.writes}, 0);
  if (!isNew) {
    sectors += known->second;
    return;
  }
  uint64_t before = sectors;
  findTensorMap(*this, lane, mapAddress)
      .forEachRow(corner,
                  [&](uint32_t, uint64_t address, uint32_t, uint32_t bytes) {
                    countRange(warp, address, bytes, use);
                  });
  known->second = sectors - before;
}

} // namespace attn::sim
