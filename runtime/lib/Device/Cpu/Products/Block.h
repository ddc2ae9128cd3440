//===- Block.h - The part of a product that a thread computes at a time ---===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_BLOCK_H
#define ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_BLOCK_H

#include "Device/Gemm.h"

namespace attn::runtime {

/// The rows of the left operand, or the columns of the right one. One of the
/// strides is 1.
struct Lines {
  const void *data;
  int64_t count, lineStride, depthStride;
};

/// The products of each of some lines with each of others. The first go into
/// the lanes of vectors, and elements of the second are broadcast, unless the
/// first are few.
struct ProductBlock {
  /// So many lines are too few to fill vectors.
  static constexpr int64_t fewLines = 8;
  /// The most lines of f32 or narrower elements, and half as many of f64. A
  /// block's operands and sums then fit a second-level cache.
  static constexpr int64_t mostFirst = 256, mostSecond = 384,
                           mostSecondOfFew = 4096;
  /// The second lines are best cut at multiples of this.
  static constexpr int64_t groupLines = 48;
  static constexpr int64_t scratchBytes = 768 << 10;

  Lines first, second;
  int64_t depth;
  attn_element_type type, resultType;
  /// One of its strides is 1.
  void *result;
  int64_t firstStride, secondStride;
  bool accumulates;
};

/// Block.cpp is compiled for each level of the instruction set.
template <attn_rt_cpu_level Level>
void multiplyBlock(const ProductBlock &block, void *scratch);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_BLOCK_H
