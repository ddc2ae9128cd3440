//===- ForwardOperands.cpp - Q, K, V and the bias of a forward kernel -----===//

#include "ForwardOperands.h"

#include "Wgmma.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::kSquare;
using nvidia::SharedPanel;

ForwardOperands::ForwardOperands(ForwardKernel &kernel,
                                 Channel::Reader keyReader,
                                 Channel::Reader valueReader,
                                 int64_t columnStep)
    : kernel(kernel), block(WarpSpecializedBlock::of(kernel.launch)),
      hasEightBits(kernel.launch.getShape().widensKeys),
      keys(block, block.getTiling().columns, block.getTiling().stages,
           kernel.launch.getShape().pageRows, keyReader),
      values(block, block.getTiling().columns, block.getTiling().stages,
             kernel.launch.getShape().pageRows, valueReader),
      bias(block, kernel.geometry.operands, /*rowsAreKeys=*/false) {
  int64_t rows = block.getTiling().rows, columns = kernel.q.columns;
  keys.addPanel(kernel.k, llvm::alignTo(columns, columnStep));
  values.addPanel(kernel.v, llvm::alignTo(kernel.v.columns, columnStep));
  if (!kernel.packedHeads && !hasEightBits) {
    queries.emplace(block, rows, /*maxStages=*/2, /*pageRows=*/0, keyReader)
        .addPanel(kernel.q, llvm::alignTo(columns, columnStep));
    return;
  }
  Type element = kernel.k.start.element;
  Pointer start = block.allocateShared(
      SharedPanel::getBytes(element, rows, columns), SharedPanel::kAlignment);
  ownQueries.emplace(block.getThreads(), start.as(element), rows, columns);
}

void ForwardOperands::produce() {
  KeyRange range = kernel.getRange(KeyRange::Order::Downward);
  const RowBlock &rows = range.getRows().block;
  auto send = [&](Channel &channel, Expr step) {
    channel.send(range.mapKeys(), range.getKeyHead(), range.getFirstKey(step));
  };
  auto sendBias = [&](Expr step) {
    bias.send(rows.batch, rows.head, rows.first.to(step.getType()),
              range.getFirstKey(step));
  };
  when(range.hasSteps(), block.getCarried(), [&] {
    // The last block's keys are done with sooner than its queries.
    send(keys, range.getBegin());
    if (queries)
      queries->send(rows.getMap(), rows.head, rows.first);
    sendBias(range.getBegin());
    // Consumers that clear the first tile of V wait for it before all else.
    int64_t lag = kernel.attention.hasSpareKeys() ? 0 : 1;
    if (lag == 0)
      send(values, range.getBegin());
    loop(range.getBegin() + 1, range.getEnd(), block.getCarried(),
         [&](Expr step) {
           send(keys, step);
           send(values, step - lag);
           sendBias(step);
         });
    if (lag == 1)
      send(values, range.getEnd() - 1);
  });
}

void ForwardOperands::narrowQueries(const QueryRows &rows) {
  Type element = ownQueries->getElement();
  std::unique_ptr<Tile> tile =
      block.createTile(SharedPanel::padColumns(element, kernel.q.columns));
  tile->load(rows.of(kernel.q), rows.block.count);
  auto &wide = static_cast<nvidia::Fragments &>(*tile);
  nvidia::FragmentLayout::Origin origin = wide.getLayout().getOrigin();
  Type pair = block.getBuilder().getI16Type();
  for (int64_t slot : llvm::seq(wide.getLayout().slots))
    for (int64_t column = 0; column < wide.getColumns(); column += kSquare) {
      Expr low = wide.at(slot, column), high = wide.at(slot, column + 1);
      ownQueries->at(origin.row, origin.column, slot * kSquare, column)
          .as(pair)
          .store(nvidia::packE4M3({low, high, low, high}).to(pair));
    }
}

void ForwardOperands::fetchQueries(const QueryRows &rows) {
  block.synchronizeConsumers();
  if (hasEightBits) {
    narrowQueries(rows);
  } else {
    ownQueries->fetch(rows.of(kernel.q), rows.block.count,
                      /*cleared=*/std::nullopt);
    NVVM::CpAsyncWaitGroupOp::create(block.getBuilder(), /*n=*/0);
  }
  publishSharedStores(block.getBuilder());
  block.synchronizeConsumers();
}

void ForwardOperands::clearSpareValues(const KeyRange &range) {
  if (kernel.attention.hasSpareKeys())
    values.clearRowsFrom(
        range.countKeysFrom(range.getFirstKey(range.getBegin())));
}

void ForwardOperands::clearPaddedValues(const KeyRange &range, Expr step) {
  if (range.hasPaddedKeys())
    values.clear(range.findPaddedKeys(range.getTile(step)));
}
