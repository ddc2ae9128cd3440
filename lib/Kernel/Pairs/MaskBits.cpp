//===- MaskBits.cpp - A tensor mask as bits, and what it leaves -----------===//

#include "MaskBits.h"

#include "Geometry.h"
#include "Kernel/Core/Broadcast.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kWordBits = 32;
/// The bits of a verdict. Those of a larger part are the union.
constexpr int64_t kAllowsSome = 1, kExcludesSome = 2;

/// Gives the running thread the word of its row. Neighbouring threads read
/// neighbouring keys, whichever way the tile lies.
static Expr packWord(Workgroup &workgroup, ArrayRef<Expr> flags,
                     bool rowsAreKeys) {
  Expr thread = workgroup.getThreadIndex(), word = thread.like(0);
  for (auto [query, flag] : llvm::enumerate(flags))
    word = rowsAreKeys
               ? word | flag.toUnsigned(word.getType()) << query
               : select(equal(thread, query), workgroup.ballot(flag), word);
  return word;
}

PackedMask::PackedMask(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       const LocalAttention &attention, const Wave &wave)
    : wordColumns(std::gcd(wave.getColumns().tileSize, kWordBits)),
      tileWords(wave.getColumns().tileSize / wordColumns),
      bandRows(std::gcd(wave.getRows().tileSize, kWordBits)),
      tileBands(wave.getRows().tileSize / bandRows) {
  Value mask = attention.variant.clauses.get(*attention.scannedMask);
  bool hasWords = attention.packsMask();
  auto count = [&](PairDim dim) { return countDistinct(host, mask, dim); };
  Expr batches = count(kPairBatch), rowCount = count(kPairQuery),
       columnCount = count(kPairKey);
  if (wave.rowsAreKeys)
    std::swap(rowCount, columnCount);
  headCount = count(kPairHead);
  bandCount = divideUp(rowCount, bandRows);
  Expr tiles = divideUp(columnCount, wave.getColumns().tileSize);
  Expr wordCount = select(equal(columnCount, 1), tiles, tiles * tileWords);
  auto allocateFor = [&](Expr columns, Expr rows, Type element) {
    return broadcastSingles(
        host, allocations.emplace_back(allocate(
                  host, {batches, headCount, columns, rows}, element)));
  };
  if (hasWords)
    words = allocateFor(wordCount, rowCount, host.getI32Type());
  verdicts = allocateFor(tiles, bandCount, host.getI8Type());

  // A warp takes one band of one tile.
  Launch launch(
      kernels, host,
      KernelShape::withoutProducts(KernelKind::Scan, host.getF32Type()));
  DeviceArray given = launch.passView(mask, ATTN_RT_READ),
              found = launch.passView(verdicts, ATTN_RT_WRITE), packed;
  if (hasWords)
    packed = launch.passView(words, ATTN_RT_WRITE);
  Type i32 = host.getI32Type();
  Expr lastRow = launch.passScalar(rowCount - 1).to(i32),
       lastColumn = launch.passScalar(columnCount - 1).to(i32);
  Launch::Divisor bands = launch.passDivisor(bandCount);
  launch.coverRows(batches, headCount * bandCount, min(tiles, 1),
                   Launch::Order::FirstRowsFirst);
  launch.cutIntoPieces(tiles);
  Workgroup &workgroup = launch.getWorkgroup();
  assert(workgroup.getThreadCount() == kWordBits && "a thread for each bit");
  RowBlock block = launch.getRowBlock();
  auto [head, band] = bands.divide(block.head.to(i32));
  Expr tile = *block.piece, thread = workgroup.getThreadIndex();

  // What overhangs repeats the last row or column, which changes no verdict.
  auto getRow = [&](Expr inBand) {
    return min(band * bandRows + min(inBand, bandRows - 1), lastRow);
  };
  SmallVector<SmallVector<Expr>> byWord(tileWords);
  for (auto [word, loaded] : llvm::enumerate(byWord)) {
    auto getColumn = [&](Expr inWord) {
      return min((tile * tileWords + word) * wordColumns +
                     min(inWord, wordColumns - 1),
                 lastColumn);
    };
    Expr key = wave.rowsAreKeys ? getRow(thread) : getColumn(thread);
    for (int64_t index : llvm::seq(wave.rowsAreKeys ? wordColumns : bandRows)) {
      Expr query = wave.rowsAreKeys ? getColumn(thread.like(index))
                                    : getRow(thread.like(index));
      Expr element = given.read({block.batch, head, query, key});
      loaded.push_back(hasWords ? element : equal(element, kMinusInfinity) ^ 1);
    }
  }

  auto full =
      static_cast<int32_t>(llvm::maskTrailingOnes<uint32_t>(wordColumns));
  Expr ownsRow = (thread < bandRows) & (band * bandRows + thread <= lastRow);
  Expr verdict = thread.like(0);
  for (auto [index, loaded] : llvm::enumerate(byWord)) {
    Expr word = packWord(workgroup, loaded, wave.rowsAreKeys) & full;
    verdict =
        verdict | select(equal(word, 0), word.like(0), word.like(kAllowsSome));
    if (!hasWords)
      continue;
    packed.write({block.batch, head, tile * tileWords + index, getRow(thread)},
                 word, ownsRow);
    verdict = verdict |
              select(equal(word, full), word.like(0), word.like(kExcludesSome));
  }
  verdict = workgroup.foldAllThreads(select(ownsRow, verdict, verdict.like(0)),
                                     std::bit_or<Expr>());
  found.write({block.batch, head, tile, band}, found.encode(verdict),
              equal(thread, 0));
  launch.finish("attention_pack_mask");
}

