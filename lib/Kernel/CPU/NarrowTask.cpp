//===- NarrowTask.cpp - Kernels for a few rows ----------------------------===//
//
// A step of decoding takes as long as reading K and V. So the products read
// both where they lie, in vectors along a row, and meanwhile prefetch the rows
// of the next product. No row of Q is padding.
//
//===----------------------------------------------------------------------===//

#include "Task.h"

#include "Kernel/Core/E4M3.h"
#include "Kernel/Core/Vectors.h"
#include "LineTile.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

namespace {

/// The addresses of a tile's rows. Those that do not exist, or are cleared,
/// point to zeros.
class RowList : public Panel {
public:
  RowList(Task &task, int64_t columns, RowList *&arriving)
      : task(task), columns(columns), arriving(arriving),
        addresses(task.allocateArray(task.getTiling().columns,
                                     task.getBuilder().getI64Type())),
        count(task.allocateArray(1, addresses.element)) {}

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  /// These take and give i64s.
  Expr countRows() const { return count.load(); }
  Pointer getRow(Expr row) const {
    return {(addresses + row).as(addresses.address.getType()).load(), element};
  }

  /// A vector of the score type, of which `size` lanes are read.
  Expr read(Pointer first, int64_t size) const {
    Expr stored = first.loadVector(size);
    return resize(holdsE4M3 ? widenE4M3(stored)
                            : stored.to(task.getScoreType()),
                  task.getLaneCount());
  }

  /// Fetches the lines that start in some columns of a row. Any address will
  /// do.
  void prefetchRow(Expr row, Expr column, int64_t size) const {
    int64_t perLine = kCacheLine / getByteWidth(element);
    Pointer first = getRow(row) + column;
    for (int64_t offset = 0; offset < size; offset += perLine)
      prefetch(first + offset, Cache::Second);
  }

  int64_t getColumns() const { return columns; }

  /// What multiplies each row, if anything.
  std::optional<Pointer> scales;

private:
  Task &task;
  int64_t columns;
  RowList *&arriving;
  Pointer addresses, count;
  std::optional<Pointer> zeros;
  Type element;
  bool holdsE4M3 = false;
};

class NarrowTask : public Task {
public:
  NarrowTask(Location loc, CpuTiling cpuTiling, const KernelShape &shape)
      : Task(loc, {kNarrowRows, cpuTiling.columns}, shape.element,
             cpuTiling.layout.lanes, /*slotRows=*/1,
             /*columnStep=*/cpuTiling.layout.lanes),
        sumsAtOnce(cpuTiling.layout.columnsPerSlot),
        rowsAtOnce(divideUp(shape.groupHeads,
                            divideUp(shape.groupHeads, kMostRowsAtOnce))) {}

  Rows getRowIndices() override {
    return llvm::map_to_vector(llvm::seq(kNarrowRows),
                               [&](int64_t row) { return getInteger(row); });
  }

  Rows loadRows(Matrix source, Expr rowCount) override {
    return llvm::map_to_vector(getRowIndices(), [&](Expr row) {
      return source.getRow(min(row, rowCount - 1)).load();
    });
  }

  void storeRows(Rows rows, Matrix destination, Expr rowCount) override {
    for (auto [value, row] : llvm::zip_equal(rows, getRowIndices()))
      when(row < rowCount, [&] { destination.getRow(row).store(value); });
  }

  std::unique_ptr<Tile> createTile(int64_t columns) override {
    return createLines(columns, /*holdsScores=*/false);
  }
  std::unique_ptr<Tile> createScores() override {
    return createLines(tiling.columns, /*holdsScores=*/true);
  }
  std::unique_ptr<Panel> createRowPanel(int64_t columns) override {
    return createLines(columns, /*holdsScores=*/false);
  }
  std::unique_ptr<Panel> createColumnPanel(int64_t columns, PanelUse) override {
    return std::make_unique<RowList>(*this, columns, arriving);
  }
  std::unique_ptr<ColumnValues> createColumnValues() override {
    llvm_unreachable("the rows are queries");
  }

  void multiplyTransposed(Tile &result, Panel &left, Panel &right) override;
  void multiplyAdd(Tile &sum, Tile &left, Panel &right) override;

private:
  static constexpr int64_t kMostRowsAtOnce = 4;

