//===- ProductTest.cpp - The CPU's matrix products ------------------------===//

#include "Device/Cpu/CpuLevel.h"
#include "Device/Cpu/Products.h"
#include "Layout/Rounding.h"

#include <cmath>
#include <gtest/gtest.h>
#include <numeric>
#include <random>

using namespace attn::runtime;

namespace {

/// A batch of two, without a byte to spare, so that a sanitizer sees any read
/// beyond it.
class Matrices {
public:
  Matrices(attn_element_type type, int64_t rows, int64_t columns,
           bool isTransposed)
      : matrix{0, type, isTransposed, (isTransposed ? rows : columns) + 3, 0} {
    matrix.batchStride = matrix.leadingStride * (isTransposed ? columns : rows);
    bytes.resize((2 * matrix.batchStride - 3) * matrix.getElementBytes());
  }

  void set(int64_t batch, int64_t row, int64_t column, float value) {
    if (matrix.isTransposed)
      std::swap(row, column);
    void *place = bytes.data() + (batch * matrix.batchStride +
                                  row * matrix.leadingStride + column) *
                                     matrix.getElementBytes();
    if (matrix.type == ATTN_F64)
      *static_cast<double *>(place) = value;
    else if (matrix.type == ATTN_F32)
      *static_cast<float *>(place) = value;
    else
      *static_cast<uint16_t *>(place) =
          matrix.type == ATTN_F16 ? roundToF16(value) : roundToBF16(value);
  }

  Gemm::Matrix describe() {
    matrix.data = toAddress(bytes.data());
    return matrix;
  }

  std::vector<char> bytes;

private:
  Gemm::Matrix matrix;
};

struct Shape {
  int64_t rows, columns, depth;
};

class ProductTest : public testing::TestWithParam<attn_element_type> {
protected:
  /// Sums of small integers are exact in any order.
  void check(Shape shape, unsigned options) {
    auto [rows, columns, depth] = shape;
    attn_element_type type = GetParam();
    bool accumulates = options & 4, widens = options & 8 && type != ATTN_F64;
    Matrices left(type, rows, depth, options & 1),
        right(type, depth, columns, options & 2),
        before(widens ? ATTN_F32 : type, rows, columns, false),
        expected = before;
    std::vector<int> line(depth), others(columns * depth);
    for (int64_t batch : {0, 1}) {
      for (int64_t i = 0; i < columns * depth; ++i)
        right.set(batch, i % depth, i / depth, others[i] = draw());
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t k = 0; k < depth; ++k)
          left.set(batch, row, k, line[k] = draw());
        for (int64_t column = 0; column < columns; ++column) {
          int old = accumulates ? draw() : 0;
          before.set(batch, row, column, accumulates ? old : NAN);
          expected.set(batch, row, column,
                       std::inner_product(line.data(), line.data() + depth,
                                          &others[column * depth], old));
        }
      }
    }
    for (int level = 0; level <= getCpuLevel(); ++level) {
      Matrices result = before;
      multiplyOnCpu({2, rows, columns, depth, left.describe(), right.describe(),
                     result.describe(), accumulates},
                    attn_rt_cpu_level(level), pool,
                    [&](int64_t thread) { return &scratch[thread]; });
      EXPECT_TRUE(result.bytes == expected.bytes)
          << rows << " x " << columns << " x " << depth << ", options "
          << options << ", level " << level;
    }
  }

  int draw() { return static_cast<int>(random() % 9) - 4; }

  struct alignas(64) Scratch {
    char bytes[ProductBlock::scratchBytes];
  };

  std::minstd_rand random;
  ThreadPool pool{3, nullptr};
  std::vector<Scratch> scratch{3};
};

TEST_P(ProductTest, TakesEveryLayoutOfSmallShapes) {
  for (Shape shape : {Shape{1, 1, 1},
                      {1, 37, 35},
                      {2, 2, 17},
                      {3, 18, 64},
                      {33, 4, 9},
                      {5, 7, 3},
                      {7, 19, 21},
                      {9, 10, 3},
                      {17, 50, 33},
                      {70, 35, 2}})
    for (unsigned options = 0; options < 16; ++options)
      check(shape, options);
}

TEST_P(ProductTest, CutsLargeShapes) {
  for (Shape shape : {Shape{1, 4100, 5},
                      {2, 5, 16400},
                      {8, 33, 4100},
                      {9, 60, 515},
                      {390, 260, 3},
                      {256, 390, 1}})
    for (unsigned options : {1, 6, 11, 12})
      check(shape, options);
}

INSTANTIATE_TEST_SUITE_P(Cpu, ProductTest,
                         testing::Values(ATTN_F16, ATTN_BF16, ATTN_F32,
                                         ATTN_F64));

} // namespace
