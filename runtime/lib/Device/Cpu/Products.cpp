//===- Products.cpp - Matrix products on the CPU --------------------------===//

#include "Device/Cpu/Products.h"

#include <algorithm>
#include <numeric>

namespace attn::runtime {

static auto *chooseKernel(attn_rt_cpu_level level) {
#ifdef __x86_64__
  // Intel's dot product is no faster than its FMA.
  if (level == ATTN_RT_CPU_AVX512_BF16 && __builtin_cpu_is("amd"))
    return multiplyBlock<ATTN_RT_CPU_AVX512_BF16>;
  if (level >= ATTN_RT_CPU_AVX512)
    return multiplyBlock<ATTN_RT_CPU_AVX512>;
  if (level == ATTN_RT_CPU_AVX2)
    return multiplyBlock<ATTN_RT_CPU_AVX2>;
#endif
  return multiplyBlock<ATTN_RT_CPU_BASELINE>;
}

namespace {
/// An operand, and how it is cut into blocks.
struct Side {
  Side(const Gemm::Matrix &matrix, int64_t count, bool isByLine,
       int64_t resultStride)
      : matrix(matrix), count(count), isByLine(isByLine),
        resultStride(resultStride) {}

  /// Cuts it evenly, at multiples of `step`, into `wanted` pieces or more.
  void cut(int64_t most, int64_t step, int64_t wanted) {
    size = roundUp(
        ceilDiv(count, roundUp(ceilDiv(count, most / step * step), wanted)),
        step);
    pieces = ceilDiv(count, size);
  }

  Lines take(int64_t batch, int64_t piece) const {
    int64_t lineStride = isByLine ? matrix.leadingStride : 1,
            offset = batch * matrix.batchStride + piece * size * lineStride;
    return {toPointer(matrix.data + offset * matrix.getElementBytes()),
            std::min(size, count - piece * size), lineStride,
            isByLine ? 1 : matrix.leadingStride};
  }

  Gemm::Matrix matrix;
  int64_t count;
  /// Whether a line's elements are neighbours.
  bool isByLine;
  int64_t resultStride, size = 0, pieces = 0;
};
} // namespace

void multiplyOnCpu(const Gemm &gemm, attn_rt_cpu_level level, ThreadPool &pool,
                   const std::function<void *(int64_t thread)> &getScratch) {
  Side first(gemm.right, gemm.columns, gemm.right.isTransposed, 1),
      second(gemm.left, gemm.rows, !gemm.left.isTransposed,
             gemm.result.leadingStride);
  int64_t mostFirst =
      ProductBlock::mostFirst / (gemm.left.type == ATTN_F64 ? 2 : 1);
  // Weights that are used once then pass through while others are multiplied.
  if (gemm.rows < gemm.columns && gemm.rows <= mostFirst)
    std::swap(first, second);

  // Less work is not worth another thread.
  constexpr double fewestProducts = 1 << 16;
  auto wanted = static_cast<int64_t>(
      std::clamp<double>(static_cast<double>(gemm.rows * gemm.columns) *
                             gemm.depth / fewestProducts,
                         1, ceilDiv(pool.getThreadCount(), gemm.batches)));
  constexpr int64_t widestStrip = 64;
  first.cut(mostFirst, widestStrip, 1);
  if (first.count <= ProductBlock::fewLines) {
    second.cut(ProductBlock::mostSecondOfFew, /*step=*/32, wanted);
  } else {
    // Several blocks for each thread even out their ends.
    constexpr int64_t blocksPerThread = 4;
    second.cut(ProductBlock::mostSecond, ProductBlock::groupLines,
               first.pieces >= blocksPerThread * wanted
                   ? 1
                   : wanted / std::gcd(wanted, first.pieces));
  }

  auto *kernel = chooseKernel(level);
  pool.run(gemm.batches * first.pieces * second.pieces, [&](int64_t block,
                                                            int64_t thread) {
    int64_t i = block / second.pieces % first.pieces, j = block % second.pieces,
            batch = block / second.pieces / first.pieces;
    int64_t offset = batch * gemm.result.batchStride +
                     i * first.size * first.resultStride +
                     j * second.size * second.resultStride;
    kernel(
        {first.take(batch, i), second.take(batch, j), gemm.depth,
         gemm.left.type, gemm.result.type,
         toPointer(gemm.result.data + offset * gemm.result.getElementBytes()),
         first.resultStride, second.resultStride, gemm.accumulates},
        getScratch(thread));
  });
}

} // namespace attn::runtime
