//===- Tilings.cpp - Tile sizes for each architecture ---------------------===//
//
// The tensor-core sizes start from those published for FlashAttention-2 and 3,
// and are smaller where ptxas would spill registers.
//
//===----------------------------------------------------------------------===//

#include "Tilings.h"

#include "MmaSync.h"

using namespace mlir;
using namespace mlir::attn;
using nvidia::TilingRow;

/// Each 16 rows have a team of `size` warps.
static constexpr Tiling inTeams(int64_t rows, int64_t columns, int64_t size) {
  return {rows, columns, rows / nvidia::MmaSync::kStep * size, /*stages=*/0,
          size};
}

/// 99 KiB: sm_86, sm_89, sm_120. Up to head size 128, two forward blocks share
/// a multiprocessor.
static constexpr TilingRow kSmallTilings[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {96, {128, 64, 4}, {64, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 32, 4}, {64, 64, 4}, {128, 32, 8}, {128, 64, 8}},
    {192, {64, 64, 4}, {64, 64, 4}, {64, 32, 4}, {64, 64, 4}},
    {256, {64, 64, 4}, {64, 64, 4}, {64, 16, 4}, {64, 32, 4}},
    {576, inTeams(32, 16, 2), inTeams(32, 16, 2), inTeams(16, 16, 4),
     inTeams(16, 16, 4)},
};

/// 163 KiB: sm_80.
static constexpr TilingRow kMediumTilings[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {192, {128, 64, 8}, {128, 64, 8}, {128, 32, 8}, {128, 64, 8}},
    {256, {128, 64, 8}, {128, 64, 8}, {64, 64, 4}, {128, 32, 8}},
    {576, inTeams(64, 32, 2), inTeams(64, 32, 2), inTeams(32, 32, 4),
     inTeams(32, 32, 4)},
};

