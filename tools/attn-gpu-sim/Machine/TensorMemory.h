//===- TensorMemory.h - A block's tensor memory and its races -------------===//
//
// Loads, stores and products move their words at once, and leave a mark that
// conflicts until the next access is known to follow their end. So a race is
// found in whichever order the warps happen to run.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_TENSORMEMORY_H
#define ATTN_SIM_MACHINE_TENSORMEMORY_H

#include "Machine/Ordering.h"

namespace attn::sim {

class TensorMemory {
public:
  static constexpr unsigned laneCount = 128, columnCount = 512;
  /// No instruction accesses fewer lanes.
  static constexpr unsigned lanesPerCell = 16;

  struct Range {
    unsigned lane, lanes, column, columns;
  };

  /// A product under way.
  struct Product {
    unsigned warp, lane, line;
    /// Its entry of Clock, and its time there.
    unsigned actor;
    uint32_t time;
    /// Products that agree in this run in order: D's address, and the shape.
    uint64_t kind = 0;
  };

  TensorMemory(Ordering &ordering, bool needsFences)
      : ordering(ordering), needsFences(needsFences) {}

  void startBlock();
  /// Throws a Fault if some is still allocated.
  void finishBlock() const;

  /// Returns nothing while there is no room.
  std::optional<uint32_t> allocate(unsigned columns);
  void free(unsigned warp, uint32_t address, unsigned columns);
  void relinquish() { largestAllocation = 0; }

  /// The words of a lane. An access comes after one of the calls below, which
  /// throw a Fault on a race.
  uint32_t *getLane(unsigned lane) { return &words[lane * columnCount]; }

  void startTransfer(unsigned warp, unsigned line, Range range, bool isStore);
  void awaitTransfers(unsigned warp, bool areStores);

  /// The entry of Clock for the products of a thread.
  unsigned getActor(unsigned warp, unsigned lane);
  void accessByProduct(const Product &product, Range range, bool isWrite);

  void fenceBeforeSync(unsigned warp);
  void fenceAfterSync(unsigned warp, LaneMask lanes);

private:
  struct Access {
    enum Kind : uint8_t { None, Load, Store, Product };
    /// A transfer is awaited, and then made known by a fence.
    enum State : uint8_t { InFlight, Awaited, Published };

    Kind kind = None;
    State state = Published;
    /// For a transfer, its warp.
    uint16_t actor = 0;
    uint32_t time = 0, line = 0;
    uint64_t productKind = 0;
  };

  /// The history of one column of some lanes.
  struct Cell {
    Access write, operandRead;
    /// The last loads of two different warps.
    std::array<Access, 2> loads;
  };

  struct WarpState {
    /// Its loads and its stores that are not awaited, and those that are
    /// awaited but not published.
    std::array<std::vector<Access *>, 2> inFlight;
    std::vector<Access *> awaited;
    /// What it knew at its last fence.
    Clock fenced;
  };

  /// Who is about to access a cell.
  struct Observer {
    unsigned warp;
    const char *verb;
    Clock clock;
  };

  template <typename Visit>
  void forEachCell(Range range, Visit visit);
  void requireOver(const Access &earlier, const Observer &observer,
                   unsigned column) const;
  void requireLoadsOver(const Cell &cell, const Observer &observer,
                        unsigned column) const;

  Ordering &ordering;
  bool needsFences;
  /// These are empty until the first allocation.
  std::vector<uint32_t> words;
  std::vector<Cell> cells;
  std::vector<WarpState> warps;
  /// For each column, the size of the allocation that holds it, or 0.
  std::array<uint16_t, columnCount> allocations = {};
  unsigned largestAllocation = 0;
  std::vector<unsigned> issuers;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_TENSORMEMORY_H
