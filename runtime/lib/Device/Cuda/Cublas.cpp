//===- Cublas.cpp - Matrix products on a GPU ------------------------------===//

#include "Device/Cuda/Cublas.h"

namespace attn::runtime {

namespace {
struct CublasLibrary {
  static const CublasLibrary &get() {
    static const CublasLibrary cublas;
    return cublas;
  }

  /// The runtime works with both CUDA 12 and 13, whose libraries differ in
  /// name. The newer one needs its own driver.
  static const char *findName() {
    constexpr const char *older = "libcublas.so.12", *newer = "libcublas.so.13";
    bool takesNewer = CudaDriver::get().version >= 13000 &&
                      (dlopen(newer, RTLD_NOW) || !dlopen(older, RTLD_NOW));
    return takesNewer ? newer : older;
  }

  SharedLibrary library{findName()};
  ATTN_IMPORT(cublasCreate_v2);
  ATTN_IMPORT(cublasDestroy_v2);
  ATTN_IMPORT(cublasGemmStridedBatchedEx);
  ATTN_IMPORT(cublasGetStatusString);
  ATTN_IMPORT(cublasSetMathMode);
  ATTN_IMPORT(cublasSetStream_v2);
  ATTN_IMPORT(cublasSetWorkspace_v2);
};
} // namespace

static void check(int status, const char *function) {
  if (status != 0)
    throw Error(status == cublas::allocationFailed ? ATTN_OUT_OF_MEMORY
                                                   : ATTN_DEVICE_ERROR,
                function, " failed: ",
                CublasLibrary::get().cublasGetStatusString(status));
}

#define ATTN_CUBLAS(function, ...)                                             \
  check(CublasLibrary::get().function(__VA_ARGS__), #function)

Cublas::Cublas(std::shared_ptr<Gpu> owner) : gpu(std::move(owner)) {
  Gpu::Scope scope(*gpu);
  cublasContext *created = nullptr;
  ATTN_CUBLAS(cublasCreate_v2, &created);
  handle = {created, [gpu = gpu](cublasContext *old) {
              deferErrors([&] {
                Gpu::Scope scope(*gpu);
                ATTN_CUBLAS(cublasDestroy_v2, old);
              });
            }};
  ATTN_CUBLAS(cublasSetMathMode, created, cublas::exactReduction);
}

static int getType(const Gemm::Matrix &matrix) {
  constexpr int types[] = {cublas::typeF16, cublas::typeBF16, cublas::typeF32,
                           cublas::typeF64};
  return types[matrix.type];
}

int64_t Cublas::getScratchBytes(const Gpu &gpu) {
  // The sizes that cuBLAS's manual recommends.
  return (gpu.getProperties().capability >= 90 ? 32 : 4) << 20;
}

void Cublas::multiply(const Gemm &gemm, CUstream stream, Address scratch) {
  static constexpr float floats[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  bool isWide = gemm.result.type == ATTN_F64;
  auto getFactor = [&](bool isOne) {
    return isWide ? static_cast<const void *>(&doubles[isOne]) : &floats[isOne];
  };
  // cuBLAS is column-major, so it computes the transpose.
  const Gemm::Matrix &a = gemm.right, &b = gemm.left, &c = gemm.result;
  Gpu::Scope scope(*gpu);
  if (stream != currentStream || scratch != currentScratch) {
    // Setting the stream resets the workspace.
    ATTN_CUBLAS(cublasSetStream_v2, handle.get(), stream);
    ATTN_CUBLAS(cublasSetWorkspace_v2, handle.get(), toPointer(scratch),
                getScratchBytes(*gpu));
    currentStream = stream;
    currentScratch = scratch;
  }
  ATTN_CUBLAS(cublasGemmStridedBatchedEx, handle.get(), a.isTransposed,
              b.isTransposed, gemm.columns, gemm.rows, gemm.depth,
              getFactor(true), toPointer(a.data), getType(a), a.leadingStride,
              a.batchStride, toPointer(b.data), getType(b), b.leadingStride,
              b.batchStride, getFactor(gemm.accumulates), toPointer(c.data),
              getType(c), c.leadingStride, c.batchStride, gemm.batches,
              isWide ? cublas::computeF64 : cublas::computeF32,
              cublas::defaultAlgorithm);
}

} // namespace attn::runtime
