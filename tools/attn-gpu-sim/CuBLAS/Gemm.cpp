//===- Gemm.cpp - The stand-in for cuBLAS ---------------------------------===//
//
// It checks the arguments as cuBLAS documents them, and sums in f64.
//
//===----------------------------------------------------------------------===//

#include "Device/Cuda/CublasApi.h"
#include "Driver/Driver.h"
#include "Profile/TimeModel.h"
#include "Support/Float16.h"

using namespace attn;
using namespace attn::sim;

struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
  uint64_t workspace = 0;
  size_t workspaceBytes = 0;
};

namespace {
/// Column-major.
struct Matrix {
  uint64_t address;
  int type;
  int64_t rows, columns, leading, batchStride;

  /// Calls `visitor` with a null pointer of the element type.
  auto withType(auto visitor) const {
    switch (type) {
    case cublas::typeF16:
      return visitor(static_cast<Half *>(nullptr));
    case cublas::typeBF16:
      return visitor(static_cast<BFloat *>(nullptr));
    case cublas::typeF32:
      return visitor(static_cast<float *>(nullptr));
    case cublas::typeF64:
      return visitor(static_cast<double *>(nullptr));
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "unsupported data type ", type);
    }
  }

  unsigned getElementBytes() const {
    return withType([]<typename T>(T *) { return unsigned(sizeof(T)); });
  }
  uint64_t countBytes(int64_t batches) const {
    return rows * columns * (batchStride ? batches : 1) * getElementBytes();
  }

  /// Visits the columns of one batch entry, with their number.
  void forEachColumn(Driver &driver, unsigned device, int64_t batch,
                     auto visit) const {
    if (rows == 0 || columns == 0)
      return;
    withType([&]<typename T>(T *) {
      uint64_t first = address + batch * batchStride * sizeof(T);
      uint64_t bytes = ((columns - 1) * leading + rows) * sizeof(T);
      if (first % sizeof(T))
        fail(CUDA_ERROR_MISALIGNED_ADDRESS, toHex(first), " is misaligned");
      driver.memory.checkOwner(first, bytes, device);
      auto *data = reinterpret_cast<T *>(driver.memory.translate(first, bytes));
      for (int64_t column = 0; column < columns; ++column)
        visit(data + column * leading, column);
    });
  }

  /// Visits the elements of one batch entry, with their row and column.
  void forEach(Driver &driver, unsigned device, int64_t batch,
               auto visit) const {
    forEachColumn(driver, device, batch, [&](auto *elements, int64_t column) {
      for (int64_t row = 0; row < rows; ++row)
        visit(elements[row], row, column);
    });
  }
};

struct Product {
  void run(Driver &driver, unsigned device, int64_t batch) const;
  /// Leaves zeros, as all arithmetic does in a profile.
  void profile(Driver &driver, unsigned device, int64_t batches) const;

  Matrix a, b, c;
  bool transposesA, transposesB;
  int64_t depth;
  double alpha, beta;
};
} // namespace

void Product::run(Driver &driver, unsigned device, int64_t batch) const {
  auto readAlongDepth = [&](const Matrix &matrix, bool isDepthDown) {
    std::vector<double> dense(matrix.rows * matrix.columns);
    matrix.forEach(driver, device, batch, [&](auto x, auto row, auto column) {
      dense[isDepthDown ? column * depth + row : row * depth + column] = +x;
    });
    return dense;
  };
  std::vector<double> left = readAlongDepth(a, transposesA),
                      right = readAlongDepth(b, !transposesB);
  c.forEach(
      driver, device, batch, [&]<typename T>(T &x, auto row, auto column) {
        double sum = 0;
        for (int64_t index = 0; index < depth; ++index)
          sum += left[row * depth + index] * right[column * depth + index];
        x = T(alpha * sum + (beta == 0 ? 0 : beta * +x));
      });
}

void Product::profile(Driver &driver, unsigned device, int64_t batches) const {
  for (int64_t batch = 0; batch < batches; ++batch)
    c.forEachColumn(driver, device, batch, [&](auto *elements, int64_t) {
      clearSparingly(reinterpret_cast<std::byte *>(elements),
                     c.rows * sizeof(*elements));
    });
  uint64_t written = c.countBytes(batches);
  driver.record(modelProduct(2 * batches * c.rows * c.columns * depth,
                             /*usesTensorCores=*/a.getElementBytes() == 2,
                             a.countBytes(batches) + b.countBytes(batches) +
                                 (beta == 0 ? 0 : written),
                             written));
}

