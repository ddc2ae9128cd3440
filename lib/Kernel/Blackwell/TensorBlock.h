//===- TensorBlock.h - A block whose products go to tensor memory ---------===//
//
// It has Hopper's producer. The helper warp issues all products, and the
// consumers do what lies between them. They hold scores as they would on any
// GPU, so all steps work unchanged. Sums stay in tensor memory.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_BLACKWELL_TENSORBLOCK_H
#define ATTN_LIB_KERNEL_BLACKWELL_TENSORBLOCK_H

#include "Kernel/Hopper/WarpSpecializedBlock.h"
#include "TensorMemory.h"

namespace mlir::attn::blackwell {

/// Panels and sums have a multiple of this many columns.
constexpr int64_t kColumnStep = 64;

inline int64_t padColumns(int64_t columns) {
  return llvm::alignTo(columns, kColumnStep);
}

/// Each method is in a file of its own.
class TensorSchedules final : public Schedules {
public:
  std::optional<Expr> emitForward(ForwardKernel &kernel) const override;
  void emitKeyGradients(KeyGradientKernel &kernel) const override;
  void emitQueryGradient(QueryGradientKernel &kernel) const override;
};

class TensorBlock : public hopper::WarpSpecializedBlock {
public:
  TensorBlock(Location loc, const Target &target, Tiling tiling,
              const KernelShape &shape);

  static TensorBlock &of(Launch &launch) {
    return static_cast<TensorBlock &>(launch.getWorkgroup());
  }

  /// \name Before `run`
  /// @{
  /// Returns the first of so many columns of tensor memory.
  int64_t reserve(int64_t columns);
  int64_t countFreeColumns() const { return kTensorColumns - reservedColumns; }
  void addHelperGroup(int64_t registers) { groupRegisters = registers; }
  /// @}

  /// Of a column, which is a number or an i32.
  Expr getAddress(auto column) const { return base + column; }
  /// The next calls of `createSum` take these columns, in turn.
  void placeSums(ArrayRef<Expr> columns) { sumColumns.assign(columns); }
  const nvidia::FragmentLayout &getLayout() const { return layout; }
  /// What `writeOperand` leaves of the scores, from a column on.
  TensorOperand getOperand(auto column) const {
    return {getAddress(column), /*isDivided=*/tiling.teamSize > 1};
  }

  const Schedules *getSchedules() const override;
  /// There is no room for it.
  bool fetchesBias() const override { return false; }
  std::unique_ptr<Tile> createTile(int64_t columns) override;
  std::unique_ptr<Tile> createSum(int64_t columns) override;
  std::unique_ptr<Tile> createScores() override;
  Expr exp2(Expr x) override;

private:
  void prepareRoles() override;
  void beginRoles() override;
  void endRoles() override;

  /// Where the allocation leaves its address, and that address.
  Pointer allocation;
  Expr base;
  int64_t reservedColumns = 0;
  SmallVector<Expr> sumColumns;
  /// Teams divide only the scores, so that a warp stores whole rows of a sum.
  nvidia::FragmentLayout sumLayout;
  /// sm_103 has twice the units for exponentials.
  bool lacksExponentials;
  int64_t pairCount = 0;
};

} // namespace mlir::attn::blackwell

#endif // ATTN_LIB_KERNEL_BLACKWELL_TENSORBLOCK_H
