//===- Fragments.cpp - A tile in the registers of a block -----------------===//

#include "Fragments.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

Expr nvidia::widenHalf(Expr word, int64_t index, Type element) {
  ImplicitLocOpBuilder &builder = word.getBuilder();
  // LLVM would take two instructions for the upper half.
  if (element.isBF16())
    return (index == 0 ? word << 16 : word & -(1 << 16))
        .bitcast(builder.getF32Type());
  return (word >> 16 * index)
      .to(builder.getI16Type())
      .bitcast(element)
      .to(builder.getF32Type());
}

Expr nvidia::packE4M3(std::array<Expr, 4> values) {
  ImplicitLocOpBuilder &builder = values[0].getBuilder();
  auto pack = [&](Expr low, Expr high) {
    return callIntrinsic("llvm.nvvm.ff.to.e4m3x2.rn", builder.getI16Type(),
                         {high, low});
  };
  Expr halves =
      packVector({pack(values[0], values[1]), pack(values[2], values[3])});
  return {builder, LLVM::BitcastOp::create(builder, builder.getI32Type(),
                                           Value(halves))};
}

Fragments::Fragments(const FragmentLayout &layout, Type element,
                     int64_t columns, int64_t columnStep,
                     std::function<Pointer(int64_t)> getStaging)
    : Division{getStaging ? layout.teamSize : 1}, layout(layout),
      element(element),
      paddedColumns(llvm::alignTo(columns, columnStep * ways) / ways),
      getStaging(std::move(getStaging)),
      registers(layout.slots * paddedColumns / FragmentLayout::kLanesPerRow) {}

Expr &Fragments::at(int64_t slot, int64_t column) {
  return registers[(column / kSquare * layout.slots + slot) * 2 + column % 2];
}

Expr Fragments::getPair(int64_t slot, int64_t column, Type type) {
  return packVector({at(slot, column), at(slot, column + 1)}).to(type);
}

void Fragments::fill(double value) {
  llvm::fill(registers, Expr::real(layout.threads.builder, element, value));
}

void Fragments::update(function_ref<Expr(Expr, Element)> function) {
  Expr first = getFirstColumn(layout.getOrigin());
  for (int64_t square = 0; square < paddedColumns; square += kSquare)
    for (unsigned slot : llvm::seq<unsigned>(layout.slots))
      for (int64_t column : {square, square + 1})
        at(slot, column) =
            function(at(slot, column), {slot, first, toOffset(column)});
}

void Fragments::updateAndSum(Rows &sums,
                             function_ref<Expr(Expr, Element)> function) {
  // ptxas puts off additions that nothing waits for until after the next
  // product, and spills to keep their operands. So one element in each stretch
  // waits.
  constexpr int64_t kStretch = 16;
  update([&](Expr old, Element at) {
    Expr &sum = sums[at.slot];
    Expr value = function(old, at);
    if (at.columnOffset != 0 && at.columnOffset % kStretch == 0)
      value = multiplyAdd(sum, sum.like(0), value);
    sum = sum + value;
    return value;
  });
}

Rows Fragments::foldOwnColumns(Rows initial, Combiner combine) {
  update([&](Expr value, Element position) {
    initial[position.slot] = combine(initial[position.slot], value);
    return value;
  });
  return initial;
}

void Fragments::load(Matrix source, Expr rowCount) {
  FragmentLayout::Origin origin = layout.getOrigin();
  fill(0);
  int64_t pairBytes = 2 * getByteWidth(source.start.element);
  Expr first = getFirstColumn(origin);
  for (int64_t slot : llvm::seq(layout.slots)) {
    Pointer row = source.getRow(min(origin.row + slot * kSquare, rowCount - 1));
    for (int64_t own = 0; toOffset(own) < source.columns; own += kSquare) {
      int64_t offset = toOffset(own);
      if (offset + (ways - 1) * kRun + kSquare <= source.columns) {
        Expr pair = (row + first + offset).loadVector(2, pairBytes);
        for (int64_t lane : {0, 1})
          at(slot, own + lane) = pair.getLane(lane).to(element);
        continue;
      }
      for (int64_t lane : {0, 1}) {
        Expr column = first + (offset + lane);
        Expr value = (row + min(column, source.columns - 1)).load().to(element);
        at(slot, own + lane) =
            select(column < source.columns, value, value.like(0));
      }
    }
  }
}

void Fragments::copyTo(const SharedPanel &panel) {
  FragmentLayout::Origin origin = layout.getOrigin();
  Type stored = panel.getElement();
  for (int64_t own = 0; toOffset(own) < panel.getColumns(); own += kSquare)
    for (int64_t slot : llvm::seq(layout.slots))
      panel
          .at(origin.row, getFirstColumn(origin), slot * kSquare, toOffset(own))
          .store(getPair(slot, own, stored), 2 * getByteWidth(stored));
}

void Fragments::store(Matrix destination, Expr rowCount) {
  // Through shared memory, so that each thread writes 16 adjacent bytes.
  Type stored = destination.start.element;
  int64_t bytes =
      SharedPanel::getBytes(stored, layout.rows, paddedColumns * ways);
  SharedPanel staging(layout.threads, getStaging(bytes).as(stored), layout.rows,
                      destination.columns);
  layout.threads.synchronize();
  copyTo(staging);
  layout.threads.synchronize();
  staging.writeBack(destination, rowCount);
}
