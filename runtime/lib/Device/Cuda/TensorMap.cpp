//===- TensorMap.cpp - How a GPU's copy engine sees a view ----------------===//

#include "Device/Cuda/TensorMap.h"
#include "Support/Error.h"

namespace attn::runtime {

static CUtensorMapSwizzle getSwizzle(int64_t rowBytes) {
  return rowBytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : rowBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                          : CU_TENSOR_MAP_SWIZZLE_NONE;
}

TensorMap::TensorMap(const attn_rt_tensor_map &request, const View &view) {
  constexpr int64_t dimCount = 4, strideStep = 16;
  int64_t width = view.element_bytes;
  requireOfLibrary(view.dim_count == dimCount && width <= 4,
                   "a tensor map has ", view.dim_count,
                   " dimensions and elements of ", width, " bytes");
  // The driver refuses an empty tensor, and no kernel reads from one.
  if (isEmpty(view))
    return;

  // The driver counts dimensions from the innermost, whose stride it omits.
  cuuint64_t sizes[dimCount], strides[dimCount];
  for (int64_t index = 0; index < dimCount; ++index) {
    int64_t dim = dimCount - 1 - index;
    sizes[index] = view.strides[dim] == 0 ? 1 : view.sizes[dim];
    // Any stride does for a single position, but it has to look valid.
    strides[index] = sizes[index] == 1 ? roundUp(sizes[0] * width, strideStep)
                                       : view.strides[dim] * width;
  }
  cuuint32_t box[] = {cuuint32_t(request.box_columns),
                      cuuint32_t(request.box_rows), 1, 1};
  cuuint32_t steps[] = {1, 1, 1, 1};
  ATTN_CUDA(
      cuTensorMapEncodeTiled, &encoded,
      width == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
      : width == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                   : CU_TENSOR_MAP_DATA_TYPE_UINT32,
      dimCount, view.data, sizes, strides + 1, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, getSwizzle(request.box_columns * width),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

} // namespace attn::runtime
