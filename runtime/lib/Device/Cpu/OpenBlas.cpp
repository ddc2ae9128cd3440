//===- OpenBlas.cpp - Matrix products on the CPU --------------------------===//

#include "Device/Cpu/OpenBlas.h"
#include "Support/SharedLibrary.h"

#include <algorithm>
#include <cblas.h>
#include <semaphore>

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
  ATTN_IMPORT(scipy_cblas_sgemv);
  ATTN_IMPORT(scipy_cblas_dgemv);
};

/// OpenBLAS has buffers for the 64 threads that it was built for, and may crash
/// if more are inside it at once.
class Admission {
public:
  Admission() { places.acquire(); }
  Admission(const Admission &) = delete;
  ~Admission() { places.release(); }

private:
  static inline std::counting_semaphore<> places{64};
};

struct Span {
  int64_t first, count;
};
} // namespace

void loadOpenBlas() { OpenBlas::get(); }

template <typename T>
static void multiplyBlock(auto byMatrix, auto byVector, const Gemm &gemm,
                          int64_t batch, Span rows, Span columns) {
  auto at = [&](const Gemm::Matrix &matrix, int64_t row, int64_t column) {
    if (matrix.isTransposed)
      std::swap(row, column);
    return static_cast<T *>(toPointer(matrix.data)) +
           batch * matrix.batchStride + row * matrix.leadingStride + column;
  };
  auto getFlag = [](const Gemm::Matrix &matrix) {
    return matrix.isTransposed ? CblasTrans : CblasNoTrans;
  };
  auto multiply = [&](Span columns, Span depth) {
    byMatrix(CblasRowMajor, getFlag(gemm.left), getFlag(gemm.right), rows.count,
             columns.count, depth.count, T(1),
             at(gemm.left, rows.first, depth.first), gemm.left.leadingStride,
             at(gemm.right, depth.first, columns.first),
             gemm.right.leadingStride, T(gemm.accumulates || depth.first > 0),
             at(gemm.result, rows.first, columns.first),
             gemm.result.leadingStride);
  };

  // A decoding step has few rows, and takes as long as reading its weights.
  // That is fastest in the order of their storage, a few lines at a time.
  constexpr int64_t fewRows = 8, lines = 16;
  bool isTransposed = gemm.right.isTransposed;
  if (rows.count > fewRows) {
    multiply(columns, {0, gemm.depth});
  } else if (rows.count == 1) {
    byVector(CblasRowMajor, isTransposed ? CblasNoTrans : CblasTrans,
             isTransposed ? columns.count : gemm.depth,
             isTransposed ? gemm.depth : columns.count, T(1),
             at(gemm.right, 0, columns.first), gemm.right.leadingStride,
             at(gemm.left, rows.first, 0),
             gemm.left.isTransposed ? gemm.left.leadingStride : 1,
             T(gemm.accumulates), at(gemm.result, rows.first, columns.first),
             1);
  } else if (isTransposed) {
    for (int64_t done = 0; done < columns.count; done += lines)
      multiply({columns.first + done, std::min(lines, columns.count - done)},
               {0, gemm.depth});
  } else {
    for (int64_t done = 0; done < gemm.depth; done += lines)
      multiply(columns, {done, std::min(lines, gemm.depth - done)});
  }
}

void multiplyOnCpu(const Gemm &gemm, ThreadPool &pool) {
  requireOfLibrary(gemm.left.type == ATTN_F32 || gemm.left.type == ATTN_F64,
                   "it multiplies 16-bit matrices on the CPU");
  // Each piece packs all of the other operand, so the longer side is cut.
  constexpr int64_t step = 32;
  bool cutsRows = gemm.rows > gemm.columns;
  int64_t length = cutsRows ? gemm.rows : gemm.columns;
  int64_t share = ceilDiv(length, ceilDiv(pool.getThreadCount(), gemm.batches));
  // A piece cannot be interrupted, so it is kept to about a second, as long as
  // that repays the packing.
  constexpr int64_t mostProducts = int64_t(1) << 35, fewestLines = 512;
  int64_t perLine = std::min(gemm.rows, gemm.columns) * gemm.depth;
  int64_t size = roundUp(
      std::min(share, std::max(mostProducts / perLine, fewestLines)), step);
  int64_t pieces = ceilDiv(length, size);

  const OpenBlas &blas = OpenBlas::get();
  pool.run(gemm.batches * pieces, [&](int64_t block, int64_t) {
    int64_t batch = block / pieces, first = block % pieces * size;
    Span rows{0, gemm.rows}, columns{0, gemm.columns};
    (cutsRows ? rows : columns) = {first, std::min(size, length - first)};
    Admission admission;
    if (gemm.left.type == ATTN_F32)
      multiplyBlock<float>(blas.scipy_cblas_sgemm, blas.scipy_cblas_sgemv, gemm,
                           batch, rows, columns);
    else
      multiplyBlock<double>(blas.scipy_cblas_dgemm, blas.scipy_cblas_dgemv,
                            gemm, batch, rows, columns);
  });
}

} // namespace attn::runtime
