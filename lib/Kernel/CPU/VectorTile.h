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

#include "Limits.h"
#include "Multiplier.h"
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

class VectorTile : public Tile {
public:
  static int64_t countElements(VectorLayout layout, int64_t columns) {
    return llvm::alignTo(layout.getRows(), layout.getRowsPerStrip()) * columns;
  }

  VectorTile(VectorLayout layout, Pointer start, int64_t columns,
             std::optional<Limits> limits = std::nullopt)
      : layout(layout), start(start), columns(columns), limits(limits) {}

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

  /// Gives `count` of a row's elements from a column on. It takes i64s.
  using RowReader = function_ref<Expr(Expr row, Expr column, int64_t count)>;
  /// Fills the first `columnCount` columns of the used slots. Rows from
  /// `rowCount` on get `absent`. Row 0 can always be read.
  void loadFrom(RowReader read, Expr rowCount, Expr columnCount, Expr absent);

  VectorLayout getLayout() const { return layout; }
  int64_t getColumns() const { return columns; }
  ImplicitLocOpBuilder &getBuilder() const {
    return start.address.getBuilder();
  }

  /// i64s. The other slots keep what they hold.
  Expr getFirstSlot() const {
    return limits ? limits->getFirstSlot() : getIndex(0);
  }
  Expr getEndSlot() const {
    return limits ? limits->getEndSlot() : getIndex(layout.slots);
  }
  Expr countUsedColumns() const {
    return holdsScores ? limits->getColumns() : getIndex(columns);
  }
  void forEachUsedSlot(function_ref<void(Expr)> visit) const {
    loop(getFirstSlot(), getEndSlot(), visit);
  }

  /// Zeroes the slots that are not used, but that `update` visits with others.
  void clearSpareSlots() const;

  bool isLimited() const { return limits.has_value(); }
  void limitRows(Expr count) const { limits->setRows(RowRange::upTo(count)); }
  void clearRows(function_ref<Expr(Expr)> isCleared) const;
  Type getElement() const { return start.element; }
  Expr getIndex(int64_t value) const;

  /// These take i64s.
  Pointer at(Expr row, Expr column) const;
  /// The rest of the strip that `slot` is in.
  Strip getStrip(Expr slot) const;

  bool holdsScores = false;

private:
  Strip getVector(Element at) const;

  /// Visits all vectors. `visit` may assign to its slot of `carried`, if that
  /// is not empty.
  void forEachVector(Rows &carried, function_ref<void(Element)> visit) const;
  /// The same for those of a column that are worked on together.
  void forEachPass(Rows &carried,
                   function_ref<void(ArrayRef<Element>)> visit) const;

  VectorLayout layout;
  Pointer start;
  int64_t columns;
  std::optional<Limits> limits;
};

/// The left operand of a `multiplyTransposed`.
class VectorPanel : public Panel {
public:
  VectorPanel(VectorTile words, const Multiplier &multiplier)
      : words(std::move(words)), multiplier(multiplier) {}

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  VectorTile words;

private:
  Multiplier multiplier;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_VECTORTILE_H