  std::unique_ptr<LineTile> createLines(int64_t columns, bool holdsScores) {
    int64_t rows = llvm::alignTo(kNarrowRows, rowsAtOnce);
    return std::make_unique<LineTile>(
        allocateArray(rows * LineTile::getStride(columns, lanes), scoreType),
        rows, columns, lanes, limits, holdsScores);
  }

  /// Gives the first row of each bundle, as an i64.
  void forEachBundle(function_ref<void(Expr)> visit) {
    Expr end = limits.getEndSlot();
    loop(end.like(0), divideUp(end, rowsAtOnce),
         [&](Expr bundle) { visit(bundle * rowsAtOnce); });
  }

  Expr getZeros() {
    return Expr::real(builder, VectorType::get(lanes, scoreType), 0);
  }

  /// For each row of a bundle and each of `count` keys, a vector whose lanes
  /// add up to their product.
  Rows multiplyLanes(const LineTile &queries, Expr firstRow,
                     const RowList &keys, Expr firstKey, int64_t count);

  /// A bundle of rows shares each vector of K or V that is read.
  int64_t sumsAtOnce, rowsAtOnce;
  /// The panel that has been fetched last, which the next product prefetches.
  RowList *arriving = nullptr;
};

} // namespace

void RowList::fetch(Matrix source, std::optional<Expr> rowCount,
                    const std::optional<RowChoice> &cleared) {
  ImplicitLocOpBuilder &builder = task.getBuilder();
  element = source.start.element;
  holdsE4M3 = source.holdsE4M3;
  arriving = this;
  if (!zeros)
    zeros = task.allocateArray(columns, element);
  if (source.locateScale && !scales)
    scales = task.allocateArray(task.getTiling().columns, task.getScoreType());
  Expr all = source.rowStride.like(task.getTiling().columns),
       present = rowCount ? clampTo(rowCount->to(all.getType()), all) : all;
  count.store(present);

  Type i32 = builder.getI32Type(),
       bits = builder.getIntegerType(element.getIntOrFloatBitWidth());
  auto note = [&](Expr row, Pointer place) {
    (addresses + row)
        .store(Expr(builder, LLVM::PtrToIntOp::create(
                                 builder, addresses.element, place.address)));
  };
  int64_t together =
      source.locateRow ? source.rowsTogether : task.getTiling().columns;
  loop(present.like(0), divideUp(present, together), [&](Expr run) {
    Expr first = run * together;
    Pointer start = source.getRow(first.to(i32));
    loop(first, min(first + together, present), [&](Expr row) {
      note(row, start + (row - first) * source.rowStride);
      if (scales)
        (*scales + row).store(source.locateScale(row.to(i32)).load());
    });
  });

  auto clear = [&](Expr row) {
    note(row, *zeros);
    if (scales)
      (*scales + row).store(Expr::real(builder, scales->element, 0));
  };
  Expr end = divideUp(present, task.getLaneCount()) * task.getLaneCount();
  when(cleared ? cleared->isAny | (present < end) : present < end, [&] {
    zeros->store(Expr::constant(builder, VectorType::get(columns, bits), 0));
    loop(present, end, clear);
    if (cleared)
      loop(present.like(0), select(cleared->isAny, present, present.like(0)),
           [&](Expr row) {
             when(cleared->contains(row.to(i32)), [&] { clear(row); });
           });
  });
}

Rows NarrowTask::multiplyLanes(const LineTile &queries, Expr firstRow,
                               const RowList &keys, Expr firstKey,
                               int64_t count) {
  constexpr int64_t kUnrolled = 4;
  Rows sums(rowsAtOnce * count, getZeros());
  auto lines = llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t key) {
    return keys.getRow(firstKey + key);
  });
  forEachPiece(
      builder, keys.getColumns(), kUnrolled * lanes, {&sums},
      [&](Expr first, int64_t size) {
        for (int64_t offset = 0; offset < size; offset += lanes)
          for (auto [key, line] : llvm::enumerate(lines)) {
            Expr terms = keys.read(line + first + offset,
                                   std::min(lanes, size - offset));
            for (int64_t row : llvm::seq(rowsAtOnce)) {
              Expr &sum = sums[row * count + key];
              sum = attn::multiplyAdd(
                  queries.at(firstRow + row, first + offset).loadVector(lanes),
                  terms, sum);
            }
          }
      });
  return sums;
}

