//===- PlainBarriers.h - The mbarriers of a slice ---------------*- C++ -*-===//
//
// A slice needs its barriers only to keep the warps in step, and the checks of
// the ordinary ones would take most of its time. Its copies end at once, so
// these count arrivals and no bytes.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_PLAINBARRIERS_H
#define ATTN_SIM_PROFILE_PLAINBARRIERS_H

namespace attn::sim {

class Decoder;

/// Returns false for an operation that has no mbarrier.
bool decodePlainBarrier(Decoder &decoder);

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_PLAINBARRIERS_H
