//===- Gathering.h - Tiles whose columns come from lists ------------------===//
//
// Under `key_blocks`, a *unit* is the queries of one list, or the keys of one
// entry. A block has its rows from a *group* of units on one side: one unit, or
// as many small ones as fill a tile. Its columns are *runs*: what the mask
// leaves of each unit on the other side that some of its rows meet.
//
// So all kernels do work in proportion to the entries, and never more than
// without lists. Each result has one owner, as in a dense kernel, and the same
// bits on every run.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_GATHERING_H
#define ATTN_LIB_KERNEL_PAIRS_GATHERING_H

#include "Sequences.h"

namespace mlir::attn {

struct Geometry;

/// The queries or the keys of a rank. All numbers are i64s.
struct Units {
  Expr getFirstRow(Expr unit) const {
    return size == 1 ? min(unit, rows.count) : rows.countBelow(unit * size);
  }
  Expr find(Expr row) const {
    return size == 1 ? row : rows.getPosition(row) / size;
  }

  /// Units of one row are numbered like the rank's rows, and others by their
  /// position. The rank may hold only some rows of those, or none.
  int64_t size;
  const Positions<Expr> &rows;
};

/// The rank's rows of a group, as local i64s within their sequence.
struct RowGroup {
  Sequence sequence;
  Expr begin, end;
};

/// The runs of all groups, for a kernel of one shape. Its values are the
/// host's.
struct GatherPlan {
  /// A group has three bounds among the runs. Those that need a mask come
  /// first.
  enum Bound : int64_t { kBegin, kMaskedEnd, kEnd, kBoundCount };

  /// Emits the launches that find the runs. They are in ListRuns.cpp.
  GatherPlan(KernelModule &kernels, ImplicitLocOpBuilder &host,
             const LocalAttention &attention, const KernelShape &shape);
  void release(ImplicitLocOpBuilder &host) const;

  /// A run is stored as its first column, then its count unless that is always
  /// 1, and then a bit for each unit of the group unless there is only one.
  int64_t countRunWords() const {
    return 1 + (columnUnit > 1) + (groupUnits > 1);
  }

  /// Of a launch that has them all in one piece.
  Expr countBlocks() const {
    return batches * matrices * groups * blocksPerGroup;
  }

  /// \name Inside a kernel
  /// @{
  Units getRows(const Geometry &geometry) const;
  Units getColumns(const Geometry &geometry) const;
  RowGroup locate(const Geometry &geometry, Expr batch, Expr group) const;
  /// @}

  bool rowsAreKeys;
  /// Whose heads the lists have, if they have more than one.
  std::optional<PairDim> heads;
  /// The rows and columns of a unit, and the units of a group.
  int64_t rowUnit, columnUnit, groupUnits;
  /// See `QueryRows`.
  std::optional<Expr> packedHeads;
  Expr batches, matrices, groups, blocksPerGroup;
  /// By batch entry, head of the lists, and group or run.
  Value bounds, runs;
};

/// The runs of one group, side by side. Their columns are numbered so that the
/// last tile is full, and the first may start with some that stand for nothing.
/// All numbers are i32s.
class GatheredColumns {
public:
  Expr countTiles() const { return (gap + count * unit) / tileSize; }
  Expr countMaskedTiles() const {
    return divideUp(gap + maskedCount * unit, tileSize);
  }

  /// The local index of the key or query of a column. One that stands for
  /// nothing repeats another, so that what it reads is sound.
  Expr locate(Expr column) const;

  /// The bits of the units that may see it.
  Expr readBits(Expr column) const;
  /// That of the unit of a row, which is a local i64.
  std::function<Expr(Expr)> getBit;

  /// Where the columns are stored, if `inner` says so for their indices.
  RowMap map(RowMap inner, bool needsMask) const;

private:
  friend class GatheredLists;

  Expr readRun(Expr column, int64_t word) const;
  Expr getOffset(Expr column) const { return max(column - gap, 0) % unit; }

  Pointer runs;
  int64_t unit, runWords, tileSize;
  bool hasBits, startsAtUnits;
  Expr gap, maskedCount, count;
};

/// A `GatherPlan` inside its kernel.
class GatheredLists {
public:
  GatheredLists(Launch &launch, const GatherPlan &plan);
  void passScalars(Launch &launch);

  /// Asks for the blocks of all groups. Some may have no rows.
  void cover(Launch &launch, const Geometry &geometry) const;

  /// For a block that starts at `firstRow`, and one of its query heads with its
  /// K/V head. All are local i64s.
  GatheredColumns get(Workgroup &workgroup, const Geometry &geometry,
                      const RowBlock &block, Expr firstRow, Expr head,
                      Expr keyHead) const;

  std::optional<Launch::Divisor> packedHeads;

private:
  const GatherPlan &plan;
  DeviceArray bounds, runs;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_GATHERING_H
