//===- OrderedSum.h - A sum that tasks add to in turn ---------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H
#define ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H

#include "Matmul.h"
#include "Task.h"

namespace mlir::attn::cpu {

/// The product is computed transposed, as right^T left. Its vectors then run
/// along the rows of the sum, and the scores are broadcast from where they are.
/// Only adding it to the sum waits for other tasks.
class OrderedSum : public SharedSum {
public:
  OrderedSum(Task &task, VectorLayout layout, const Multiplier &multiplier)
      : task(task), layout(layout), multiplier(multiplier) {}

  void fetchRight(Matrix source, Expr rowCount,
                  const std::optional<RowChoice> &cleared,
                  Expr factor) override;
  void setLeft(Tile &tile) override { left = static_cast<VectorTile *>(&tile); }
  void setTurn(Turn next) override { turn = next; }
  void addProduct(Matrix sum, Expr rowCount, Panel &) override;

private:
  /// The scores, as words of neighbouring rows.
  RightOperand getScores();

  Task &task;
  VectorLayout layout;
  Multiplier multiplier;
  /// A column of these is a row of the matrix, or the rows of a word.
  std::optional<VectorTile> right, product;
  VectorTile *left = nullptr;
  int64_t width = 0;
  Expr factor;
  Turn turn;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H
