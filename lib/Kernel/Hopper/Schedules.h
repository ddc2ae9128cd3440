//===- Schedules.h - The producer and consumer loops ----------------------===//
//
// These order the same steps as the sequential schedules do. Each writes the
// body of a kernel whose workgroup is a `hopper::Block`.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H
#define ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H

namespace mlir::attn {
struct ForwardKernel;
struct KeyGradientKernel;
struct QueryGradientKernel;

namespace hopper {
void scheduleForward(ForwardKernel &kernel);
void scheduleKeyGradients(KeyGradientKernel &kernel);
void scheduleQueryGradient(QueryGradientKernel &kernel);
} // namespace hopper

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H
