//===- NarrowTask.cpp - Kernels for a few rows ----------------------------===//
//
// A step of decoding takes as long as reading K and V. So the products read
// both where they lie, in vectors along a row, and meanwhile prefetch the rows
// of the next product. No row of Q is padding.
//
//===----------------------------------------------------------------------===//

#include "Task.h"

#include "Kernel/Core/Vectors.h"
#include "LineTile.h"
#include "Pieces.h"
#include "RowList.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

namespace {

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

  Expr countBundles() const {
    return divideUp(limits.getEndSlot(), rowsAtOnce);
  }

  /// Gives the first row of each bundle, as an i64.
  void forEachBundle(const Carried &carried, function_ref<void(Expr)> visit) {
    Expr count = countBundles();
    loop(count.like(0), count, carried,
         [&](Expr bundle) { visit(bundle * rowsAtOnce); });
  }

  Rows loadVectors(Pointer first, int64_t size) const {
    return llvm::map_to_vector(
        llvm::seq(divideUp(size, lanes)), [&](int64_t vector) {
          return (first + vector * lanes).loadVector(lanes);
        });
  }
  void storeVectors(Pointer first, ArrayRef<Expr> vectors) const {
    for (auto [index, vector] : llvm::enumerate(vectors))
      (first + index * lanes).store(vector);
  }

  Expr getZeros() {
    return Expr::real(builder, VectorType::get(lanes, scoreType), 0);
  }

  /// Puts their columns into the order in which those of the keys are read.
  std::unique_ptr<LineTile> arrangeQueries(const LineTile &queries,
                                           const RowList &keys);
  /// For each row of a bundle and each of `count` keys, a vector whose lanes
  /// add up to their product.
  Rows multiplyLanes(const LineTile &queries, Expr firstRow,
                     const RowList &keys, Expr firstKey, int64_t count,
                     Prefetcher &prefetcher);
  /// For a bundle, and as many columns as stay in registers.
  void addValues(LineTile &sums, const LineTile &weights, Expr firstRow,
                 const RowList &values, Expr firstColumn, int64_t size,
                 Prefetcher &prefetcher);

  /// A bundle of rows shares each vector of K or V that is read.
  int64_t sumsAtOnce, rowsAtOnce;
  /// The panel that has been fetched last, which the next product prefetches.
  RowList *arriving = nullptr;
};

} // namespace

/// From the order of the columns to that of `RowList::read`, and back.
static void partPairs(MutableArrayRef<Expr> vectors, bool isUndone = false) {
  int64_t lanes = countLanes(vectors.front());
  SmallVector<int64_t> order;
  for (int64_t lane : llvm::seq(2 * lanes))
    order.push_back(isUndone ? lane % 2 * lanes + lane / 2
                             : lane % lanes * 2 + lane / lanes);
  for (; !vectors.empty(); vectors = vectors.drop_front(2)) {
    Expr first = vectors[0], second = vectors[1];
    vectors[0] = shuffleLanes(first, second, ArrayRef(order).take_front(lanes));
    vectors[1] = shuffleLanes(first, second, ArrayRef(order).drop_front(lanes));
  }
}

std::unique_ptr<LineTile> NarrowTask::arrangeQueries(const LineTile &queries,
                                                     const RowList &keys) {
  std::unique_ptr<LineTile> arranged =
      createLines(keys.getColumns(), /*holdsScores=*/false);
  Expr end = countBundles() * rowsAtOnce;
  loop(end.like(0), end, [&](Expr row) {
    forEachPiece(builder, keys.getColumns(), 2 * lanes, {},
                 [&](Expr first, int64_t size) {
                   Rows vectors = loadVectors(queries.at(row, first), size);
                   if (keys.partsPairs(size))
                     partPairs(vectors);
                   storeVectors(arranged->at(row, first), vectors);
                 });
  });
  return arranged;
}

