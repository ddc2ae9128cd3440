//===- SplitTf32.h - An f32 product as three on tensor cores --------------===//
//
// A tensor core reads only the upper 11 of an f32's 24 bits, which is TF32. So
// each operand is split into a big part that has no more, and the small rest:
//
//   a b = small(a) big(b) + big(a) small(b) + big(a) big(b)
//
// That leaves out the product of the small parts and their lowest bits, which
// together are usually about as large as the last bit of an f32.
//
// A tensor core also truncates its sums, and those errors do not cancel. So it
// adds only a short run of terms, the small ones first, and an ordinary
// addition takes each run to the result.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_SPLITTF32_H
#define ATTN_LIB_KERNEL_NVIDIA_SPLITTF32_H

#include "Matmul.h"

namespace mlir::attn::nvidia {

class SplitTf32 : public Matmul {
public:
  static constexpr int64_t kStep = 16;

  explicit SplitTf32(const FragmentLayout &layout) : layout(layout) {}

  int64_t getStep() const override { return kStep; }
  void multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                             const SharedPanel &right) const override;
  void multiplyAdd(Fragments &sum, Fragments &left,
                   const SharedPanel &right) const override;

private:
  const FragmentLayout &layout;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_SPLITTF32_H
