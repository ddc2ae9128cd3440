//===- VectorTile.cpp - A tile whose vectors run down the rows ------------===//

#include "VectorTile.h"

#include "Kernel/Core/Vectors.h"
#include "Pieces.h"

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
  forEachPass(carried,
              [&](ArrayRef<Element> places) { llvm::for_each(places, visit); });
}

void VectorTile::forEachPass(
    Rows &carried, function_ref<void(ArrayRef<Element>)> visit) const {
  Expr end = countUsedColumns().to(getBuilder().getI32Type());
  for (int64_t first = 0; first < layout.slots; first += kSlotsPerPass) {
    int64_t last = std::min(first + kSlotsPerPass, layout.slots);
    when((first < getEndSlot()) & (getFirstSlot() < last), {&carried}, [&] {
      loop(end.like(0), end, {&carried}, [&](Expr column) {
        visit(llvm::map_to_vector(
            llvm::seq<unsigned>(first, last),
            [&](unsigned slot) { return Element{slot, column, 0}; }));
      });
    });
  }
}

void VectorTile::fill(double value) {
  update([&](Expr old, Element) { return old.like(value); });
}

void VectorTile::update(function_ref<Expr(Expr, Element)> function) {
  Rows none;
  forEachVector(none,
                [&](Element at) { set(at, keepWhole(function(get(at), at))); });
}

/// Emits independent computations, and then makes their ops take turns. A core
/// does not look far enough ahead to overlap chains as long as an
/// exponential's.
static Rows interleave(ImplicitLocOpBuilder &builder, size_t count,
                       function_ref<Expr(size_t)> compute) {
  Rows results;
  SmallVector<SmallVector<Operation *, kSlotsPerPass>> turns;
  for (size_t index : llvm::seq(count)) {
    Block::iterator last = std::prev(builder.getInsertionPoint());
    results.push_back(compute(index));
    for (auto [turn, op] : llvm::enumerate(
             llvm::make_range(std::next(last), builder.getInsertionPoint())))
      (turn < turns.size() ? turns[turn] : turns.emplace_back()).push_back(&op);
  }
  for (ArrayRef<Operation *> turn : turns)
    for (Operation *op : turn)
      op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
  return results;
}

void VectorTile::updateAndSum(Rows &sums,
                              function_ref<Expr(Expr, Element)> function) {
  forEachPass(sums, [&](ArrayRef<Element> places) {
    Rows old = llvm::map_to_vector(places, [&](Element at) { return get(at); });
    Rows values = interleave(getBuilder(), places.size(), [&](size_t index) {
      return function(old[index], places[index]);
    });
    for (auto [at, value] : llvm::zip_equal(places, values)) {
      set(at, value);
      sums[at.slot] = sums[at.slot] + value;
    }
  });
}

Rows VectorTile::foldOwnColumns(Rows initial, Combiner combine) {
  forEachVector(initial, [&](Element at) {
    initial[at.slot] = combine(initial[at.slot], get(at));
  });
  return initial;
}

void VectorTile::clearSpareSlots() const {
  Expr first = getFirstSlot(), end = getEndSlot();
  loop(first / kSlotsPerPass * kSlotsPerPass,
       min(divideUp(end, kSlotsPerPass) * kSlotsPerPass, layout.slots),
       [&](Expr slot) {
         loop(slot.like(0),
              select((first <= slot) & (slot < end), slot.like(0),
                     countUsedColumns()),
              [&](Expr column) {
                Strip strip = getStrip(slot).dropColumns(column);
                strip.store(0, 0, strip.load(0, 0).like(0));
              });
       });
}

