//===- CountingBlock.h - A block that runs a slice --------------*- C++ -*-===//
//
// A block of a persistent kernel works through several items. One thread takes
// a ticket from an atomic counter and publishes it in shared memory, and each
// warp follows it there when it has finished the item before. Warps may thus be
// on different items at a time, and each counts for its own.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_COUNTINGBLOCK_H
#define ATTN_SIM_PROFILE_COUNTINGBLOCK_H

#include "Machine/Block.h"
#include "Machine/TensorMap.h"
#include "Profile/Counting.h"
#include "Profile/Footprint.h"
#include "Profile/SectorPattern.h"

#include <mutex>

namespace attn::sim {

/// What the workers of a launch share.
struct Ledger {
  std::mutex mutex;
  /// By block. The mutex guards only the rest.
  std::vector<Work> firstItems;
  /// By ticket.
  std::map<uint64_t, Work> takenItems;
  uint64_t tickets = 0, emptyItems = 0;
};

struct Use {
  bool reads, writes;
};

class CountingBlock final : public Block {
public:
  CountingBlock(const Launch &launch, unsigned sharedBytes, Ledger &ledger);

  static CountingBlock &of(Warp &warp) {
    return static_cast<CountingBlock &>(warp.getBlock());
  }

  void run(uint64_t linearIndex) override;
  bool hasRunBefore() const { return isRerun; }

  Work &getWork(const Warp &warp) {
    return items[currentItems[warp.getIndex()]].work;
  }

  /// One access of a warp, whose lanes may share sectors.
  void countLanes(Warp &warp, LaneMask lanes, const uint64_t *addresses,
                  int64_t offset, Use use);
  void countRange(Warp &warp, uint64_t address, uint64_t bytes, Use use);
  void countBox(Warp &warp, unsigned lane, uint64_t mapAddress,
                const TensorMap::Corner &corner, Use use);

  /// These two surround the update of a counter, which other workers must not
  /// interrupt. The warp may start on the ticket's item at once.
  void beginTicket(Warp &warp, bool startsItem);
  void endTicket() { ticketLock.unlock(); }
  void publishTicket(Warp &warp, uint64_t sharedAddress);
  /// Does nothing if no ticket was published there.
  void followTicket(Warp &warp, uint64_t sharedAddress);

  Footprint read, written;

private:
  struct Item {
    uint64_t ticket = 0;
    /// Other counters give tickets too, such as one that finds the last block.
    bool isStarted = false;
    Work work = {};
  };
  struct Box {
    uint64_t mapAddress;
    TensorMap::Corner corner;
    uint64_t use;

    bool operator==(const Box &) const = default;
  };
  struct BoxHash {
    size_t operator()(const Box &box) const;
  };

  void countSectors(Warp &warp, uint64_t first, uint64_t last, Use use);
  void start(Warp &warp, size_t item);
  void settle(uint64_t linearIndex);

  Ledger &ledger;
  std::unique_lock<std::mutex> ticketLock;
  bool isRerun = false;
  std::vector<Item> items;
  /// All three hold indices of `items`: by warp, by warp, and by address.
  std::array<size_t, maxWarpsPerBlock> currentItems = {}, heldTickets = {};
  std::map<uint64_t, size_t> publishedTickets;
  /// By instruction.
  std::vector<SectorPattern> patterns;
  /// Many blocks copy the same box.
  std::unordered_map<Box, uint64_t, BoxHash> boxSectors;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_COUNTINGBLOCK_H
