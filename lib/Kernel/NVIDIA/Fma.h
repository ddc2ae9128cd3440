//===- Fma.h - Products in full f32 or f64 --------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_FMA_H
#define ATTN_LIB_KERNEL_NVIDIA_FMA_H

#include "Matmul.h"

namespace mlir::attn::nvidia {

/// Scalar multiply-adds in the layout of the tensor cores, whose own f32 inputs
/// would lose 13 bits.
class Fma : public Matmul {
public:
  explicit Fma(const FragmentLayout &layout) : layout(layout) {}

  int64_t getStep() const override { return kSquare; }
  void multiplyAddTransposed(Fragments &sum, const SharedPanel &left,
                             const SharedPanel &right) const override;
  void multiplyAdd(Fragments &sum, Fragments &left,
                   const SharedPanel &right) const override;

private:
  const FragmentLayout &layout;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_FMA_H
