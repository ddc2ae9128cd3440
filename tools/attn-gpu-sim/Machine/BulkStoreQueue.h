//===- BulkStoreQueue.h - Bulk copies to global memory ----------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_BULKSTOREQUEUE_H
#define ATTN_SIM_MACHINE_BULKSTOREQUEUE_H

#include "Machine/SharedMemory.h"

namespace attn::sim {

/// Those of one warp. Global memory changes only when a wait without `.read`
/// covers the copy, or else when the block ends.
class BulkStoreQueue {
public:
  struct Store {
    struct Piece {
      std::byte *target;
      uint32_t offsetInData, size;
    };

    SharedMemory::Stamp stamp;
    unsigned lane;
    bool addsFloats;
    std::vector<std::byte> data = {};
    std::vector<Piece> pieces = {};
    uint32_t group = 0;
  };

  void add(Store store);
  void commit(LaneMask lanes);
  /// Covers all committed groups but the `pendingGroups` newest. Returns the
  /// time of the oldest copy that may still read shared memory, if any.
  std::optional<uint32_t> wait(LaneMask lanes, unsigned pendingGroups,
                               bool isOnlyForReads);
  /// Throws a Fault if a copy may still read shared memory.
  void finishBlock();
  void clear();

private:
  std::vector<Store> reading, writing;
  PerLane<uint32_t> openGroups = {};
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_BULKSTOREQUEUE_H