void NarrowTask::multiplyTransposed(Tile &result, Panel &left, Panel &right) {
  auto &keys = static_cast<RowList &>(right);
  int64_t keysAtOnce =
      std::min<int64_t>(lanes, sumsAtOnce / rowsAtOnce >= 4 ? 4 : 2);
  Pointer partial = allocateArray(rowsAtOnce * lanes * lanes, scoreType);
  limits.setColumns(keys.countRows());
  Expr vectors = limits.getColumns() / lanes;
  loop(vectors.like(0), vectors, [&](Expr vector) {
    Expr column = vector * lanes;
    forEachBundle([&](Expr firstRow) {
      loop(column.like(0), column.like(lanes / keysAtOnce), [&](Expr turn) {
        Expr key = turn * keysAtOnce;
        when(equal(firstRow, 0), [&] {
          for (int64_t each : llvm::seq(keysAtOnce))
            arriving->prefetchRow(column + key + each, key.like(0),
                                  arriving->getColumns());
        });
        Rows sums = multiplyLanes(static_cast<LineTile &>(left), firstRow, keys,
                                  column + key, keysAtOnce);
        for (auto [index, sum] : llvm::enumerate(sums))
          (partial +
           (key + (index / keysAtOnce * lanes + index % keysAtOnce)) * lanes)
              .store(sum);
      });
      loop(column.like(0), column.like(rowsAtOnce), [&](Expr row) {
        Rows square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t key) {
          return (partial + (row * lanes + key) * lanes).loadVector(lanes);
        });
        Expr products = addEach(square);
        static_cast<LineTile &>(result)
            .at(firstRow + row, column)
            .store(keys.scales
                       ? products * (*keys.scales + column).loadVector(lanes)
                       : products);
      });
    });
  });
}

void NarrowTask::multiplyAdd(Tile &sum, Tile &left, Panel &right) {
  auto &values = static_cast<RowList &>(right);
  auto &sums = static_cast<LineTile &>(sum),
       &weights = static_cast<LineTile &>(left);
  int64_t width =
      std::min<int64_t>(llvm::bit_floor<uint64_t>(sumsAtOnce / rowsAtOnce), 8) *
      lanes;
  forEachBundle([&](Expr firstRow) {
    forEachPiece(
        builder, sums.getColumns(), width, {}, [&](Expr first, int64_t size) {
          auto locate = [&](int64_t index) {
            return sums.at(firstRow + index % rowsAtOnce,
                           first + index / rowsAtOnce * lanes);
          };
          Rows block = llvm::map_to_vector(
              llvm::seq(divideUp(size, lanes) * rowsAtOnce),
              [&](int64_t index) { return locate(index).loadVector(lanes); });
          loop(first.like(0), values.countRows(), {&block}, [&](Expr key) {
            // K may have more columns than V.
            arriving->prefetchRow(
                key, first,
                size + std::max<int64_t>(
                           arriving->getColumns() - sums.getColumns(), 0));
            Pointer line = values.getRow(key) + first;
            Rows factors =
                llvm::map_to_vector(llvm::seq(rowsAtOnce), [&](int64_t row) {
                  Expr weight = weights.at(firstRow + row, key).load();
                  return values.scales ? weight * (*values.scales + key).load()
                                       : weight;
                });
            for (int64_t offset = 0; offset < size; offset += lanes) {
              Expr terms =
                  values.read(line + offset, std::min(lanes, size - offset));
              for (auto [row, factor] : llvm::enumerate(factors)) {
                Expr &total = block[offset / lanes * rowsAtOnce + row];
                total = attn::multiplyAdd(terms, factor, total);
              }
            }
          });
          for (auto [index, total] : llvm::enumerate(block))
            locate(index).store(total);
        });
  });
}

std::unique_ptr<Workgroup> cpu::createNarrowTask(Location loc,
                                                 const Target &target,
                                                 const KernelShape &shape) {
  return std::make_unique<NarrowTask>(loc, chooseTiling(target, shape), shape);
}
