//===- VectorTile.cpp - A tile whose vectors run down the rows ------------===//

#include "VectorTile.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// A pass over a tile works on this many slots at a time: enough to hide the
/// latency of a fold, and few enough for their row values to stay in registers.
constexpr int64_t kSlotsPerPass = 4;

Expr Strip::load(int64_t slot, int64_t column) const {
  return (start + (column * layout.getRowsPerStrip() + slot * layout.lanes))
      .loadVector(layout.lanes, layout.lanes * getByteWidth(start.element));
}

void Strip::store(int64_t slot, int64_t column, Expr value) const {
  (start + (column * layout.getRowsPerStrip() + slot * layout.lanes))
      .store(value, layout.lanes * getByteWidth(start.element));
}

RowLimit::RowLimit(Pointer word, VectorLayout layout)
    : word(word), layout(layout) {
  word.store(
      Expr::constant(word.address.getBuilder(), word.element, layout.slots));
}

void RowLimit::setRows(Expr count) const {
  int64_t step = std::lcm(kSlotsPerPass, layout.slotsPerStrip);
  Expr slots = divideUp(max(count, 1), step * layout.lanes) * step;
  word.store(min(slots, layout.slots).to(word.element));
}

Expr VectorTile::countUsedSlots() const {
  return limit ? limit->getSlots() : getIndex(layout.slots);
}

Expr VectorTile::getIndex(int64_t value) const {
  return Expr::constant(getBuilder(), getBuilder().getI64Type(), value);
}

Pointer VectorTile::at(Expr row, Expr column) const {
  int64_t height = layout.getRowsPerStrip();
  return start + ((row / height * columns + column) * height + row % height);
}

Strip VectorTile::getStrip(Expr slot) const {
  return {at(slot * layout.lanes, slot.like(0)), layout};
}

Strip VectorTile::getVector(Element at) const {
  return getStrip(getIndex(at.slot))
      .dropColumns(at.threadColumn.toUnsigned(getBuilder().getI64Type()));
}

Expr VectorTile::get(Element at) { return getVector(at).load(0, 0); }

void VectorTile::forEachVector(Rows &carried,
                               function_ref<void(Element)> visit) const {
  Expr end = Expr::constant(getBuilder(), getBuilder().getI32Type(), columns);
  for (int64_t first = 0; first < layout.slots; first += kSlotsPerPass) {
    int64_t last = std::min(first + kSlotsPerPass, layout.slots);
    when(first < countUsedSlots(), {&carried}, [&] {
      loop(end.like(0), end, {&carried}, [&](Expr column) {
        for (unsigned slot : llvm::seq<unsigned>(first, last))
          visit({slot, column, 0});
      });
    });
  }
}

void VectorTile::fill(double value) {
  update([&](Expr old, Element) { return old.like(value); });
}

void VectorTile::update(function_ref<Expr(Expr, Element)> function) {
  Rows none;
  forEachVector(none, [&](Element at) { set(at, function(get(at), at)); });
}

void VectorTile::updateAndSum(Rows &sums,
                              function_ref<Expr(Expr, Element)> function) {
  forEachVector(sums, [&](Element at) {
    Expr value = function(get(at), at);
    set(at, value);
    sums[at.slot] = sums[at.slot] + value;
  });
}

Rows VectorTile::foldOwnColumns(Rows initial, Combiner combine) {
  forEachVector(initial, [&](Element at) {
    initial[at.slot] = combine(initial[at.slot], get(at));
  });
  return initial;
}

/// Transposes as many vectors as they have lanes. Each round swaps the
/// off-diagonal blocks of one size, which takes one shuffle for each vector.
static void transpose(MutableArrayRef<Expr> square) {
  int64_t lanes = square.size();
  for (int64_t size = lanes / 2; size > 0; size /= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane : llvm::seq(lanes)) {
      upper.push_back(lane & size ? lanes + lane - size : lane);
      lower.push_back(upper.back() + size);
    }
    for (int64_t row : llvm::seq(lanes)) {
      if (row & size)
        continue;
      Expr a = square[row];
      Value b = square[row + size];
      square[row] = a.apply<vector::ShuffleOp>(b, upper);
      square[row + size] = a.apply<vector::ShuffleOp>(b, lower);
    }
  }
}

