//===- Probes.h - The instructions that only a slice has --------*- C++ -*-===//
//
// USE is read, write or update. Each of the first four counts something.
//
//   probe.tally[.sync] f, i, s, t    FLOPs, instructions, shared bytes, and the
//                                    FLOPs that are in TF32
//   probe.lanes.USE[.clear] [a], n   an access of n bytes in each lane
//   probe.range.USE [a], n           a bulk copy
//   probe.box.USE [map, {x, y}]      a copy through a tensor map
//   probe.fetch [to], [a], n, used   copies to shared memory at once
//   probe.take[.start], probe.taken  surround the taking of a ticket
//   probe.publish [a]                says that a ticket is stored at a
//   probe.follow [a]                 starts on the item of the ticket at a
//   bra.rerun label                  branches in a worker's later blocks
//
// With .sync a tally waits for all lanes. With .clear an access stores zeros,
// and with .generic its address may be in any space.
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
