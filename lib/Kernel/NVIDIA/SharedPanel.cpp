//===- SharedPanel.cpp - Swizzled rows in shared memory -------------------===//

#include "SharedPanel.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

constexpr int64_t kBankBytes = 128;
constexpr int64_t kSwizzleRows = 8;

int64_t SharedPanel::padColumns(Type element, int64_t columns) {
  return llvm::alignTo(columns, kBankBytes / 2 / getByteWidth(element));
}

int64_t SharedPanel::getStripSize(Type element, int64_t columns) {
  return std::gcd(padColumns(element, columns),
                  kBankBytes / getByteWidth(element));
}

SharedPanel::SharedPanel(const Threads &threads, Pointer start, int64_t rows,
                         int64_t columns)
    : threads(threads), start(start), rows(rows), columns(columns),
      chunkSize(kChunkBytes / getByteWidth(start.element)),
      stripSize(getStripSize(start.element, columns)) {}

Pointer SharedPanel::at(Expr threadRow, Expr threadColumn, int64_t row,
                        int64_t column) const {
  // In bytes, so that no multiplication follows the last XOR.
  int64_t width = getByteWidth(start.element), stripBytes = stripSize * width;
  Expr rowStart = threadRow * stripBytes;
  Expr swizzle = rowStart / kBankBytes * kChunkBytes % stripBytes;
  Expr threadOffset =
      ((rowStart + threadColumn % stripSize * width) ^ swizzle) +
      threadColumn / stripSize * (rows * stripBytes);
  Pointer bytes = start.as(threads.builder.getI8Type());
  return (bytes + (threadOffset ^ column % stripSize * width) +
          (column / stripSize * rows + row) * stripBytes)
      .as(start.element);
}

void SharedPanel::widenStrips() {
  stripSize = kBankBytes / getByteWidth(start.element);
}

void SharedPanel::alternate(Expr turn) {
  start = firstStart +
          (turn & 1) * (rows * divideUp(columns, stripSize) * stripSize);
}

void SharedPanel::forEachChunk(const Matrix *matrix, int64_t size,
                               function_ref<void(Chunk)> visit) const {
  int64_t threadsPerRow = stripSize / size;
  int64_t rowsPerPass = threads.getCount() / threadsPerRow;
  Expr index = threads.getPlace().index;
  Expr threadRow = index / threadsPerRow;
  Expr threadColumn = index % threadsPerRow * size;

  Pointer global;
  auto moveTo = [&](int64_t row) {
    int64_t together = matrix->locateRow ? matrix->rowsTogether : rows;
    if (matrix->locateRow && together % rowsPerPass != 0)
      global = matrix->getRow(threadRow + row) + threadColumn;
    else if (row % together != 0)
      global = global + matrix->rowStride * rowsPerPass;
    else if (!matrix->locateRow)
      global = matrix->getRow(threadRow) + threadColumn;
    else
      global = matrix->getRow(threadRow.like(row)) +
               threadRow.to(matrix->rowStride.getType()) * matrix->rowStride +
               threadColumn;
  };
  for (int64_t row = 0; row < rows; row += rowsPerPass) {
    if (matrix)
      moveTo(row);
    // A single warp covers fewer rows than the swizzle's period.
    int64_t inPeriod = row % kSwizzleRows;
    auto visitStrips = [&] {
      for (int64_t column = 0; column < columns; column += stripSize) {
        auto locate = [&](int64_t step) {
          return at(threadRow + inPeriod, threadColumn, row - inPeriod,
                    column + step * chunkSize);
        };
        visit({locate, matrix ? global + column : global, threadRow + row,
               columns - column - threadColumn, columns - column < stripSize,
               column == 0});
      }
    };
    if (row + rowsPerPass <= rows)
      visitStrips();
    else
      when(threadRow < rows - row, visitStrips);
  }
}

