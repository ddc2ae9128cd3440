//===- LineTile.h - Few rows, with vectors along each ---------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_LINETILE_H
#define ATTN_LIB_KERNEL_CPU_LINETILE_H

#include "Limits.h"

namespace mlir::attn::cpu {

/// Row-major in scratch memory, and padded to whole vectors. A slot is one row,
/// whose numbers are scalars. It is also the left operand of a product.
class LineTile : public Tile, public Panel {
public:
  LineTile(Pointer start, int64_t rows, int64_t columns, int64_t lanes,
           const Limits &limits, bool holdsScores)
      : start(start), rows(rows), columns(columns), lanes(lanes),
        limits(limits), holdsScores(holdsScores) {}

  static int64_t getStride(int64_t columns, int64_t lanes) {
    return llvm::alignTo(columns, lanes);
  }

  /// Also fills the rows that are not used.
  void fill(double value) override;
  void update(function_ref<Expr(Expr, Element)> function) override;
  void visit(Rows &carried,
             function_ref<void(Expr, Element)> function) override;
  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
  Expr get(Element at) override { return locate(at).loadVector(lanes); }
  void set(Element at, Expr value) override { locate(at).store(value); }
  void load(Matrix source, Expr rowCount) override;
  Rows foldOwnColumns(Rows initial, Combiner combine) override;
  void store(Matrix destination, Expr rowCount) override;
  void addTo(Carried &) override {}
  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  int64_t getColumns() const { return columns; }
  /// Takes i64s.
  Pointer at(Expr row, Expr column) const {
    return start + (row * getStride(columns, lanes) + column);
  }

private:
  Pointer locate(Element at) const;
  Expr getIndex(int64_t value) const;

  /// Visits the used slots. `visit` may assign to `carried`.
  void forEachSlot(Rows &carried, function_ref<void(unsigned)> visit) const;
  /// The same for the vectors of one, from the `first` on.
  void forEachVector(unsigned slot, int64_t first, Rows &carried,
                     function_ref<void(Element)> visit) const;

  Pointer start;
  int64_t rows, columns, lanes;
  Limits limits;
  bool holdsScores;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_LINETILE_H
