//===- TensorBlock.cpp - A block whose products go to tensor memory -------===//

#include "TensorBlock.h"

#include "Kernel/Core/Elementary.h"
#include "Kernel/NVIDIA/InlinePtx.h"
#include "Signal.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::blackwell;
using nvidia::emitPtx;

TensorBlock::TensorBlock(Location loc, const Target &target, Tiling tiling,
                         const KernelShape &shape)
    : WarpSpecializedBlock(loc, target, tiling, shape.element),
      allocation(allocateShared(sizeof(int32_t), sizeof(int32_t))
                     .as(builder.getI32Type())),
      sumLayout(threads, tiling.rows), lacksExponentials(target.level == 100) {
  // The helper has as many as the producer, and takes more to walk a list of
  // queries.
  producerRegisters = shape.isSparse && shape.hasKeysAsRows() ? 64 : 56;
  layout.interleavesWarps = sumLayout.interleavesWarps = tiling.rows == kLanes;
  scoreDivision = {tiling.teamSize};
}

const Schedules *TensorBlock::getSchedules() const {
  static const TensorSchedules schedules;
  return &schedules;
}

int64_t TensorBlock::reserve(int64_t columns) {
  assert(columns <= countFreeColumns() && "the tiles are too wide");
  return std::exchange(reservedColumns, reservedColumns + columns);
}

/// The block has a multiprocessor to itself, and so takes all columns.
void TensorBlock::prepareRoles() {
  when(equal(getWarp(), 0), [&] {
    emitPtx(builder,
            "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [$0], " +
                Twine(kTensorColumns) +
                ";\ntcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;",
            allocation.address);
  });
  fenceBeforeSync(builder);
}

void TensorBlock::beginRoles() {
  fenceAfterSync(builder);
  base = toUniform(allocation.load());
}

void TensorBlock::endRoles() {
  constexpr int64_t kLastBarrier = 15;
  fenceBeforeSync(builder);
  emitPtx(builder, "bar.sync " + Twine(kLastBarrier) + ", " +
                       Twine(getThreadCount() - hopper::kWarpgroupThreads) +
                       ";");
  when(equal(getWarp(), 0), [&] {
    fenceAfterSync(builder);
    emitPtx(builder,
            "tcgen05.dealloc.cta_group::1.sync.aligned.b32 $0, " +
                Twine(kTensorColumns) + ";",
            base);
  });
}

std::unique_ptr<Tile> TensorBlock::createTile(int64_t columns) {
  // It may be added to a sum, element by element.
  return std::make_unique<hopper::WarpTile>(sumLayout, scoreType, columns,
                                            kColumnStep, getStaging);
}

std::unique_ptr<Tile> TensorBlock::createSum(int64_t columns) {
  Expr column = sumColumns.front();
  sumColumns.erase(sumColumns.begin());
  return std::make_unique<TensorSum>(*this, getAddress(column),
                                     padColumns(columns));
}

std::unique_ptr<Tile> TensorBlock::createScores() {
  return std::make_unique<PairedScores>(layout, scoreType, tiling.columns,
                                        nvidia::kSquare, getStaging);
}

/// A tile's exponentials would take as long as its products. So some of those
/// that come in pairs are polynomials, for which other units have the time.
Expr TensorBlock::exp2(Expr x) {
  constexpr int64_t kPeriod = 6;
  return lacksExponentials && isa<VectorType>(x.getType()) &&
                 ++pairCount % kPeriod == 0
             ? polynomialExp2(x)
             : WarpSpecializedBlock::exp2(x);
}
