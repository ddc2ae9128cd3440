//===- VectorTile.h - A tile whose vectors run down the rows --------------===//
//
// A slot is one vector of consecutive rows. Reducing a row then needs no
// shuffle, and both products broadcast single elements of K or V, which stay
// row-major. A tile lies in the thread's scratch memory strip by strip, and a
// strip column by column, which is the order in which a product reads it.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_VECTORTILE_H
#define ATTN_LIB_KERNEL_CPU_VECTORTILE_H

#include "Tilings.h"

namespace mlir::attn::cpu {

/// Vectors at constant offsets from one address.
struct Strip {
  Strip dropColumns(Expr count) const {
    return {start + count * layout.getRowsPerStrip(), layout};
  }
  Expr load(int64_t slot, int64_t column) const;
  void store(int64_t slot, int64_t column, Expr value) const;

  Pointer start;
  VectorLayout layout;
};

/// How many slots of a task's tiles are in use, as a word in its scratch
/// memory.
class RowLimit {
public:
  /// Starts with all of them.
  RowLimit(Pointer word, VectorLayout layout);

  /// Rounds up to whole strips and passes.
  void setRows(Expr count) const;
  Expr getSlots() const { return word.load(); }

private:
  Pointer word;
  VectorLayout layout;
};

/// Also the left operand of a product, when it is fetched from a matrix.
class VectorTile : public Tile, public Panel {
public:
  static int64_t countElements(VectorLayout layout, int64_t columns) {
    return llvm::alignTo(layout.getRows(), layout.getRowsPerStrip()) * columns;
  }

  VectorTile(VectorLayout layout, Pointer start, int64_t columns,
             std::optional<RowLimit> limit = std::nullopt)
      : layout(layout), start(start), columns(columns), limit(limit) {}

  void fill(double value) override;
  void update(function_ref<Expr(Expr, Element)> function) override;
  void visit(Rows &carried,
             function_ref<void(Expr, Element)> function) override {
    forEachVector(carried, [&](Element at) { function(get(at), at); });
  }
  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
  Rows foldOwnColumns(Rows initial, Combiner combine) override;
  void store(Matrix destination, Expr rowCount) override;
  void addTo(Carried &) override {}
  Expr get(Element at) override;
  void set(Element at, Expr value) override {
    getVector(at).store(0, 0, value);
  }
  void load(Matrix source, Expr rowCount) override;
  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  VectorLayout getLayout() const { return layout; }
  int64_t getColumns() const { return columns; }
  ImplicitLocOpBuilder &getBuilder() const {
    return start.address.getBuilder();
  }

  /// An i64. The other slots keep what they hold.
  Expr countUsedSlots() const;

  /// These take i64s.
  Pointer at(Expr row, Expr column) const;
  /// The rest of the strip that `slot` is in.
  Strip getStrip(Expr slot) const;

private:
  void clearRows(function_ref<Expr(Expr)> isCleared);
  Expr getIndex(int64_t value) const;
  Strip getVector(Element at) const;

  /// Visits all vectors. `visit` may assign to its slot of `carried`, if that
  /// is not empty.
  void forEachVector(Rows &carried, function_ref<void(Element)> visit) const;
  /// Visits the first `rowCount` rows, as squares of `lanes` rows and columns
  /// from their corner, and what those leave as single elements.
  void forEachSquare(Expr rowCount,
                     function_ref<void(Expr row, Expr column)> visitSquare,
                     function_ref<void(Expr row, Expr column)> visitOne) const;

  VectorLayout layout;
  Pointer start;
  int64_t columns;
  std::optional<RowLimit> limit;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_VECTORTILE_H
