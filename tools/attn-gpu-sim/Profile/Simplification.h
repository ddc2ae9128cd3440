//===- Simplification.h - Making a slice quick to run -----------*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_SIMPLIFICATION_H
#define ATTN_SIM_PROFILE_SIMPLIFICATION_H

#include "Profile/FlatFunction.h"

namespace attn::sim {

/// In a slice `mbarrier.try_wait` waits until it succeeds, so this removes the
/// branch that tries again. It also removes the labels that nothing then names.
void removeSpinLoops(FlatFunction &flat);

/// Moves what is the same in all blocks to the start of the kernel, behind a
/// `bra.rerun`. A warp keeps its registers from one block to the next.
void hoistInvariants(FlatFunction &flat, const Function &entry);

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_SIMPLIFICATION_H
