//===- CublasApi.h - The part of cuBLAS that the runtime calls ------------===//
//
// NVIDIA ships cuBLAS's header only with the library, which is too large to
// ask of a machine that has no GPU.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LIB_DEVICE_CUBLASAPI_H
#define ATTN_RUNTIME_LIB_DEVICE_CUBLASAPI_H

#include <cuda.h>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
struct cublasContext;

int cublasCreate_v2(cublasContext **handle);
int cublasDestroy_v2(cublasContext *handle);
int cublasSetStream_v2(cublasContext *handle, CUstream stream);
int cublasSetWorkspace_v2(cublasContext *handle, void *data, size_t bytes);
int cublasSetMathMode(cublasContext *handle, int mode);
const char *cublasGetStatusString(int status);
int cublasGemmStridedBatchedEx(cublasContext *handle, int transposeA,
                               int transposeB, int m, int n, int k,
                               const void *alpha, const void *a, int typeA,
                               int leadingA, long long strideA, const void *b,
                               int typeB, int leadingB, long long strideB,
                               const void *beta, void *c, int typeC,
                               int leadingC, long long strideC, int batches,
                               int computeType, int algorithm);
}
// NOLINTEND(readability-identifier-naming)

namespace attn::cublas {
inline constexpr int allocationFailed = 3;
inline constexpr int typeF32 = 0, typeF64 = 1, typeF16 = 2, typeBF16 = 14;
inline constexpr int computeF32 = 68, computeF64 = 70;
inline constexpr int defaultAlgorithm = -1;
/// A math mode: partial sums are not rounded to the type of the result.
inline constexpr int exactReduction = 16;
} // namespace attn::cublas

#endif // ATTN_RUNTIME_LIB_DEVICE_CUBLASAPI_H
