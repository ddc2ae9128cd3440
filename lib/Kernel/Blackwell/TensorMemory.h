//===- TensorMemory.h - Tiles between registers and tensor memory ---------===//
//
// Tensor memory has a lane for each of 128 rows, and columns of 32 bits. An
// address has the lane in its upper half; those that are passed here are of
// lane 0. Warp w can only reach the 32 lanes from 32 (w % 4).
//
// Each function waits until its loads or stores have finished.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_BLACKWELL_TENSORMEMORY_H
#define ATTN_LIB_KERNEL_BLACKWELL_TENSORMEMORY_H

#include "Kernel/Hopper/WarpTile.h"

namespace mlir::attn::blackwell {

constexpr int64_t kLanes = 128, kTensorColumns = 512;

/// The left operand of a product, of which a step takes 8 columns. Those of a
/// divided tile are not adjacent, since a warp may only overwrite what it has
/// read itself.
struct TensorOperand {
  int64_t getStepColumns() const {
    return isDivided ? nvidia::Division::kRun : 8;
  }

  Expr address;
  bool isDivided = false;
};

/// \name A tile in the layout of `Fragments`, from the column of `address` on
/// @{
void readTile(Tile &tile, Expr address);
void writeTile(Tile &tile, Expr address);
/// Rounds it to the left operand of a product. i8 stands for e4m3.
void writeOperand(Tile &tile, Type element, Expr address);
/// @}

/// \name With a lane for each thread of a warpgroup
/// @{
SmallVector<Expr> readLane(Expr address, int64_t columns);
void writeLane(Expr address, ArrayRef<Expr> values);
/// @}

/// A sum of products. It passes through registers in pieces.
class TensorSum : public Tile {
public:
  TensorSum(Workgroup &workgroup, Expr address, int64_t columns)
      : workgroup(workgroup), address(address), columns(columns) {}

  void fill(double value) override;
  void update(function_ref<Expr(Expr, Element)> function) override;
  void load(Matrix source, Expr rowCount) override;
  void store(Matrix destination, Expr rowCount) override;
  void addTo(Carried &) override {}

  void visit(Rows &, function_ref<void(Expr, Element)>) override { refuse(); }
  void updateAndSum(Rows &, function_ref<Expr(Expr, Element)>) override {
    refuse();
  }
  Expr get(Element) override { refuse(); }
  void set(Element, Expr) override { refuse(); }
  Rows foldOwnColumns(Rows, Combiner) override { refuse(); }

private:
  [[noreturn]] static void refuse() {
    llvm_unreachable("only scores are used element by element");
  }
  /// Visits a tile of registers for each piece, and its first column.
  void forEachPiece(function_ref<void(Tile &, int64_t)> visit);

  Workgroup &workgroup;
  Expr address;
  int64_t columns;
};

/// Its weights are computed in pairs, since one instruction takes two f32s.
class PairedScores : public hopper::WarpTile {
public:
  using WarpTile::WarpTile;

  void updateAndSum(Rows &sums,
                    function_ref<Expr(Expr, Element)> function) override;
};

} // namespace mlir::attn::blackwell

#endif // ATTN_LIB_KERNEL_BLACKWELL_TENSORMEMORY_H
