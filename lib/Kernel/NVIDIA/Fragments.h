//===- Fragments.h - A tile in the registers of a block -------------------===//
//
// The accumulator layout of mma.sync and wgmma. Warps take consecutive rows.
// Of each 8 x 8 square of its warp, lane l holds row l / 4 and the two columns
// from 2 (l % 4), so four neighbouring lanes share a row.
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

/// Which rows and columns of any tile a thread holds.
struct FragmentLayout {
  static constexpr int64_t kLanesPerRow = 4;

  /// The first row of the running thread's warp, and its own first row and
  /// column. Slot s is row `row + 8 s`.
  struct Origin {
    Expr lane, warpRow, row, column;
  };

  FragmentLayout(const Threads &threads, int64_t rows)
      : threads(threads), rows(rows),
        slots(rows / threads.warpCount / kSquare) {}

  Origin
  getOrigin(Threads::Lifetime lifetime = Threads::Lifetime::Brief) const {
    auto [index, warp, lane] = threads.getPlace(lifetime);
    Expr warpRow = warp * (slots * kSquare);
    return {lane, warpRow, warpRow + lane / kLanesPerRow,
            lane % kLanesPerRow * 2};
  }

  const Threads &threads;
  int64_t rows, slots;
};

class Fragments : public Tile {
public:
  /// Columns are padded to a multiple of `columnStep`. `getStaging` yields
  /// shared memory of some bytes, for `store`.
  Fragments(const FragmentLayout &layout, Type element, int64_t columns,
            int64_t columnStep,
            std::function<Pointer(int64_t)> getStaging = nullptr);

  Expr get(Element position) override {
    return at(position.slot, position.columnOffset);
  }
  void set(Element position, Expr value) override {
    at(position.slot, position.columnOffset) = value;
  }
  void load(Matrix source, Expr rowCount) override;
  void fill(double value) override;
  void update(function_ref<Expr(Expr, Element)> function) override;
  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
  Rows foldOwnColumns(Rows initial, Combiner combine) override;
  void store(Matrix destination, Expr rowCount) override;
  void addTo(Carried &carried) override { carried.push_back(&registers); }

  /// Rounds the tile to the panel's type and stores it there.
  void copyTo(const SharedPanel &panel);

  /// The element `column` to the right of the thread's first; `column % 8` is 0
  /// or 1.
  Expr &at(int64_t slot, int64_t column);
  /// That element and the next, rounded to `type`.
  Expr getPair(int64_t slot, int64_t column, Type type);

  const FragmentLayout &getLayout() const { return layout; }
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