void PackedMask::release(ImplicitLocOpBuilder &host) const {
  for (Value buffer : allocations)
    memref::DeallocOp::create(host, buffer);
}

MaskBits::MaskBits(Launch &launch, const PackedMask &packed)
    : workgroup(launch.getWorkgroup()), packed(packed),
      array(launch.passView(launch.getShape().hasProducts() ? packed.words
                                                            : packed.verdicts,
                            ATTN_RT_READ)) {}

void MaskBits::passScalars(Launch &launch) {
  if (!launch.getShape().hasProducts())
    bandCount = launch.passScalar(packed.bandCount);
}

TileVerdict MaskBits::classify(Expr batch, Expr firstHead, Expr endHead,
                               Expr block, TileSpan columns) const {
  // Only single tiles have verdicts.
  Expr isTile = equal(columns.level, 0);
  Expr none = block.like(0).to(array.start.element);
  SmallVector<Expr> verdict{
      select(isTile, none, none.like(kAllowsSome | kExcludesSome))};
  loop(firstHead, select(isTile, endHead, firstHead), {&verdict},
       [&](Expr head) {
         for (int64_t inTile : llvm::seq(packed.tileBands)) {
           Expr band = min(block * packed.tileBands + inTile, bandCount - 1);
           verdict = {verdict.front() |
                      array.read({batch, head, columns.index, band})};
         }
       });
  return {0 < (verdict.front() & kAllowsSome),
          equal(verdict.front() & kExcludesSome, 0)};
}

ElementReader MaskBits::read(Expr isNeeded, Expr batch, const Rows &heads,
                             const Rows &rows, Expr firstColumn) const {
  // A thread has two columns in eight, so its bits of four words fit into one.
  constexpr int64_t kJoined = 4, kOwnBits = 0x03030303;
  int64_t wordColumns = packed.wordColumns;
  int64_t slotWords = divideUp(packed.tileWords, kJoined);
  SmallVector<Expr> joined(rows.size() * slotWords, getUndefined(firstColumn));
  when(isNeeded, {&joined}, [&] {
    llvm::fill(joined, firstColumn.like(0));
    for (size_t slot : llvm::seq(rows.size()))
      for (int64_t index : llvm::seq(packed.tileWords)) {
        Expr word = array.read({batch, heads[slot],
                                firstColumn / wordColumns + index, rows[slot]});
        Expr &own = joined[slot * slotWords + index / kJoined];
        own = own | (word >> workgroup.getFirstOwnColumn() & kOwnBits)
                        << 2 * (index % kJoined);
      }
  });
  return [=](Element at) {
    int64_t index = at.columnOffset / wordColumns;
    int64_t bit = at.columnOffset % wordColumns + 2 * (index % kJoined);
    return 0 < (joined[at.slot * slotWords + index / kJoined] >> bit & 1);
  };
}
