//===- Schedules.h - The producer and consumer loops ----------------------===//
//
// These order the same steps as the sequential schedules do. Each writes the
// body of a kernel whose workgroup is a `hopper::WarpSpecializedBlock`.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H
#define ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H

#include "Kernel/Attention/Schedules.h"

namespace mlir::attn::hopper {

class SpecializedSchedules final : public Schedules {
public:
  static const Schedules &get() {
    static const SpecializedSchedules schedules;
    return schedules;
  }

  std::optional<Expr> emitForward(ForwardKernel &kernel) const override;
  void emitKeyGradients(KeyGradientKernel &kernel) const override;
  void emitQueryGradient(QueryGradientKernel &kernel) const override;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_SCHEDULES_H
