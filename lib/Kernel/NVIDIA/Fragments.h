//===- Fragments.h - A tile in the registers of a block -------------------===//
//
// The accumulator layout of mma.sync and wgmma. Warps take consecutive rows.
// Of each 8 x 8 square of its warp, lane l holds row l / 4 and the two columns
// from 2 (l % 4), so four neighbouring lanes share a row.
//
// The warps of a *team* have the same rows. They take turns along the columns
// of a tile that is *divided*, 16 at a time.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_FRAGMENTS_H
#define ATTN_LIB_KERNEL_NVIDIA_FRAGMENTS_H

#include "SharedPanel.h"

namespace mlir::attn::nvidia {

/// The side of the squares in which tensor cores spread a tile over lanes.
constexpr int64_t kSquare = 8;

/// The first or the second `element` of an i32, as an f32.
Expr widenHalf(Expr word, int64_t index, Type element);

/// Rounds four f32s to the bytes of an i32, and saturates.
Expr packE4M3(std::array<Expr, 4> values);

/// Which rows and columns of any tile a thread holds.
struct FragmentLayout {
  static constexpr int64_t kLanesPerRow = 4;

  static constexpr int64_t kTeamStep = 16;

  /// The first row of the running thread's warp, and its own first row and
  /// column. Slot s is row `row + 8 s`. `warpColumn` is where the warp starts
  /// in a divided tile.
  struct Origin {
    Expr lane, warpRow, row, column, warpColumn;
  };

  FragmentLayout(const Threads &threads, int64_t rows, int64_t teamSize = 1)
      : threads(threads), rows(rows), teamSize(teamSize),
        slots(rows * teamSize / threads.warpCount / kSquare) {}

  Origin
  getOrigin(Threads::Lifetime lifetime = Threads::Lifetime::Brief) const {
    auto [index, warp, lane] = threads.getPlace(lifetime);
    Expr place = interleavesWarps ? warp % 4 * 2 + warp / 4 : warp;
    Expr warpRow = place / teamSize * (slots * kSquare);
    return {lane, warpRow, warpRow + lane / kLanesPerRow,
            lane % kLanesPerRow * 2, place % teamSize * kTeamStep};
  }

  const Threads &threads;
  int64_t rows, teamSize, slots;
  /// Whether, of eight warps, w and w + 4 are neighbours.
  bool interleavesWarps = false;
};

/// How the columns of a tile are dealt out to `ways` warps of a team.
struct Division {
  static constexpr int64_t kRun = FragmentLayout::kTeamStep;

  /// These convert between a warp's own columns, counted without gaps, and
  /// their distances from its first in the tile.
  int64_t toOwn(int64_t offset) const {
    return offset / (kRun * ways) * kRun + offset % kRun;
  }
  template <typename Column>
  Column toOffset(Column own) const {
    return ways == 1 ? own : own / kRun * (kRun * ways) + own % kRun;
  }

  /// The first column of the running thread.
  Expr getFirstColumn(const FragmentLayout::Origin &origin) const {
    return ways == 1 ? origin.column : origin.column + origin.warpColumn;
  }

  int64_t ways = 1;
};

class Fragments : public Tile, public Division {
public:
  /// Columns are padded to a multiple of `columnStep`. `getStaging` yields
  /// shared memory of some bytes, for `store`. A tile that has it is divided.
  Fragments(const FragmentLayout &layout, Type element, int64_t columns,
            int64_t columnStep,
            std::function<Pointer(int64_t)> getStaging = nullptr);

  Expr get(Element position) override {
    return at(position.slot, toOwn(position.columnOffset));
  }
  void set(Element position, Expr value) override {
    at(position.slot, toOwn(position.columnOffset)) = value;
  }
  void load(Matrix source, Expr rowCount) override;
  void fill(double value) override;
  void update(function_ref<Expr(Expr, Element)> function) override;
  void visit(Rows &, function_ref<void(Expr, Element)> function) override {
    update([&](Expr value, Element position) {
      function(value, position);
      return value;
    });
  }
  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
  Rows foldOwnColumns(Rows initial, Combiner combine) override;
  void store(Matrix destination, Expr rowCount) override;
  void addTo(Carried &carried) override { carried.push_back(&registers); }

  /// Rounds the tile to the panel's type and stores it there.
  void copyTo(const SharedPanel &panel);

  /// The element `column` own columns to the right of the thread's first;
  /// `column % 8` is 0 or 1.
  Expr &at(int64_t slot, int64_t column);
  /// That element and the next, rounded to `type`.
  Expr getPair(int64_t slot, int64_t column, Type type);

  const FragmentLayout &getLayout() const { return layout; }
  /// The warp's own.
  int64_t getColumns() const { return paddedColumns; }
  /// For each square of 8 columns and each slot, two elements.
  MutableArrayRef<Expr> getRegisters() { return registers; }

protected:
  const FragmentLayout &layout;
  Type element;
  int64_t paddedColumns;
  std::function<Pointer(int64_t)> getStaging;
  SmallVector<Expr> registers;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_FRAGMENTS_H