/// Overwrites both ends, where an overlap with other data would be.
static void spoilWorkspace(Driver &driver, const cublasContext &owner) {
  if (!owner.workspaceBytes)
    return;
  std::byte *bytes =
      driver.memory.translate(owner.workspace, owner.workspaceBytes);
  size_t count = std::min<size_t>(owner.workspaceBytes, 4096);
  for (std::byte *first : {bytes, bytes + owner.workspaceBytes - count})
    std::fill_n(first, count, std::byte(0xff));
}

static Handles<cublasContext> &getHandles() {
  return getGlobal<Handles<cublasContext>>();
}

static int callCublas(const char *function,
                      const std::function<void(Driver &)> &body) {
  constexpr int invalidValue = 7;
  return callDriver(function, body) == CUDA_SUCCESS ? 0 : invalidValue;
}

int cublasCreate_v2(cublasContext **handle) {
  return callCublas(__func__, [&](Driver &driver) {
    *handle = getHandles().add({driver.getCurrentContext()});
  });
}

int cublasDestroy_v2(cublasContext *handle) {
  return callCublas(__func__, [&](Driver &) { getHandles().remove(handle); });
}

int cublasSetStream_v2(cublasContext *handle, CUstream stream) {
  return callCublas(__func__, [&](Driver &) {
    // As in cuBLAS, this forgets the workspace.
    *handle = {getHandles().get(handle)->context, stream};
  });
}

int cublasSetWorkspace_v2(cublasContext *handle, void *data, size_t bytes) {
  return callCublas(__func__, [&](Driver &driver) {
    auto address = reinterpret_cast<uint64_t>(data);
    if (address % 256)
      fail(CUDA_ERROR_INVALID_VALUE, toHex(address), " is misaligned");
    driver.memory.checkOwner(address, bytes,
                             getHandles().get(handle)->context->device);
    handle->workspace = address;
    handle->workspaceBytes = bytes;
  });
}

int cublasSetMathMode(cublasContext *handle, int mode) {
  return callCublas(__func__, [&](Driver &) {
    getHandles().get(handle);
    if (mode != 0 && mode != cublas::exactReduction)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported math mode ", mode);
  });
}

const char *cublasGetStatusString(int status) {
  return status == 0 ? "success" : "an unsupported value was passed";
}

int cublasGemmStridedBatchedEx(cublasContext *handle, int transposeA,
                               int transposeB, int m, int n, int k,
                               const void *alpha, const void *a, int typeA,
                               int leadingA, long long strideA, const void *b,
                               int typeB, int leadingB, long long strideB,
                               const void *beta, void *c, int typeC,
                               int leadingC, long long strideC, int batches,
                               int computeType, int) {
  return callCublas(__func__, [&](Driver &driver) {
    cublasContext &owner = *getHandles().get(handle);
    if (owner.context != driver.getCurrentContext())
      fail(CUDA_ERROR_INVALID_CONTEXT, "the handle is of another device");
    bool isWide = typeA == cublas::typeF64;
    if (typeA != typeB ||
        (typeC != typeA && (isWide || typeC != cublas::typeF32)) ||
        computeType != (isWide ? cublas::computeF64 : cublas::computeF32))
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported combination of types");

    auto describe = [](const void *data, int type, int rows, int columns,
                       bool isTransposed, int leading, int64_t stride) {
      if (isTransposed)
        std::swap(rows, columns);
      if (rows < 0 || columns < 0 || leading < std::max(rows, 1))
        fail(CUDA_ERROR_INVALID_VALUE, "a matrix of ", rows, " x ", columns,
             " has the leading dimension ", leading);
      return Matrix{reinterpret_cast<uint64_t>(data),
                    type,
                    rows,
                    columns,
                    leading,
                    stride};
    };
    auto read = [&](const void *factor) {
      return isWide ? *static_cast<const double *>(factor)
                    : *static_cast<const float *>(factor);
    };
    Product product{describe(a, typeA, m, k, transposeA, leadingA, strideA),
                    describe(b, typeB, k, n, transposeB, leadingB, strideB),
                    describe(c, typeC, m, n, false, leadingC, strideC),
                    transposeA != 0,
                    transposeB != 0,
                    k,
                    read(alpha),
                    read(beta)};
    CUstream stream = driver.getStream(owner.stream);
    if (stream->captured.capture && !owner.workspaceBytes)
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "without a workspace, cuBLAS allocates one for each graph");
    driver.enqueue(stream, [=, &driver] {
      if (driver.settings.isProfiling)
        return product.profile(driver, owner.context->device, batches);
      spoilWorkspace(driver, owner);
      for (int batch = 0; batch < batches; ++batch)
        product.run(driver, owner.context->device, batch);
    });
  });
}
