//===- BulkSum.cpp - Terms of dQ, added to device memory by TMA -----------===//

#include "BulkSum.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "WarpTile.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::emitPtx;
using nvidia::Fragments;
using nvidia::kChunkBytes;
using nvidia::kWarpSize;
using nvidia::SharedPanel;

constexpr int64_t kHalves = 2;
constexpr int64_t kMaxShareColumns = 64, kMaxShares = 2;
/// The registers that a lane moves at once.
constexpr int64_t kChunk = kChunkBytes / sizeof(float);

static_assert(kSumRowStep == kWarpRows);

static Expr toChunk(ArrayRef<Expr> registers) {
  return nvidia::packVector(registers.take_front(kChunk));
}

/// Visits the chunks of the thread's first `columns`, and their places in the
/// sum. A warp without rows gets those of the last one that has some.
static void
forEachChunk(Fragments &tile, Matrix sum, int64_t firstColumn, int64_t columns,
             Expr rowCount,
             function_ref<void(MutableArrayRef<Expr>, Pointer)> visit) {
  nvidia::FragmentLayout::Origin origin = tile.getLayout().getOrigin();
  Expr warpRow = min(origin.warpRow, (rowCount - 1) / kWarpRows * kWarpRows);
  Pointer own =
      sum.getRow(warpRow) + origin.lane * kChunk + firstColumn * kWarpRows;
  for (int64_t square : llvm::seq(divideUp(columns, nvidia::kSquare)))
    visit(tile.getRegisters().slice(square * kChunk, kChunk),
          own + square * kChunk * kWarpSize);
}

void TiledFormat::load(Tile &tile, Matrix sum, int64_t firstColumn,
                       int64_t columns, Expr rowCount) const {
  tile.fill(0);
  forEachChunk(static_cast<Fragments &>(tile), sum, firstColumn, columns,
               rowCount, [](MutableArrayRef<Expr> registers, Pointer place) {
                 Expr chunk = place.loadVector(kChunk, kChunkBytes);
                 for (auto [index, value] : llvm::enumerate(registers))
                   value = chunk.getLane(index);
               });
}

void TiledFormat::store(Tile &tile, Matrix sum, int64_t columns,
                        Expr rowCount) const {
  auto &fragments = static_cast<Fragments &>(tile);
  when(fragments.getLayout().getOrigin().warpRow < rowCount, [&] {
    forEachChunk(fragments, sum, /*firstColumn=*/0, columns, rowCount,
                 [](ArrayRef<Expr> registers, Pointer place) {
                   place.store(toChunk(registers), kChunkBytes);
                 });
  });
}

bool BulkSum::fits(const Tiling &tiling, const KernelShape &shape) {
  bool isSquare = tiling.columns == kHalves * kWarpgroupRows;
  return tiling.rows == kHalves * kWarpgroupRows &&
         (tiling.columns == kWarpgroupRows || isSquare) &&
         std::max(shape.headSize, shape.valueSize) <=
             kMaxShareColumns * (isSquare ? 1 : kHalves * kMaxShares);
}

BulkSum::BulkSum(WarpSpecializedBlock &block, const KernelShape &shape,
                 bool isTiled)
    : block(block), isTiled(isTiled),
      splitsRows(block.getTiling().columns > kWarpgroupRows),
      addressLifetime(shape.isSparse ? nvidia::Threads::Lifetime::Brief
                                     : nvidia::Threads::Lifetime::Lasting),
      keyColumns(splitsRows
                     ? SharedPanel::padColumns(shape.element, shape.headSize)
                     : llvm::alignTo(shape.headSize, kMaxShareColumns)),
      leftIndex{block.getInteger(0)} {
  int64_t ways = splitsRows ? 1 : kHalves;
  for (int64_t first = 0; first < keyColumns; first += ways * kMaxShareColumns)
    shares.push_back(
        {first, std::min((keyColumns - first) / ways, kMaxShareColumns)});
  const Tiling &tiling = block.getTiling();
  Type element = shape.element;
  leftPanels =
      block
          .allocateShared(
              2 * SharedPanel::getBytes(element, tiling.rows, tiling.columns),
              SharedPanel::kAlignment)
          .as(element);
  block.keep(leftIndex);
  // Nobody reads the panel that is to be written next.
  block.lendStaging([this] {
    return getLeft().getStart().as(this->block.getBuilder().getI8Type()) +
           this->block.getWarp() * WarpTile::kStagingBytes;
  });
}

