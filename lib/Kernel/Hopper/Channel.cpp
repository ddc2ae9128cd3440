//===- Channel.cpp - Tiles of operands on their way through TMA -----------===//

#include "Channel.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "Wgmma.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::SharedPanel;

unsigned Channel::add(const DeviceTensor &tensor, int64_t columns,
                      int64_t boxColumns) {
  Type element = tensor.start.element;
  int64_t bytes = rows * columns * getByteWidth(element);
  payloads.push_back({tensor, columns, boxColumns,
                      block.takeTensorMap(tensor, boxRows, boxColumns),
                      queue.stageBytes});
  copiedBytes += bytes;
  queue.stageBytes += llvm::alignTo(bytes, SharedPanel::kAlignment);
  return payloads.size() - 1;
}

unsigned Channel::addPanel(const DeviceTensor &tensor, int64_t minColumns) {
  Type element = tensor.start.element;
  int64_t columns =
      SharedPanel::padColumns(element, std::max(tensor.columns, minColumns));
  return add(tensor, columns, SharedPanel::getStripSize(element, columns));
}

unsigned Channel::addPlainRows(const DeviceTensor &tensor) {
  unsigned index = add(tensor, tensor.columns, tensor.columns);
  payloads[index].isPlain = true;
  return index;
}

void Channel::addRoom(Type element, int64_t columns) {
  DeviceTensor none{{Expr(), element}, /*strides=*/{}, columns};
  payloads.push_back(
      {none, columns, columns, /*map=*/Expr(), queue.stageBytes});
  queue.stageBytes += llvm::alignTo(
      SharedPanel::getBytes(element, rows, columns), SharedPanel::kAlignment);
}

void Channel::fill(function_ref<void(const SharedPanel &)> write) {
  queue.awaitEmpty();
  write(getPanel());
  publishSharedStores(block.getBuilder());
  nvidia::synchronizeWarp(block.getBuilder());
  arriveAsWarp(queue.getFull());
  queue.advance();
}

/// A map has only the index 0 where a stride is 0. That test is part of the
/// statement, or LLVM would keep each outcome in one of the producer's few
/// registers.
constexpr StringLiteral kLoadBox = R"({
  .reg .pred moves;
  .reg .b32 head, batch;
  setp.ne.u64 moves, $5, 0;
  selp.b32 head, $4, 0, moves;
  setp.ne.u64 moves, $7, 0;
  selp.b32 batch, $6, 0, moves;
  cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes
      [$0], [$1, {$2, $3, head, batch}], [$8];
})";

void Channel::send(const RowMap &map, Expr head, Expr first,
                   std::optional<Expr> firstColumn) {
  Type i32 = block.getBuilder().getI32Type();
  // The table is read while the stage is still in use.
  SmallVector<RowPlace> boxes;
  for (int64_t row = 0; row < rows; row += boxRows)
    boxes.push_back(map.find(first + row));
  queue.awaitEmpty();
  Pointer barrier = queue.expect(copiedBytes);
  for (const Payload &payload : payloads)
    for (auto [index, box] : llvm::enumerate(boxes))
      for (int64_t column = 0; column < payload.columns;
           column += payload.boxColumns)
        nvidia::emitPtx(
            block.getBuilder(), kLoadBox,
            {(getStage(payload) +
              (column * rows + index * boxRows * payload.boxColumns))
                 .address,
             payload.map, firstColumn.value_or(block.getInteger(0)) + column,
             box.row.to(i32), head.to(i32), payload.tensor.strides[kHeadDim],
             box.entry.to(i32), payload.tensor.strides[kBatchDim],
             barrier.address});
  queue.advance();
}

void Channel::clear(const std::optional<RowChoice> &choice,
                    bool clearsPlainRows) {
  if (!choice)
    return;
  when(choice->isAny, [&] {
    receive();
    for (auto [index, payload] : llvm::enumerate(payloads)) {
      if (!payload.isPlain) {
        getPanel(index).storeZeros(choice->contains);
      } else if (clearsPlainRows) {
        // There are more threads than rows.
        Expr row = block.getThreadIndex();
        Matrix all = getPlainRows(index);
        when((row < rows) & choice->contains(row), [&] {
          all.getRow(row).store(
              Expr::real(block.getBuilder(),
                         VectorType::get(all.columns, all.start.element), 0),
              nvidia::kChunkBytes);
        });
      }
    }
    publishSharedStores(block.getBuilder());
    readers.warpCount == 1 ? readers.synchronize()
                           : block.synchronizeConsumers();
  });
}

void Channel::clearRowsFrom(Expr count) {
  // Past a branch that may diverge, ptxas keeps less in uniform registers.
  clear(RowChoice{block.inAnyRow({count < rows}),
                  [=](Expr row) { return count <= row; }},
        /*clearsPlainRows=*/true);
}

SharedPanel Channel::getPanel(unsigned payload) const {
  return {readers, getStage(payloads[payload]), rows,
          payloads[payload].columns};
}

Matrix Channel::getPlainRows(unsigned payload) const {
  int64_t columns = payloads[payload].columns;
  return {getStage(payloads[payload]), block.getInteger(columns), columns};
}

Expr Channel::readPlain(unsigned payload, Element at, int64_t index) const {
  Matrix all = getPlainRows(payload);
  return (all.getRow(at.threadColumn) + (at.columnOffset * all.columns + index))
      .load();
}

void Channel::completeFirst(Tile &tile) {
  nvidia::pin(static_cast<nvidia::Fragments &>(tile).getRegisters());
  receive();
}

void Channel::release() {
  // The lane that signals must know that the others have read.
  if (llvm::any_of(payloads, std::mem_fn(&Payload::isPlain)))
    nvidia::synchronizeWarp(block.getBuilder());
  queue.markEmpty();
  queue.advance();
}
