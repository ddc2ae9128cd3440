//===- Tile.h - A matrix that a workgroup computes on ---------------------===//
//
// A workgroup is a GPU block or a CPU task. It owns some rows of the result,
// and every tile has those rows. Generated code is written for one thread,
// which has a few *slots*: on a GPU a slot is one row, of which the thread
// holds some columns; on the CPU it is a vector of rows, with all columns.
// Code that is written against this header never learns which.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_TILE_H
#define ATTN_LIB_KERNEL_CORE_TILE_H

#include "Memory.h"
#include "attn/Support/Control.h"

namespace mlir::attn {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// One number for each row, by slot.
using Rows = SmallVector<Expr>;

using Combiner = function_ref<Expr(Expr, Expr)>;

/// Where an element of a tile lies.
struct Element {
  unsigned slot;
  /// The column is the sum of these. They are kept apart so that comparing it
  /// takes an immediate and no register.
  Expr threadColumn;
  int64_t columnOffset;

  Expr isLeftOf(Expr column) const {
    return columnOffset < column - threadColumn;
  }
};

/// Exists while code is generated; its methods emit that code. Elements have
/// the score type.
class Tile {
public:
  virtual ~Tile() = default;

  virtual void fill(double value) = 0;
  virtual void update(function_ref<Expr(Expr, Element)> function) = 0;

  /// Visits the elements. `function` may assign to `carried`.
  virtual void visit(Rows &carried,
                     function_ref<void(Expr, Element)> function) = 0;

  /// Updates the tile, and adds this thread's columns of the result to `sums`.
  virtual void updateAndSum(Rows &sums,
                            function_ref<Expr(Expr, Element)> function) = 0;

  /// The element at a place that `update` visits in a tile of this width.
  virtual Expr get(Element at) = 0;
  virtual void set(Element at, Expr value) = 0;

  /// Reads the first `rowCount` rows, at least one. Other rows are undefined.
  virtual void load(Matrix source, Expr rowCount) = 0;

  /// Folds the columns that this thread holds into `initial`.
  virtual Rows foldOwnColumns(Rows initial, Combiner combine) = 0;

  /// Writes the first `rowCount` rows, rounded to the matrix's element type.
  /// Nothing that was loaded into the workgroup survives this.
  virtual void store(Matrix destination, Expr rowCount) = 0;

  /// Adds what a loop must carry to keep the tile.
  virtual void addTo(Carried &carried) = 0;
};

/// `factor` is a number or a scalar.
void multiplyBy(Tile &tile, auto factor) {
  if constexpr (std::is_arithmetic_v<decltype(factor)>)
    if (factor == 1)
      return;
  tile.update([&](Expr value, Element) { return value * factor; });
}

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_TILE_H
