//===- Schedules.h - The order of a kernel's steps ------------------------===//
//
// What happens between the matrix products of attention is written once, as
// `ForwardSteps`, `KeyGradientSteps` and `QueryGradientSteps`. A schedule puts
// those steps, the products and the copies in order. In the sequential
// schedules of this base class, every thread takes each step in turn. A target
// overrides them to give its warps different roles.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_SCHEDULES_H
#define ATTN_LIB_KERNEL_ATTENTION_SCHEDULES_H

#include "Kernel/Core/Workgroup.h"

namespace mlir::attn {

struct ForwardKernel;
struct KeyGradientKernel;
struct QueryGradientKernel;

/// Each method writes the body of a kernel whose operands are already passed.
class Schedules {
public:
  virtual ~Schedules() = default;

  /// Those that `workgroup` asks for, or else the sequential ones.
  static const Schedules &of(const Workgroup &workgroup) {
    static const Schedules sequential;
    const Schedules *own = workgroup.getSchedules();
    return own ? *own : sequential;
  }

  /// Returns how many scores the workgroup computes, if it counts them.
  virtual std::optional<Expr> emitForward(ForwardKernel &kernel) const;
  virtual void emitKeyGradients(KeyGradientKernel &kernel) const;
  virtual void emitQueryGradient(QueryGradientKernel &kernel) const;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_SCHEDULES_H