Rows NarrowTask::multiplyLanes(const LineTile &queries, Expr firstRow,
                               const RowList &keys, Expr firstKey,
                               int64_t count, Prefetcher &prefetcher) {
  constexpr int64_t kUnrolled = 4;
  Rows sums(rowsAtOnce * count, getZeros());
  auto lines = llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t key) {
    return keys.getRow(firstKey + key);
  });
  auto addTerms = [&](Expr first, int64_t size) {
    prefetcher.advance(count * size);
    auto terms = llvm::map_to_vector<4>(
        lines, [&](Pointer line) { return keys.read(line + first, size); });
    for (int64_t vector : llvm::seq(divideUp(size, lanes)))
      for (int64_t row : llvm::seq(rowsAtOnce))
        for (int64_t key : llvm::seq(count)) {
          Expr &sum = sums[row * count + key];
          sum = attn::multiplyAdd(
              queries.at(firstRow + row, first + vector * lanes)
                  .loadVector(lanes),
              terms[key][vector], sum);
        }
  };
  forEachPiece(builder, keys.getColumns(), kUnrolled * lanes,
               {&sums, &prefetcher.position}, [&](Expr first, int64_t size) {
                 for (int64_t offset = 0; offset < size; offset += 2 * lanes)
                   addTerms(first + offset, std::min(2 * lanes, size - offset));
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
  auto *queries = static_cast<LineTile *>(&left);
  std::unique_ptr<LineTile> arranged;
  if (keys.partsPairs(2 * lanes))
    queries = (arranged = arrangeQueries(*queries, keys)).get();
  Prefetcher prefetcher(*arriving, keys, countBundles());
  Carried carried{&prefetcher.position};
  loop(vectors.like(0), vectors, carried, [&](Expr vector) {
    Expr column = vector * lanes;
    forEachBundle(carried, [&](Expr firstRow) {
      loop(column.like(0), column.like(lanes / keysAtOnce), carried,
           [&](Expr turn) {
             Expr key = turn * keysAtOnce;
             Rows sums = multiplyLanes(*queries, firstRow, keys, column + key,
                                       keysAtOnce, prefetcher);
             for (auto [index, sum] : llvm::enumerate(sums))
               (partial +
                (key + (index / keysAtOnce * lanes + index % keysAtOnce)) *
                    lanes)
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

void NarrowTask::addValues(LineTile &sums, const LineTile &weights,
                           Expr firstRow, const RowList &values,
                           Expr firstColumn, int64_t size,
                           Prefetcher &prefetcher) {
  SmallVector<Rows> block;
  for (int64_t row : llvm::seq(rowsAtOnce)) {
    block.push_back(loadVectors(sums.at(firstRow + row, firstColumn), size));
    if (values.partsPairs(size))
      partPairs(block.back());
  }
  Carried carried{&prefetcher.position};
  llvm::append_range(carried, llvm::make_pointer_range(block));
  // A turn over few columns takes two keys, so that it prefetches whole cache
  // lines. If their number is odd, the row after the last is read as zeros.
  int64_t keysAtOnce = size <= 2 * lanes ? 2 : 1;
  loop(firstRow.like(0), divideUp(values.countRows(), keysAtOnce), carried,
       [&](Expr turn) {
         prefetcher.advance(keysAtOnce * size);
         for (int64_t each : llvm::seq(keysAtOnce)) {
           Expr key = turn * keysAtOnce + each;
           Rows terms = values.read(values.getRow(key) + firstColumn, size);
           for (auto [row, totals] : llvm::enumerate(block)) {
             Expr weight = weights.at(firstRow + row, key).load();
             if (values.scales)
               weight = weight * (*values.scales + key).load();
             for (auto [total, term] : llvm::zip_equal(totals, terms))
               total = attn::multiplyAdd(term, weight, total);
           }
         }
       });
  for (auto [row, totals] : llvm::enumerate(block)) {
    if (values.partsPairs(size))
      partPairs(totals, /*isUndone=*/true);
    storeVectors(sums.at(firstRow + row, firstColumn), totals);
  }
}

void NarrowTask::multiplyAdd(Tile &sum, Tile &left, Panel &right) {
  auto &values = static_cast<RowList &>(right);
  auto &sums = static_cast<LineTile &>(sum);
  int64_t width =
      std::min<int64_t>(llvm::bit_floor<uint64_t>(sumsAtOnce / rowsAtOnce), 8) *
      lanes;
  Prefetcher prefetcher(*arriving, values, countBundles());
  Carried carried{&prefetcher.position};
  forEachBundle(carried, [&](Expr firstRow) {
    forEachPiece(builder, sums.getColumns(), width, carried,
                 [&](Expr first, int64_t size) {
                   addValues(sums, static_cast<LineTile &>(left), firstRow,
                             values, first, size, prefetcher);
                 });
  });
}

std::unique_ptr<Workgroup> cpu::createNarrowTask(Location loc,
                                                 const Target &target,
                                                 const KernelShape &shape) {
  return std::make_unique<NarrowTask>(loc, chooseTiling(target, shape), shape);
}
