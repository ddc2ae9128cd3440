//===- LineTile.cpp - Few rows, with vectors along each -------------------===//

#include "LineTile.h"

#include "Kernel/Core/Vectors.h"
#include "Pieces.h"
#include "Tilings.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

Expr LineTile::getIndex(int64_t value) const {
  ImplicitLocOpBuilder &builder = start.address.getBuilder();
  return Expr::constant(builder, builder.getI64Type(), value);
}

Pointer LineTile::locate(Element element) const {
  Expr row = getIndex(element.slot);
  return at(row, element.threadColumn.getLane(0).toUnsigned(row.getType()));
}

void LineTile::forEachSlot(Rows &carried,
                           function_ref<void(unsigned)> visit) const {
  for (unsigned slot : llvm::seq<unsigned>(kNarrowRows))
    when(slot < limits.getEndSlot(), {&carried}, [&] { visit(slot); });
}

void LineTile::forEachVector(unsigned slot, int64_t first, Rows &carried,
                             function_ref<void(Element)> visit) const {
  ImplicitLocOpBuilder &builder = start.address.getBuilder();
  Expr end = (holdsScores ? limits.getColumns() / lanes
                          : getIndex(divideUp(columns, lanes)))
                 .to(builder.getI32Type());
  loop(end.like(first), end, {&carried}, [&](Expr vector) {
    visit({slot, numberLanes(builder, lanes) + vector * lanes, 0});
  });
}

void LineTile::fill(double value) {
  Expr values = Expr::real(start.address.getBuilder(),
                           VectorType::get(lanes, start.element), value);
  loop(getIndex(0), getIndex(rows * divideUp(columns, lanes)),
       [&](Expr vector) { (start + vector * lanes).store(values); });
}

void LineTile::visit(Rows &carried,
                     function_ref<void(Expr, Element)> function) {
  forEachSlot(carried, [&](unsigned slot) {
    forEachVector(slot, 0, carried, [&](Element at) { function(get(at), at); });
  });
}

void LineTile::update(function_ref<Expr(Expr, Element)> function) {
  Rows none;
  visit(none, [&](Expr old, Element at) {
    set(at, keepWhole(broadcastLike(function(old, at), old)));
  });
}

void LineTile::updateAndSum(Rows &sums,
                            function_ref<Expr(Expr, Element)> function) {
  forEachSlot(sums, [&](unsigned slot) {
    Rows sum{broadcast(sums[slot].like(0), lanes)};
    forEachVector(slot, 0, sum, [&](Element at) {
      Expr value = function(get(at), at);
      set(at, value);
      sum = {sum.front() + value};
    });
    sums[slot] = sums[slot] + foldLanes(sum.front(), std::plus<Expr>());
  });
}

Rows LineTile::foldOwnColumns(Rows initial, Combiner combine) {
  assert(holdsScores && "other tiles have padding");
  forEachSlot(initial, [&](unsigned slot) {
    Rows fold{at(getIndex(slot), getIndex(0)).loadVector(lanes)};
    forEachVector(slot, 1, fold,
                  [&](Element at) { fold = {combine(fold.front(), get(at))}; });
    initial[slot] = combine(initial[slot], foldLanes(fold.front(), combine));
  });
  return initial;
}

void LineTile::load(Matrix source, Expr rowCount) {
  loop(getIndex(0), rowCount.to(source.rowStride.getType()), [&](Expr row) {
    Pointer line = source.getRow(row);
    forEachPiece(
        row.getBuilder(), columns, lanes, {}, [&](Expr column, int64_t count) {
          at(row, column)
              .store(resize((line + column).loadVector(count).to(start.element),
                            lanes));
        });
  });
}

void LineTile::store(Matrix destination, Expr rowCount) {
  loop(getIndex(0), rowCount.to(destination.rowStride.getType()),
       [&](Expr row) {
         Pointer line = destination.getRow(row);
         forEachPiece(row.getBuilder(), columns, lanes, {},
                      [&](Expr column, int64_t count) {
                        (line + column)
                            .store(roundTo(at(row, column).loadVector(count),
                                           line.element));
                      });
       });
}

void LineTile::fetch(Matrix source, std::optional<Expr> rowCount,
                     const std::optional<RowChoice> &cleared) {
  assert(rowCount && !cleared && "a mask hides the queries that are padding");
  fill(0);
  load(source, *rowCount);
}
