//===- Observer.h - Letting a test see its driver calls ---------*- C++ -*-===//

#ifndef ATTN_SIM_DRIVER_OBSERVER_H
#define ATTN_SIM_DRIVER_OBSERVER_H

/// Until it is replaced by null, `observer` gets the name of each driver
/// function that this thread calls. Only the stand-in for libcuda has this.
extern "C" void attn_sim_observe_calls(void (*observer)(const char *function));

#endif // ATTN_SIM_DRIVER_OBSERVER_H