void VectorTile::store(Matrix destination, Expr rowCount) {
  Type stored = destination.start.element;
  int64_t lanes = layout.lanes, squares = columns / lanes;
  Expr zero = getIndex(0), rows = rowCount.to(zero.getType());
  if (squares > 0)
    loop(zero, divideUp(rows, lanes), [&](Expr slot) {
      // Rows past the last are written to its place, before it is.
      auto places = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
        return destination.getRow(min(slot * lanes + lane, rows - 1));
      });
      loop(zero, getIndex(squares), [&](Expr number) {
        Strip strip = getStrip(slot).dropColumns(number * lanes);
        Rows square = llvm::map_to_vector(
            llvm::seq(lanes), [&](int64_t i) { return strip.load(0, i); });
        transpose(square);
        for (int64_t lane : llvm::reverse(llvm::seq(lanes))) {
          prefetch(places[lane] + (number + destination.rowStride) * lanes);
          (places[lane] + number * lanes).store(roundTo(square[lane], stored));
        }
      });
    });
  if (columns % lanes != 0)
    loop(zero, rows, [&](Expr row) {
      Pointer place = destination.getRow(row);
      loop(getIndex(squares * lanes), getIndex(columns), [&](Expr column) {
        (place + column).store(at(row, column).load().to(stored));
      });
    });
}

void VectorTile::clearRows(function_ref<Expr(Expr)> isCleared) const {
  loop(getIndex(0), getIndex(layout.getRows()), [&](Expr row) {
    when(isCleared(row.to(getBuilder().getI32Type())), [&] {
      loop(getIndex(0), getIndex(columns), [&](Expr column) {
        at(row, column).store(Expr::constant(getBuilder(), start.element, 0));
      });
    });
  });
}

void VectorTile::loadFrom(RowReader read, Expr rowCount, Expr columnCount,
                          Expr absent) {
  int64_t lanes = layout.lanes;
  Expr zero = getIndex(0), rows = rowCount.to(zero.getType()),
       last = max(rows - 1, 0),
       squares = columnCount.to(zero.getType()) / lanes;
  forEachUsedSlot([&](Expr slot) {
    Expr first = slot * lanes,
         exists = numberLanes(getBuilder(), lanes) <
                  (rows - first).to(getBuilder().getI32Type());
    if (columns >= lanes)
      loop(zero, squares, [&](Expr number) {
        Rows square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
          return read(min(first + lane, last), number * lanes, lanes);
        });
        transpose(square);
        Strip strip = getStrip(slot).dropColumns(number * lanes);
        for (auto [column, vector] : llvm::enumerate(square))
          strip.store(0, column, select(exists, vector, absent));
      });
    Expr rest = squares * lanes, end = columnCount.to(zero.getType());
    when(rest < end, [&] {
      loop(first, first + lanes, [&](Expr row) {
        loop(rest, end, [&](Expr column) {
          at(row, column)
              .store(select(row < rows,
                            read(min(row, last), column, 1).getLane(0),
                            absent));
        });
      });
    });
  });
}

void VectorTile::load(Matrix source, Expr rowCount) {
  loadFrom(
      [&](Expr row, Expr column, int64_t count) {
        return (source.getRow(row) + column)
            .loadVector(count)
            .to(start.element);
      },
      rowCount, getIndex(columns),
      Expr::constant(getBuilder(), start.element, 0));
}

void VectorPanel::fetch(Matrix source, std::optional<Expr> rowCount,
                        const std::optional<RowChoice> &cleared) {
  Expr count = rowCount.value_or(words.getIndex(words.getLayout().getRows()));
  words.limitRows(count);
  words.loadFrom(
      [&](Expr row, Expr column, int64_t size) {
        // The next slot's rows are too far apart for the hardware to foresee.
        Pointer first = source.getRow(row) + column * multiplier.getTerms();
        prefetch(first + source.rowStride * words.getLayout().lanes);
        return multiplier.loadWords(first, size);
      },
      count, words.getIndex(words.getColumns()),
      Expr::constant(words.getBuilder(), words.getElement(), 0));
  if (cleared)
    when(cleared->isAny, [&] { words.clearRows(cleared->contains); });
}
