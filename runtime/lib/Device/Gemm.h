//===- Gemm.h - A batch of matrix products, as BLAS takes it --------------===//

#ifndef ATTN_RUNTIME_LIB_DEVICE_GEMM_H
#define ATTN_RUNTIME_LIB_DEVICE_GEMM_H

#include "Layout/View.h"

namespace attn::runtime {

/// result (+)= left right, for each entry of a batch. No extent is 0. Strides
/// are in elements, and all but those of the batch fit an `int`.
struct Gemm {
  struct Matrix {
    int64_t getElementBytes() const {
      return type == ATTN_F64 ? 8 : type == ATTN_F32 ? 4 : 2;
    }

    Address data;
    attn_element_type type;
    /// Whether the columns are contiguous instead of the rows. The result's
    /// never are.
    bool isTransposed;
    int64_t leadingStride, batchStride;
  };

  int64_t batches, rows, columns, depth;
  Matrix left, right, result;
  bool accumulates;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LIB_DEVICE_GEMM_H