void SharedPanel::startCopies(const Matrix &source,
                              std::optional<Expr> rowCount,
                              const std::optional<RowChoice> &cleared,
                              function_ref<void(Expr, Expr)> visitRow) const {
  ImplicitLocOpBuilder &builder = threads.builder;
  int64_t width = getByteWidth(source.start.element),
          size = kChunkBytes / width;
  forEachChunk(&source, size, [&](Chunk chunk) {
    // cp.async fills what it is not asked to read with zeros.
    auto limit = [&](Expr bytes) {
      if (rowCount)
        bytes = select(chunk.row < *rowCount, bytes, bytes.like(0));
      if (cleared)
        bytes = select(cleared->contains(chunk.row), bytes.like(0), bytes);
      return bytes;
    };
    Pointer shared = chunk.locate(0);
    Expr bytes =
        limit(chunk.mayBeCut ? clampTo(chunk.elementsLeft, size) * width
                             : chunk.row.like(kChunkBytes));
    NVVM::CpAsyncOp::create(builder, shared.address, chunk.global.address,
                            kChunkBytes, NVVM::LoadCacheModifierKind::CG,
                            chunk.mayBeCut || rowCount || cleared ? Value(bytes)
                                                                  : Value());
    if (visitRow && chunk.startsRow)
      visitRow(chunk.row, 0 < limit(chunk.row.like(1)));
  });
  NVVM::CpAsyncCommitGroupOp::create(builder);
}

void SharedPanel::fetch(Matrix source, std::optional<Expr> rowCount,
                        const std::optional<RowChoice> &cleared) {
  startCopies(source, rowCount, cleared, /*visitRow=*/nullptr);
}

void SharedPanel::writeBack(Matrix destination, Expr rowCount) const {
  Type word = rowCount.getBuilder().getI32Type();
  forEachChunk(&destination, chunkSize, [&](Chunk chunk) {
    Pointer shared = chunk.locate(0);
    Expr isInside = chunk.row < rowCount;
    when(chunk.mayBeCut ? isInside & (chunkSize <= chunk.elementsLeft)
                        : isInside,
         [&] {
           chunk.global.as(word).store(
               shared.as(word).loadVector(4, kChunkBytes), kChunkBytes);
         });
    // What follows a row's last element may be someone else's.
    int64_t tail = columns % chunkSize;
    if (chunk.mayBeCut && tail != 0)
      when(isInside & equal(chunk.elementsLeft, tail), [&] {
        for (int64_t index : llvm::seq(tail))
          (chunk.global + index).store((shared + index).load());
      });
  });
}

void SharedPanel::storeZeros(function_ref<Expr(Expr)> isCleared) const {
  // The swizzle keeps a row's chunks within its part of a strip.
  ImplicitLocOpBuilder &builder = threads.builder;
  int64_t chunksPerRow = stripSize / chunkSize;
  Expr zeros = Expr::constant(
      builder,
      VectorType::get(kChunkBytes / sizeof(int32_t), builder.getI32Type()), 0);
  Expr index = threads.getPlace().index;
  Expr turns =
      divideUp(max(rows * chunksPerRow - index, 0), threads.getCount());
  loop(turns.like(0), turns, [&](Expr turn) {
    Expr chunk = index + turn * threads.getCount();
    when(isCleared(chunk / chunksPerRow), [&] {
      for (int64_t column = 0; column < columns; column += stripSize)
        (start + column * rows + chunk * chunkSize).store(zeros, kChunkBytes);
    });
  });
}

void SharedColumnValues::fetch(Matrix source, std::optional<Expr> rowCount) {
  ImplicitLocOpBuilder &builder = threads.builder;
  int64_t bytes = getByteWidth(start.element);
  for (int64_t first = 0; first < count; first += threads.getCount()) {
    Expr row = threads.getPlace().index + first;
    when(row < count, [&] {
      Value read = rowCount
                       ? select(row < *rowCount, row.like(bytes), row.like(0))
                       : Value();
      NVVM::CpAsyncOp::create(builder, (start + row).address,
                              source.getRow(row).address, bytes,
                              NVVM::LoadCacheModifierKind::CA, read);
    });
  }
  NVVM::CpAsyncCommitGroupOp::create(builder);
}

Expr SharedColumnValues::get(Element at) {
  // A thread's columns come in pairs, which share one load.
  Pointer pair = start + at.threadColumn + at.columnOffset / 2 * 2;
  return pair.loadVector(2, 2 * getByteWidth(start.element))
      .getLane(at.columnOffset % 2);
}
