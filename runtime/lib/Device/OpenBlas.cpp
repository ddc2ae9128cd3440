//===- OpenBlas.cpp - Matrix products on the CPU --------------------------===//

#include "Device/OpenBlas.h"
#include "Support/SharedLibrary.h"

#include <cblas.h>

namespace attn::runtime {

namespace {
struct OpenBlas {
  /// Each rank divides a product among its own threads.
  OpenBlas() { scipy_openblas_set_num_threads(1); }

  static const OpenBlas &get() {
    static const OpenBlas blas;
    return blas;
  }

  SharedLibrary library{"libscipy_openblas.so"};
  ATTN_IMPORT(scipy_openblas_set_num_threads);
  ATTN_IMPORT(scipy_cblas_sgemm);
  ATTN_IMPORT(scipy_cblas_dgemm);
};

struct Span {
  int64_t first, count;
};
} // namespace

void loadOpenBlas() { OpenBlas::get(); }

template <typename T>
static void multiplyBlock(auto function, const Gemm &gemm, int64_t batch,
                          Span rows, Span columns) {
  auto at = [&](const Gemm::Matrix &matrix, int64_t row, int64_t column) {
    if (matrix.isTransposed)
      std::swap(row, column);
    return static_cast<T *>(toPointer(matrix.data)) +
           batch * matrix.batchStride + row * matrix.leadingStride + column;
  };
  auto getFlag = [](const Gemm::Matrix &matrix) {
    return matrix.isTransposed ? CblasTrans : CblasNoTrans;
  };
  function(CblasRowMajor, getFlag(gemm.left), getFlag(gemm.right), rows.count,
           columns.count, gemm.depth, T(1), at(gemm.left, rows.first, 0),
           gemm.left.leadingStride, at(gemm.right, 0, columns.first),
           gemm.right.leadingStride, T(gemm.accumulates),
           at(gemm.result, rows.first, columns.first),
           gemm.result.leadingStride);
}

void multiplyOnCpu(const Gemm &gemm, ThreadPool &pool) {
  requireOfLibrary(gemm.left.type == ATTN_F32 || gemm.left.type == ATTN_F64,
                   "it multiplies 16-bit matrices on the CPU");
  // Each piece packs all of the other operand, so the longer side is cut.
  constexpr int64_t step = 32;
  bool cutsRows = gemm.rows > gemm.columns;
  int64_t length = cutsRows ? gemm.rows : gemm.columns;
  int64_t size = roundUp(
      ceilDiv(length, ceilDiv(pool.getThreadCount(), gemm.batches)), step);
  int64_t pieces = ceilDiv(length, size);

  const OpenBlas &blas = OpenBlas::get();
  pool.run(gemm.batches * pieces, [&](int64_t block, int64_t) {
    int64_t batch = block / pieces, first = block % pieces * size;
    Span rows{0, gemm.rows}, columns{0, gemm.columns};
    (cutsRows ? rows : columns) = {first, std::min(size, length - first)};
    if (gemm.left.type == ATTN_F32)
      multiplyBlock<float>(blas.scipy_cblas_sgemm, gemm, batch, rows, columns);
    else
      multiplyBlock<double>(blas.scipy_cblas_dgemm, gemm, batch, rows, columns);
  });
}

} // namespace attn::runtime