void BulkSum::allocateStaging() {
  int64_t bytes =
      block.getTiling().rows * shares.front().columns * sizeof(float);
  if (isTiled && bytes <= block.countFreeBytes(/*stages=*/2))
    staging = block.allocateShared(bytes, SharedPanel::kAlignment)
                  .as(block.getScoreType());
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

Expr BulkSum::getFirstColumn(const Share &share) const {
  return share.firstColumn +
         block.getWarpgroup() * (splitsRows ? 0 : share.columns);
}

void BulkSum::setLeft(const PackedTile &gradients) {
  gradients.copyTo(getLeft(), block.getWarp() * kWarpRows, block.getInteger(0),
                   block.getThreads().getPlace(addressLifetime).lane);
}

Tile &BulkSum::issue(size_t index, const SharedPanel &keys) {
  if (index == 0) {
    publishSharedStores(block.getBuilder());
    block.synchronizeConsumers();
  }
  Share &share = shares[index];
  share.product = block.createTile(share.columns);
  issueProduct(*share.product,
               SharedOperand::downRows(getLeft(), getFirstRow()),
               SharedOperand::downRows(keys, getFirstColumn(share)));
  if (index + 1 == shares.size())
    leftIndex = {leftIndex.front() ^ 1};
  return *share.product;
}

void BulkSum::addInBulk(ArrayRef<Expr> registers, Pointer target, Expr columns,
                        Expr isAny) {
  ImplicitLocOpBuilder &builder = block.getBuilder();
  drain();
  Pointer own =
      *staging + block.getWarp() * (kWarpRows * shares.front().columns);
  for (int64_t first = 0; first < std::ssize(registers); first += kChunk)
    (own + block.getLane() * kChunk + first * kWarpSize)
        .store(toChunk(registers.drop_front(first)), kChunkBytes);
  publishSharedStores(builder);
  nvidia::synchronizeWarp(builder);
  when(isAny, [&] {
    // `elect.sync` picks the same lane each time, which `drain` relies on.
    when(electOneLane(builder), [&] {
      emitPtx(builder,
              "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
              "[$0], [$1], $2;\ncp.async.bulk.commit_group;",
              {target.address, own.address,
               columns * (kWarpRows * int64_t{sizeof(float)})});
    });
  });
}

void BulkSum::whenInside(int64_t column, Matrix sum, Expr columns,
                         function_ref<void()> add) {
  when(sum.columns == keyColumns || column < kSumColumnStep
           ? block.getBoolean(true)
           : kSumColumnStep < columns,
       add);
}

void BulkSum::addByRows(const Share &share, Matrix sum, Expr firstRow,
                        Expr rowCount, Expr columns) {
  constexpr int64_t kLanesPerRow = nvidia::FragmentLayout::kLanesPerRow;
  auto &product = static_cast<Fragments &>(*share.product);
  Expr lane = block.getLane();
  for (int64_t slot : llvm::seq(product.getLayout().slots)) {
    // The zeros of the rows that overhang go to the last row.
    Expr row = firstRow + lane / kLanesPerRow + slot * nvidia::kSquare;
    Pointer target = sum.getRow(min(row, rowCount - 1)) +
                     (getFirstColumn(share) + lane % kLanesPerRow * 2);
    for (int64_t column = 0; column < share.columns; column += nvidia::kSquare)
      whenInside(column, sum, columns, [&] {
        emitPtx(block.getBuilder(), "red.global.add.v2.f32 [$0], {$1, $2};",
                {(target + column).address, product.at(slot, column),
                 product.at(slot, column + 1)});
      });
  }
}

void BulkSum::addTo(size_t index, Matrix sum, Expr rowCount) {
  const Share &share = shares[index];
  ArrayRef<Expr> registers =
      static_cast<Fragments &>(*share.product).getRegisters();
  Expr row = getFirstRow() + block.getWarp() % kWarpgroupWarps * kWarpRows;
  Expr columns = min(sum.columns - getFirstColumn(share), share.columns);
  Expr isAny = (row < rowCount) & (0 < columns);
  if (!isTiled)
    return when(isAny, [&] { addByRows(share, sum, row, rowCount, columns); });
  Pointer target = sum.getRow(row) + getFirstColumn(share) * kWarpRows;
  if (staging)
    return addInBulk(registers, target, columns, isAny);

  when(isAny, [&] {
    for (int64_t first = 0; first < std::ssize(registers); first += kChunk) {
      SmallVector<Expr> operands{
          (target + block.getLane() * kChunk + first * kWarpSize).address};
      llvm::append_range(operands, registers.slice(first, kChunk));
      whenInside(first / kChunk * nvidia::kSquare, sum, columns, [&] {
        emitPtx(block.getBuilder(),
                "red.global.add.v4.f32 [$0], {$1, $2, $3, $4};", operands);
      });
    }
  });
}

void BulkSum::drain() {
  if (!staging)
    return;
  emitPtx(block.getBuilder(), "cp.async.bulk.wait_group.read 0;");
  nvidia::synchronizeWarp(block.getBuilder());
}
