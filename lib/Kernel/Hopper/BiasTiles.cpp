//===- BiasTiles.cpp - A bias that arrives through TMA --------------------===//

#include "BiasTiles.h"

#include "Kernel/NVIDIA/InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::kSquare;

BiasTiles::BiasTiles(WarpSpecializedBlock &block,
                     const VariantOperands &operands, bool rowsAreKeys)
    : block(block), operands(operands), rowsAreKeys(rowsAreKeys) {
  if (!operands.tiledBias)
    return;
  const Tiling &tiling = block.getTiling();
  DeviceTensor tile = *operands.tiledBias;
  tile.columns = rowsAreKeys ? tiling.rows : tiling.columns;
  channel.emplace(block, rowsAreKeys ? tiling.columns : tiling.rows,
                  tiling.stages);
  channel->addPanel(tile);
}

void BiasTiles::send(Expr batch, Expr head, Expr firstQuery, Expr firstKey) {
  if (channel)
    channel->send(RowMap::getConsecutive(batch, /*origin=*/std::nullopt), head,
                  firstQuery * operands.biasRowStep, firstKey);
}

Pointer BiasTiles::locate(Expr threadRow, Expr threadColumn,
                          int64_t column) const {
  nvidia::SharedPanel panel = channel->getPanel();
  Expr row = block.getWarp() * kWarpRows + threadRow;
  Expr step = operands.biasRowStep;
  if (!rowsAreKeys)
    return panel.at(row * step, threadColumn, 0, column);
  return panel.at(threadColumn * step, row, 0, 0) +
         step * (column * panel.getStripSize());
}

/// One `ldmatrix` gives a thread its elements of 16 columns.
ElementReader BiasTiles::readNarrow() const {
  constexpr int64_t kColumns = 2 * kSquare;
  auto loaded = std::make_shared<DenseMap<int64_t, std::array<Expr, 4>>>();
  return [this, loaded](Element at) {
    ImplicitLocOpBuilder &builder = block.getBuilder();
    auto [entry, isNew] = loaded->try_emplace(at.columnOffset / kColumns);
    if (isNew) {
      // Lane 8 j + r points at query r of square j.
      Expr lane = block.getLane(), query = lane % kSquare;
      Expr row = lane & kSquare, column = lane / kColumns * kSquare;
      (rowsAreKeys ? column : row) = (rowsAreKeys ? column : row) + query;
      nvidia::InlinePtx ptx(builder);
      for (Expr &word : entry->second)
        ptx.write(word, builder.getI32Type());
      ptx.read(locate(row, column, entry->first * kColumns).address);
      ptx.emit(Twine("ldmatrix.sync.aligned.m8n8.x4") +
               (rowsAreKeys ? ".trans" : "") +
               ".shared.b16 {$0, $1, $2, $3}, [$4];");
    }
    return nvidia::widenHalf(
        entry->second[at.columnOffset / kSquare % 2 * 2 + at.slot],
        at.columnOffset % 2, operands.tiledBias->start.element);
  };
}

ElementReader BiasTiles::readWide() const {
  return [this](Element at) {
    Expr lane = block.getLane();
    constexpr int64_t kLanes = nvidia::FragmentLayout::kLanesPerRow;
    Expr row = lane / kLanes + at.slot * kSquare, column = lane % kLanes * 2;
    int64_t inPair = at.columnOffset % 2, square = at.columnOffset - inPair;
    if (rowsAreKeys)
      return locate(row, column + inPair, square).load();
    return locate(row, column, square)
        .loadVector(2, 2 * sizeof(float))
        .getLane(inPair);
  };
}

ElementReader BiasTiles::receive() {
  if (!channel)
    return nullptr;
  channel->receive();
  return operands.tiledBias->start.element.isF32() ? readWide() : readNarrow();
}

void BiasTiles::release() {
  if (!channel)
    return;
  // The lane that signals must know that the others have read.
  nvidia::synchronizeWarp(block.getBuilder());
  channel->release();
}

void BiasTiles::skip() {
  if (channel)
    channel->skip();
}
