//===- Gathering.cpp - Tiles whose columns come from lists ----------------===//

#include "Gathering.h"

#include "Geometry.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

Units GatherPlan::getRows(const Geometry &geometry) const {
  return {rowUnit, rowsAreKeys ? geometry.keys : geometry.queries};
}

Units GatherPlan::getColumns(const Geometry &geometry) const {
  return {columnUnit, rowsAreKeys ? geometry.queries : geometry.keys};
}

RowGroup GatherPlan::locate(const Geometry &geometry, Expr batch,
                            Expr group) const {
  Units rows = getRows(geometry);
  Expr begin = rows.getFirstRow(group * groupUnits),
       end = rows.getFirstRow((group + 1) * groupUnits);
  if (!geometry.attention.isRagged())
    return {geometry.sequences.get(batch), begin, end};
  Sequence sequence = geometry.sequences.get(geometry.sequences.find(begin));
  return {sequence, begin - *sequence.queries.origin,
          end - *sequence.queries.origin};
}

Expr GatheredColumns::readRun(Expr column, int64_t word) const {
  return runs.read(min(max(column - gap, 0) / unit, count - 1)
                           .toUnsigned(column.getBuilder().getI64Type()) *
                       runWords +
                   word);
}

Expr GatheredColumns::locate(Expr column) const {
  Expr first = readRun(column, 0);
  return unit == 1 ? first
                   : first + min(getOffset(column), readRun(column, 1) - 1);
}

Expr GatheredColumns::readBits(Expr column) const {
  Expr exists = gap <= column;
  if (unit > 1)
    exists = exists & (getOffset(column) < readRun(column, 1));
  return select(exists,
                hasBits ? readRun(column, runWords - 1) : column.like(1),
                column.like(0));
}

RowMap GatheredColumns::map(RowMap inner, bool needsMask) const {
  // A run that needs no mask is a whole unit.
  bool isWhole = !needsMask && (inner.pageRows == 0 || startsAtUnits);
  return {inner.sequence,
          [columns = *this, isWhole, find = inner.find](Expr column) {
            return find(isWhole ? columns.readRun(column, 0) +
                                      columns.getOffset(column)
                                : columns.locate(column));
          },
          isWhole ? std::gcd(unit, inner.pageRows) : 1};
}

GatheredLists::GatheredLists(Launch &launch, const GatherPlan &plan)
    : plan(plan), bounds(launch.passArray(plan.bounds, ATTN_RT_READ)),
      runs(launch.passArray(plan.runs, ATTN_RT_READ)) {}

void GatheredLists::passScalars(Launch &launch) {
  if (plan.packedHeads)
    packedHeads = launch.passDivisor(*plan.packedHeads);
}

void GatheredLists::cover(Launch &launch, const Geometry &geometry) const {
  Launch::Divisor perGroup = launch.passDivisor(plan.blocksPerGroup),
                  perMatrix = launch.passDivisor(plan.groups);
  launch.coverRows(plan.batches,
                   plan.matrices * plan.groups * plan.blocksPerGroup,
                   plan.groups.like(1), Launch::Order::FirstRowsFirst);
  launch.mapBlocks([=, this, &geometry,
                    size = launch.getWorkgroup().getTiling().rows](
                       RowBlock block) {
    Type i32 = block.count.getType(), i64 = block.batch.getType();
    auto [index, part] = perGroup.divide(block.head.to(i32));
    auto [matrix, number] = perMatrix.divide(index);
    RowGroup group = plan.locate(geometry, block.batch, number.toUnsigned(i64));
    Expr heads = packedHeads ? packedHeads->value : part.like(1),
         first = group.begin.to(i32) * heads + part * size;
    return RowBlock{
        group.sequence.index,  matrix.toUnsigned(i64),
        first.toUnsigned(i64), min(group.end.to(i32) * heads - first, size),
        block.piece,           group.sequence.get(plan.rowsAreKeys).origin};
  });
}

GatheredColumns GatheredLists::get(Workgroup &workgroup,
                                   const Geometry &geometry,
                                   const RowBlock &block, Expr firstRow,
                                   Expr head, Expr keyHead) const {
  Expr zero = firstRow.like(0);
  Units rows = plan.getRows(geometry);
  auto [batch, row] = block.getMap().find(firstRow);
  Expr owner = !plan.heads              ? zero
               : plan.heads == kKeyHead ? keyHead
                                        : head,
       group = rows.find(row) / plan.groupUnits;
  auto read = [&](GatherPlan::Bound bound) {
    return workgroup.toUniform(
        bounds.read({batch, owner, group, zero.like(int64_t{bound})}));
  };
  Expr begin = read(GatherPlan::kBegin);

  GatheredColumns columns;
  columns.unit = plan.columnUnit;
  columns.runWords = plan.countRunWords();
  columns.tileSize = workgroup.getTiling().columns;
  columns.hasBits = plan.groupUnits > 1;
  columns.startsAtUnits = geometry.attention.holdsWholePages();
  columns.runs = runs.at(
      {batch, owner, begin.toUnsigned(zero.getType()) * columns.runWords});
  columns.maskedCount = read(GatherPlan::kMaskedEnd) - begin;
  columns.count = read(GatherPlan::kEnd) - begin;
  // A constant lets LLVM see that a tile lies within a run.
  columns.gap = columns.unit % columns.tileSize == 0
                    ? begin.like(0)
                    : (columns.tileSize -
                       columns.count * columns.unit % columns.tileSize) %
                          columns.tileSize;
  columns.getBit = [rows, units = plan.groupUnits,
                    i32 = begin.getType()](Expr index) {
    return 1 << (rows.find(index) % units).to(i32);
  };
  return columns;
}
