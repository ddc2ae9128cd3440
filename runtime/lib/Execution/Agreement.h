//===- Agreement.h - Ranks check that they make the same call ---*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_AGREEMENT_H
#define ATTN_RUNTIME_EXECUTION_AGREEMENT_H

#include "Execution/Execution.h"

namespace attn::runtime {

/// One rank's account of a call.
class Agreement {
public:
  /// Counts the call on the communicator.
  Agreement(Communicator &communicator, Device &device, const Call &call);

  /// Throws if another rank makes another call. In a communicator's first call
  /// all ranks compare, and wait for each other. Later, only those that
  /// exchange data do, and on the GPU if that is where the data moves. That
  /// takes the `comparisonBytes` at `scratch`.
  void reach(const Needs &needs, Address scratch);

  /// Lets the other ranks know that this one cannot make the call, if they wait
  /// for it on the host and have no other way to learn that.
  void decline(const std::string &reason);

private:
  /// What travels. The texts are for messages, and may be cut short.
  struct Claim {
    uint64_t hash;      ///< Of the whole call; 0 if the rank declines.
    uint64_t documents; ///< A hash of their offsets.
    int64_t rank, number;
    char function[64], mesh[64], extents[128], refusal[224];
  };

  void compareWithAll(const Site &site);
  void compareWithPeers(const Needs &needs, Address scratch);
  static void requireSame(const Claim &first, const Claim &second);

  Communicator &communicator;
  Device &device;
  const Call &call;
  Claim own = {};
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_AGREEMENT_H