/// Like `Expr::to`, whose choice of a NaN in bf16 LLVM makes lane by lane.
static Expr roundTo(Expr values, Type element) {
  if (!element.isBF16())
    return values.to(element);
  ImplicitLocOpBuilder &builder = values.getBuilder();
  constexpr int64_t kQuietNaN = 0x7fc00000;
  Expr bits = values.bitcast(builder.getI32Type());
  Expr toNearestEven = bits + 0x7fff + ((bits >> 16) & 1);
  Expr rounded = select(equal(values, values), toNearestEven, bits | kQuietNaN);
  return (rounded >> 16).to(builder.getI16Type()).bitcast(element);
}

void VectorTile::forEachSquare(Expr rowCount,
                               function_ref<void(Expr, Expr)> visitSquare,
                               function_ref<void(Expr, Expr)> visitOne) const {
  int64_t lanes = layout.lanes, squares = columns / lanes;
  Expr zero = getIndex(0), rows = rowCount.to(zero.getType());
  if (squares > 0)
    loop(zero, rows / lanes, [&](Expr slot) {
      loop(zero, getIndex(squares),
           [&](Expr square) { visitSquare(slot * lanes, square * lanes); });
    });
  Expr coveredRows = rows / lanes * lanes;
  loop(columns % lanes ? zero : coveredRows, rows, [&](Expr row) {
    loop(select(row < coveredRows, getIndex(squares * lanes), zero),
         getIndex(columns), [&](Expr column) { visitOne(row, column); });
  });
}

void VectorTile::store(Matrix destination, Expr rowCount) {
  Type stored = destination.start.element;
  auto storeSquare = [&](Expr row, Expr column) {
    Strip strip{at(row, column), layout};
    Rows square = llvm::map_to_vector(
        llvm::seq(layout.lanes), [&](int64_t i) { return strip.load(0, i); });
    transpose(square);
    for (auto [i, vector] : llvm::enumerate(square))
      (destination.getRow(row + i) + column).store(roundTo(vector, stored));
  };
  forEachSquare(rowCount, storeSquare, [&](Expr row, Expr column) {
    (destination.getRow(row) + column).store(at(row, column).load().to(stored));
  });
}

void VectorTile::fetch(Matrix source, std::optional<Expr> rowCount,
                       const std::optional<RowChoice> &cleared) {
  Expr count = rowCount.value_or(getIndex(layout.getRows()));
  if (limit)
    limit->setRows(count);
  load(source, count);
  if (cleared)
    when(cleared->isAny, [&] { clearRows(cleared->contains); });
}

void VectorTile::clearRows(function_ref<Expr(Expr)> isCleared) {
  loop(getIndex(0), getIndex(layout.getRows()), [&](Expr row) {
    when(isCleared(row.to(getBuilder().getI32Type())), [&] {
      loop(getIndex(0), getIndex(columns), [&](Expr column) {
        at(row, column).store(Expr::real(getBuilder(), start.element, 0));
      });
    });
  });
}

void VectorTile::load(Matrix source, Expr rowCount) {
  Expr rows = clampTo(rowCount, layout.getRows()).to(getBuilder().getI64Type());
  when(rows < countUsedSlots() * layout.lanes, [&] { fill(0); });
  auto fetchSquare = [&](Expr row, Expr column) {
    Rows square = llvm::map_to_vector(llvm::seq(layout.lanes), [&](int64_t i) {
      return (source.getRow(row + i) + column)
          .loadVector(layout.lanes)
          .to(start.element);
    });
    transpose(square);
    Strip strip{at(row, column), layout};
    for (auto [i, vector] : llvm::enumerate(square))
      strip.store(0, i, vector);
  };
  forEachSquare(rows, fetchSquare, [&](Expr row, Expr column) {
    at(row, column)
        .store((source.getRow(row) + column).load().to(start.element));
  });
}