/// 227 KiB: sm_90, sm_100.
static constexpr TilingRow kLargeTilings[] = {
    {64, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {128, {128, 64, 4}, {128, 64, 4}, {128, 64, 8}, {128, 64, 8}},
    {192, {128, 64, 8}, {128, 64, 8}, {128, 32, 8}, {128, 64, 8}},
    {256, {64, 64, 4}, {64, 64, 4}, {128, 32, 8}, {128, 32, 8}},
    {576, inTeams(64, 32, 2), inTeams(64, 32, 2), inTeams(32, 32, 4),
     inTeams(64, 32, 2)},
};

/// For f32 on tensor cores. The backward pass's four panels fill up to 160 KiB.
static constexpr TilingRow kSplitTilings[] = {
    {64, {128, 32, 4}, {128, 32, 4}, {128, 32, 8}, {128, 64, 8}},
    {128, {128, 64, 8}, {128, 64, 8}, {128, 32, 8}, {128, 32, 8}},
    {192, {128, 32, 8}, {128, 32, 8}, {64, 32, 4}, {64, 32, 4}},
    {256, {64, 32, 4}, {64, 32, 4}, {64, 16, 4}, {64, 16, 4}},
};

bool nvidia::splitsF32(const Target &target, const KernelShape &shape) {
  // On the other chips, a third of the peak in TF32 is no more than that of
  // FMA. Decoding waits for memory, and has too few rows.
  return shape.element.isF32() && shape.hasProducts() &&
         shape.kind != KernelKind::Decoding && !needsTeams(shape) &&
         llvm::is_contained({80, 90, 100}, target.level);
}

static ArrayRef<TilingRow> getTable(const Target &target) {
  if (target.sharedBytes >= 227 * 1024)
    return kLargeTilings;
  if (target.sharedBytes >= 163 * 1024)
    return kMediumTilings;
  return kSmallTilings;
}

/// For scalar products on every chip: the backward pass's four panels fill 96
/// KiB.
static Tiling chooseFmaTiling(int64_t rowBytes) {
  if (rowBytes <= 256)
    return {64, 32, 4};
  if (rowBytes <= 512)
    return {64, 16, 8};
  if (rowBytes <= 1024)
    return {32, 16, 4};
  if (rowBytes <= 2304)
    return {16, 8, 2};
  return {8, 8, 1};
}

/// A single warp with the fewest rows that it can have. Its panels of K and V
/// are small enough for several blocks to share a multiprocessor.
static Tiling chooseDecodingTiling(Type element, int64_t rowBytes) {
  constexpr int64_t kPanelBytes = 16 * 1024;
  int64_t columns = llvm::bit_floor<uint64_t>(kPanelBytes / rowBytes);
  if (nvidia::usesTensorCores(element))
    return {16, std::min<int64_t>(columns, 128), 1};
  return {8, std::clamp<int64_t>(columns, 8, 32), 1};
}

static Tiling chooseDenseTiling(const Target &target,
                                const KernelShape &shape) {
  using namespace nvidia;
  if (shape.kind == KernelKind::RowPass)
    return {64, MmaSync::kStep, 4};
  if (shape.kind == KernelKind::LongRowPass)
    return {128, MmaSync::kStep, 16};
  if (shape.kind == KernelKind::Merge || shape.kind == KernelKind::Scan)
    return {8, MmaSync::kStep, 1};
  int64_t headSize = std::max(shape.headSize, shape.valueSize);
  int64_t rowBytes = headSize * getByteWidth(shape.element);
  bool hasTeams = usesTensorCores(shape.element) && needsTeams(shape);
  if (shape.kind == KernelKind::Decoding && hasTeams)
    return inTeams(16, getTable(target).back().forward.columns, 4);
  if (shape.kind == KernelKind::Decoding)
    return chooseDecodingTiling(shape.element, rowBytes);
  bool isSplit = splitsF32(target, shape);
  if (!isSplit && !usesTensorCores(shape.element))
    return chooseFmaTiling(rowBytes);
  // The four panels of the first fill up to 96 KiB, or 160 in f32.
  if (shape.kind == KernelKind::BiasGradient ||
      shape.kind == KernelKind::CaptureGradient ||
      shape.kind == KernelKind::WeightSums)
    return hasTeams ? Tiling{16, 16, 1}
                    : Tiling{64,
                             rowBytes <= 256   ? 64
                             : rowBytes <= 512 ? 32
                                               : 16,
                             4};
  if (isSplit)
    return lookUpTiling(kSplitTilings, shape);
  Tiling tiling = lookUpTiling(getTable(target), shape);
  // From sm_90 on, the addresses of packed rows leave no room for a wider tile.
  if (shape.kind == KernelKind::Chunk && target.level >= 90 && headSize > 96 &&
      !hasTeams && tiling.rows > tiling.warps * MmaSync::kStep)
    tiling.columns = 32;
  return tiling;
}

Tiling nvidia::chooseTiling(const Target &target, const KernelShape &shape) {
  Tiling tiling = chooseDenseTiling(target, shape);
  if (shape.unitRows == 0)
    return tiling;
  // A block gets the rows of one unit. Small ones share a block, which fetches
  // what any of them lists: that costs more products, but no more bytes.
  constexpr int64_t kSharedRows = 64;
  int64_t wanted =
      shape.unitRows < MmaSync::kStep
          ? std::min(kMaxUnitsInBlock * shape.unitRows, kSharedRows)
          : llvm::PowerOf2Ceil(shape.unitRows);
  int64_t rows = std::min(wanted, tiling.rows),
          perWarp = tiling.rows * tiling.teamSize / tiling.warps;
  if (rows <= perWarp)
    perWarp = std::min(perWarp, MmaSync::kStep);
  tiling.rows = rows;
  tiling.warps = rows / perWarp * tiling.teamSize;
  return tiling;
}

Tiling nvidia::lookUpTiling(ArrayRef<TilingRow> table,
                            const KernelShape &shape) {
  int64_t headSize = std::max(shape.headSize, shape.valueSize);
  const TilingRow *row = llvm::find_if(table, [&](const TilingRow &each) {
    return headSize <= each.maxHeadSize;
  });
  assert(row != table.end() && "the table has no such kernel");
  if (shape.kind == KernelKind::Chunk)
    return row->forward;
  if (shape.kind == KernelKind::Forward)
    return shape.causal ? row->causalForward : row->forward;
  return shape.kind == KernelKind::KeyGradients ? row->keyGradients
                                                : row->queryGradient;
}

FailureOr<Tiling> nvidia::readTiling(Location loc, ArrayRef<int64_t> numbers) {
  if (numbers.size() == 3) {
    Tiling tiling{numbers[0], numbers[1], numbers[2]};
    if (llvm::is_contained({1, 2, 4, 8, 16}, tiling.warps) &&
        isTileExtent(tiling.rows, tiling.warps * MmaSync::kStep) &&
        isTileExtent(tiling.columns, MmaSync::kStep))
      return tiling;
  }
  return emitError(loc, "a plan is rows,columns,warps: 1, 2, 4, 8 or 16 warps, "
                        "and up to 256 rows and columns, in steps of 16 for "
                        "each warp and of 16; got ")
         << numbers;
}
