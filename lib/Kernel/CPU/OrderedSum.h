//===- OrderedSum.h - A sum that tasks add to in turn ---------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H
#define ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H

#include "VectorTile.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::attn::cpu {

/// The product is computed transposed, as right^T left. Its vectors then run
/// along the rows of the sum, and the scores are broadcast from where they are.
/// Only adding it to the sum waits for other tasks.
class OrderedSum : public SharedSum {
public:
  using Allocator = std::function<Pointer(int64_t count)>;

  OrderedSum(CpuTiling tiling, Allocator allocate)
      : tiling(tiling), allocate(std::move(allocate)) {}

  void fetchRight(Matrix source, Expr rowCount, Expr factor) override;
  void setLeft(Tile &tile) override { left = static_cast<VectorTile *>(&tile); }
  void setTurn(Turn next) override { turn = next; }
  void addProduct(Matrix sum, Expr rowCount, Panel &) override;

private:
  CpuTiling tiling;
  Allocator allocate;
  /// A column of these is a row of the matrix.
  std::optional<VectorTile> right, product;
  VectorTile *left = nullptr;
  int64_t width = 0;
  Expr factor;
  Turn turn;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_ORDEREDSUM_H
