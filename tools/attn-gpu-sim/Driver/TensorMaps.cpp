//===- TensorMaps.cpp - cuTensorMapEncodeTiled ----------------------------===//

#include "Driver/Driver.h"
#include "Machine/TensorMap.h"

#include <cstring>

using namespace attn::sim;

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

static void checkRange(const std::string &what, uint64_t value, uint64_t least,
                       uint64_t most) {
  if (value < least || value > most)
    fail(CUDA_ERROR_INVALID_VALUE, what, " must be from ", least, " to ", most,
         ", not ", value);
}

static void checkMultiple(const std::string &what, uint64_t value,
                          unsigned unit) {
  if (value % unit)
    fail(CUDA_ERROR_INVALID_VALUE, what, " must be a multiple of ", unit,
         ", not ", value);
}

static void encodeElement(TensorMap &map, CUtensorMapDataType type,
                          CUtensorMapFloatOOBfill fill) {
  // In the order of the enumeration. The later types convert what they copy.
  static constexpr uint8_t sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  if (unsigned(type) >= std::size(sizes))
    fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported tensorDataType ", int(type));
  checkRange("oobFill", fill, 0, 1);
  map.elementBytes = sizes[type];
  map.holdsFloats = type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  map.fillsWithNaN = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  if (map.fillsWithNaN && type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16)
    fail(CUDA_ERROR_INVALID_VALUE, "an integer tensor has no NaN to fill with");
}

static void encodeDimension(TensorMap &map, unsigned index, uint64_t extent,
                            uint64_t stride, uint32_t box, uint32_t step) {
  checkRange(concat("globalDim[", index, ']'), extent, 1, uint64_t(1) << 32);
  checkRange(concat("boxDim[", index, ']'), box, 1, 256);
  checkRange(concat("elementStrides[", index, ']'), step, 1, 8);
  if (index > 0) {
    std::string name = concat("globalStrides[", index - 1, ']');
    checkRange(name, stride, 0, (uint64_t(1) << 40) - 1);
    checkMultiple(name, stride, 16);
    map.steps[index] = step;
  }
  map.extents[index] = extent;
  map.strides[index] = stride;
  map.boxExtents[index] = (box + map.steps[index] - 1) / map.steps[index];
}

static void encodeSwizzle(TensorMap &map, CUtensorMapSwizzle mode) {
  if (unsigned(mode) > CU_TENSOR_MAP_SWIZZLE_128B)
    fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported swizzle ", int(mode));
  map.swizzleBytes = 16 << mode;
  unsigned rowBytes = map.boxExtents[0] * map.elementBytes;
  checkMultiple("boxDim[0] in bytes", rowBytes, 16);
  if (mode != CU_TENSOR_MAP_SWIZZLE_NONE)
    checkRange("with this swizzle, boxDim[0] in bytes", rowBytes, 16,
               map.swizzleBytes);
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *extents, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *steps,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzleMode,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return callDriver(__func__, [&](Driver &driver) {
    if (const Chip &chip = *driver.getCurrentContext()->chip;
        chip.capability < 90)
      fail(CUDA_ERROR_NOT_SUPPORTED, chip.name, " has no tensor maps");
    checkRange("tensorRank", rank, 1, TensorMap::maxRank);
    if (!result || !extents || (!strides && rank > 1) || !box || !steps)
      fail(CUDA_ERROR_INVALID_VALUE, "an argument is null");
    checkMultiple("the address of tensorMap", uintptr_t(result),
                  TensorMap::alignment);
    checkMultiple("globalAddress", uintptr_t(address), 16);
    checkRange("l2Promotion", promotion, 0, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported interleave ",
           int(interleave));

    TensorMap map = {};
    map.signature = TensorMap::validSignature;
    map.address = uintptr_t(address);
    map.rank = rank;
    map.extents.fill(1);
    map.boxExtents.fill(1);
    map.steps.fill(1);
    encodeElement(map, type, fill);
    for (unsigned i = 0; i < rank; ++i)
      encodeDimension(map, i, extents[i], i ? strides[i - 1] : map.elementBytes,
                      box[i], steps[i]);
    encodeSwizzle(map, swizzleMode);
    std::memset(result, 0, sizeof(CUtensorMap));
    std::memcpy(result, &map, sizeof(map));
  });
}
