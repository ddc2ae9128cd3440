//===- Probes.h - The instructions that only a slice has --------*- C++ -*-===//
//
// USE is read, write or update.
//
//   probe.tally[.sync] n, flops     counts n instructions; .sync joins the lanes
//   probe.lanes.USE [a], n          counts an access of n bytes in each lane;
//                                   .clear stores zeros, .generic is a space
//   probe.range.USE [a], n          counts a bulk copy
//   probe.box.USE [map, {x, y}]     counts a copy through a tensor map
//   probe.fetch [to], [a], n, used  copies to shared memory at once
//   probe.take[.start], probe.taken surround the taking of a ticket
//   probe.publish [a]               says that a ticket is stored at a
//   probe.follow [a]                starts on the item of the ticket at a
//   bra.rerun label                 branches in all of a worker's later blocks
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PROFILE_PROBES_H
#define ATTN_SIM_PROFILE_PROBES_H

namespace attn::sim {

class Decoder;

/// Also decodes mbarriers, in a form that checks nothing. The kernel must run
/// in a CountingBlock.
bool decodeProbe(Decoder &decoder);

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_PROBES_H
