//===- BulkSum.cpp - Terms of dQ, added to device memory by TMA -----------===//

#include "BulkSum.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::emitPtx;
using nvidia::Fragments;
using nvidia::kChunkBytes;
using nvidia::kWarpSize;
using nvidia::SharedPanel;

constexpr int64_t kHalves = 2;
constexpr int64_t kMaxPieceColumns = 64;
/// The registers that a lane moves at once.
constexpr int64_t kChunk = kChunkBytes / sizeof(float);

static void loadSum(Tile &tile, Matrix sum, int64_t firstColumn,
                    Expr rowCount) {
  auto &fragments = static_cast<Fragments &>(tile);
  nvidia::FragmentLayout::Origin origin = fragments.getLayout().getOrigin();
  Expr warpRow = min(origin.warpRow, (rowCount - 1) / kWarpRows * kWarpRows);
  Pointer own =
      sum.getRow(warpRow) + origin.lane * kChunk + firstColumn * kWarpRows;
  MutableArrayRef<Expr> registers = fragments.getRegisters();
  for (int64_t first = 0; first < std::ssize(registers); first += kChunk) {
    Expr chunk = (own + first * kWarpSize).loadVector(kChunk, kChunkBytes);
    for (int64_t index : llvm::seq(kChunk))
      registers[first + index] = chunk.getLane(index);
  }
}

std::optional<SumFormat> BulkSum::getFormat(const Tiling &tiling,
                                            const KernelShape &shape) {
  int64_t rowPieces = tiling.columns / kWarpgroupRows;
  if (tiling.rows != kHalves * kWarpgroupRows ||
      tiling.columns % kWarpgroupRows != 0 || rowPieces > kHalves ||
      std::max(shape.headSize, shape.valueSize) * rowPieces >
          kHalves * kMaxPieceColumns)
    return std::nullopt;
  return SumFormat{kWarpRows, loadSum};
}

BulkSum::BulkSum(WarpSpecializedBlock &block, Type element, int64_t headSize)
    : block(block), splitsRows(block.getTiling().columns > kWarpgroupRows),
      pieceColumns(splitsRows ? SharedPanel::padColumns(element, headSize)
                              : kMaxPieceColumns),
      leftIndex{block.getInteger(0)} {
  const Tiling &tiling = block.getTiling();
  leftPanels =
      block
          .allocateShared(
              2 * SharedPanel::getBytes(element, tiling.rows, tiling.columns),
              SharedPanel::kAlignment)
          .as(element);
  staging = block
                .allocateShared(tiling.rows * pieceColumns * sizeof(float),
                                SharedPanel::kAlignment)
                .as(block.getScoreType());
  block.keep(leftIndex);
}

int64_t BulkSum::getKeyColumns() const {
  return splitsRows ? pieceColumns : kHalves * pieceColumns;
}

SharedPanel BulkSum::getLeft() const {
  const Tiling &tiling = block.getTiling();
  return {block.getThreads(),
          leftPanels + leftIndex.front() * (tiling.rows * tiling.columns),
          tiling.rows, tiling.columns};
}

Expr BulkSum::getFirstRow() const {
  return block.getWarpgroup() * (splitsRows ? kWarpgroupRows : 0);
}

Expr BulkSum::getFirstColumn() const {
  return block.getWarpgroup() * (splitsRows ? 0 : pieceColumns);
}

void BulkSum::setLeft(const PackedTile &gradients) {
  gradients.copyTo(getLeft(), block.getWarp());
}

Tile &BulkSum::issue(const SharedPanel &keys) {
  publishSharedStores(block.getBuilder());
  block.synchronizeConsumers();
  piece = block.createTile(pieceColumns);
  issueProduct(*piece, SharedOperand::downRows(getLeft(), getFirstRow()),
               SharedOperand::downRows(keys, getFirstColumn()));
  leftIndex = {leftIndex.front() ^ 1};
  return *piece;
}

void BulkSum::addTo(Matrix sum, Expr rowCount) {
  ImplicitLocOpBuilder &builder = block.getBuilder();
  drain();
  Pointer own = staging + block.getWarp() * (kWarpRows * pieceColumns);
  Expr lane =
      block.getThreads().getPlace(nvidia::Threads::Lifetime::Lasting).lane;
  ArrayRef<Expr> registers = static_cast<Fragments &>(*piece).getRegisters();
  for (int64_t first = 0; first < std::ssize(registers); first += kChunk) {
    Value chunk = vector::FromElementsOp::create(
        builder, VectorType::get(kChunk, own.element),
        llvm::to_vector_of<Value>(registers.slice(first, kChunk)));
    (own + lane * kChunk + first * kWarpSize)
        .store({builder, chunk}, kChunkBytes);
  }
  publishSharedStores(builder);
  nvidia::synchronizeWarp(builder);

  Expr row = getFirstRow() + block.getWarp() % kWarpgroupWarps * kWarpRows;
  Expr columns = min(sum.columns - getFirstColumn(), pieceColumns);
  when((row < rowCount) & (0 < columns), [&] {
    // `elect.sync` picks the same lane each time, which `drain` relies on.
    when(electOneLane(builder), [&] {
      emitPtx(builder,
              "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
              "[$0], [$1], $2;\ncp.async.bulk.commit_group;",
              {(sum.getRow(row) + getFirstColumn() * kWarpRows).address,
               own.address, columns * (kWarpRows * int64_t{sizeof(float)})});
    });
  });
}

void BulkSum::drain() {
  emitPtx(block.getBuilder(), "cp.async.bulk.wait_group.read 0;");
  nvidia::synchronizeWarp(block.getBuilder());
}
