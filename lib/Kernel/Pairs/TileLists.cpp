//===- TileLists.cpp - The tiles that the data leaves ---------------------===//

#include "TileLists.h"

#include "Kernel/Core/Broadcast.h"
#include "TileClassifier.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kMaskedCountWord = 0, kCountWord = 1, kHeaderWords = 2;

static Expr locateFull(Expr capacity, Expr index) {
  return kHeaderWords + capacity - 1 - index;
}

Expr TileList::locate(Expr step) const {
  return select(step < maskedCount, kHeaderWords + step,
                locateFull(capacity, step - maskedCount));
}

Expr TileList::get(Expr step) const { return words.read(locate(step)); }

Expr TileList::getTurn(Expr step) const {
  return words.read(locate(step) + capacity);
}

/// One task goes through the lists of a head in order, and counts the visits.
static void numberTurns(Launch &user, const Wave &wave, Value buffer) {
  ImplicitLocOpBuilder &host = user.getHost();
  Launch launch = user.createHelper(KernelKind::Scan);
  DeviceArray lists = launch.passArray(buffer, ATTN_RT_READ | ATTN_RT_WRITE),
              visits =
                  launch.passArray(wave.visits, ATTN_RT_READ | ATTN_RT_WRITE);
  Expr blocks = launch.passScalar(getSize(host, buffer, 2)),
       firstRow = launch.passScalar(wave.firstRow),
       capacity = launch.passScalar(wave.tileCount).to(host.getI32Type());
  launch.coverRows(getSize(host, buffer, 0), getSize(host, buffer, 1),
                   wave.tileCount.like(1), Launch::Order::FirstRowsFirst);

  RowBlock own = launch.getRowBlock();
  Expr zero = blocks.like(0), none = capacity.like(0);
  Pointer counts = visits.at({own.batch, own.head, zero});
  loop(none, select(equal(firstRow, 0), capacity, none),
       [&](Expr tile) { (counts + tile).store(none); });
  loop(zero, blocks, [&](Expr block) {
    Pointer words = lists.at({own.batch, own.head, block, zero});
    TileList list{words, capacity, (words + kMaskedCountWord).load(),
                  (words + kCountWord).load()};
    loop(none, list.count, [&](Expr step) {
      Pointer entry = words + list.locate(step), count = counts + entry.load();
      Expr turn = count.load();
      (entry + capacity).store(turn);
      count.store(turn + 1);
    });
  });
  launch.finish("attention_number_turns");
}

namespace {
/// The work of one warp or thread.
class ListWriter {
public:
  ListWriter(Workgroup &workgroup, Pointer list, Expr capacity,
             TileRange<Expr> tiles,
             function_ref<TileVerdict(TileSpan)> classify)
      : workgroup(workgroup), list(list), capacity(capacity), tiles(tiles),
        classify(classify), masked{capacity.like(0)}, full{capacity.like(0)} {}

  void write(Expr levels);

private:
  /// These take i32s. The level is the highest at which the span around `tile`
  /// is empty, or else 0.
  Expr findEmptyLevel(Expr tile, Expr levels);
  void addTiles(Expr begin, Expr end);

  Workgroup &workgroup;
  Pointer list;
  Expr capacity;
  TileRange<Expr> tiles;
  function_ref<TileVerdict(TileSpan)> classify;
  /// How many tiles of each kind are listed.
  SmallVector<Expr> masked, full;
};
} // namespace

Expr ListWriter::findEmptyLevel(Expr tile, Expr levels) {
  SmallVector<Expr> found{levels.like(0)};
  loop(levels.like(1), levels, {&found}, [&](Expr level) {
    TileSpan span{level,
                  tile.to(level.getType()) >> (level * TileSpan::kLevelBits)};
    found = {select(classify(span).mayAllowSome, found.front(), level)};
  });
  return found.front().to(tile.getType());
}

void ListWriter::addTiles(Expr begin, Expr end) {
  int64_t threads = workgroup.getThreadCount();
  Type i64 = workgroup.getBuilder().getI64Type();
  loop(begin.like(0), divideUp(end - begin, threads), {&masked, &full},
       [&](Expr round) {
         Expr tile = end - 1 - round * threads - workgroup.getThreadIndex();
         TileVerdict verdict = classify(TileSpan::of(max(tile, begin).to(i64)));
         Expr isVisited = (begin <= tile) & verdict.mayAllowSome;
         Expr isFull = isVisited & verdict.allowsAll &
                       (tiles.fullBegin <= tile) & (tile < tiles.fullEnd);
         auto takePlace = [&](Expr &count, Expr isOfKind) {
           Expr all = workgroup.ballot(isOfKind);
           Expr earlier = all & ((1 << workgroup.getThreadIndex()) - 1);
           return std::exchange(count, count + all.apply<LLVM::CtPopOp>()) +
                  earlier.apply<LLVM::CtPopOp>();
         };
         Expr ifMasked =
             kHeaderWords + takePlace(masked.front(), isVisited ^ isFull);
         Expr ifFull = locateFull(capacity, takePlace(full.front(), isFull));
         when(isVisited,
              [&] { (list + select(isFull, ifFull, ifMasked)).store(tile); });
       });
}

/// Each turn leaves out the longest empty span that it finds, or lists the
/// tiles of a shortest one. So empty stretches take logarithmic time.
void ListWriter::write(Expr levels) {
  SmallVector<Expr> end{tiles.end};
  Carried carried{&end, &masked, &full};
  when(tiles.begin < tiles.end, carried, [&] {
    repeat(workgroup.getBuilder(), carried, [&] {
      Expr last = end.front() - 1, level = findEmptyLevel(last, levels);
      Expr bits = max(level, 1) * TileSpan::kLevelBits;
      Expr begin = max(last >> bits << bits, tiles.begin);
      addTiles(begin, select(equal(level, 0), end.front(), begin));
      end = {begin};
      return tiles.begin < begin;
    });
  });
  when(equal(workgroup.getThreadIndex(), 0), [&] {
    (list + kMaskedCountWord).store(masked.front());
    (list + kCountWord).store(masked.front() + full.front());
  });
}

void TileLists::passScalars(Launch &launch, const LocalAttention &attention) {
  capacity =
      launch.passScalar(attention.wave->tileCount).to(lists.start.element);
  firstListed = launch.passScalar(attention.wave->firstRow);
}

static bool whereReadsHead(const LocalAttention &attention) {
  Block *where = attention.variant.where;
  return where && !where->getArgument(kPairHead).use_empty();
}

Value TileLists::emitLists(Launch &user,
                           const LocalAttention &attention) const {
  ImplicitLocOpBuilder &host = user.getHost();
  const Wave &wave = *attention.wave;
  auto count = [&](Value set) { return getCount(host, set); };
  int64_t tileSize = wave.getColumns().tileSize;
  Expr batches = count(attention.batches);
  Expr heads = sharing == Heads::All
                   ? batches.like(1)
                   : count(sharing == Heads::Each ? attention.heads
                                                  : attention.keyHeads);
  // Only the host sees whether a mask has the stride 0 along the heads.
  bool mayShare = sharing != Heads::All && !whereReadsHead(attention);
  Expr isShared = mayShare ? wave.mask->isSharedByHeads()
                           : Expr::constant(host, host.getI1Type(), 0);
  heads = select(isShared, min(heads, 1), heads);
  Expr blocks = divideUp(wave.rowCount, blockRows);
  Value buffer = user.allocateWords(
      {batches, heads, blocks,
       kHeaderWords + wave.tileCount * (wave.visits ? 2 : 1)});

  Launch launch = user.createHelper(KernelKind::Scan);
  DeviceArray all = launch.passArray(buffer, ATTN_RT_WRITE);
  Geometry geometry(launch, attention);
  Expr blocksPerHead = launch.passScalar(blocks);
  Expr firstRow = launch.passScalar(wave.firstRow),
       levels = launch.passScalar(wave.levels);
  Expr room = launch.passScalar(wave.tileCount).to(host.getI32Type());
  launch.coverRows(batches, heads * blocks, blocks.like(1),
                   Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock own = launch.getRowBlock();
  Expr head = own.head / blocksPerHead, block = own.head % blocksPerHead;
  auto [firstHead, endHead] = sharing == Heads::Group
                                  ? geometry.getQueryHeads(head)
                                  : std::pair(head, head + 1);
  if (mayShare) {
    // The first K/V head may have no query head on this rank.
    Expr zero = heads.like(0);
    Expr servesAll = 0 < launch.passScalar(select(isShared, zero + 1, zero));
    endHead = select(servesAll, firstHead + 1, endHead);
  }
  Mask<Expr> mask = geometry.getMask(geometry.sequences.get(own.batch));
  Expr first = firstRow + block * blockRows, last = first + (blockRows - 1);
  TileRange<Expr> tiles =
      wave.rowsAreKeys
          ? mask.getQueryTiles(first, last, tileSize)
          : mask.getKeyTiles(first, min(last, geometry.queries.count - 1),
                             tileSize);
  TileSpan rows = TileSpan::of(first / blockRows);
  auto classify = [&](TileSpan columns) {
    return classifyTiles(workgroup, geometry, own.batch, firstHead, endHead,
                         wave.rowsAreKeys ? columns : rows,
                         wave.rowsAreKeys ? rows : columns);
  };
  ListWriter(workgroup, all.at({own.batch, head, block, head.like(0)}), room,
             toUniform(workgroup, tiles), classify)
      .write(levels);
  launch.finish("attention_list_tiles");
  if (wave.visits)
    numberTurns(user, wave, buffer);
  return buffer;
}

TileLists::TileLists(Launch &launch, const LocalAttention &attention)
    : blockRows(attention.wave->getRows().tileSize) {
  // A block that has several heads of a group walks one list for them all.
  if (!whereReadsHead(attention) && !attention.scannedMask)
    sharing = Heads::All;
  else if (attention.wave->rowsAreKeys || launch.getShape().packsHeads())
    sharing = Heads::Group;
  else
    sharing = Heads::Each;
  Value buffer = emitLists(launch, attention);
  if (attention.scannedMask) {
    lists = launch.passView(broadcastSingles(launch.getHost(), buffer),
                            ATTN_RT_READ);
  } else {
    lists = launch.passArray(buffer, ATTN_RT_READ);
  }
}

TileList TileLists::get(Workgroup &workgroup, Expr batch, Expr head,
                        Expr keyHead, Expr firstRow) const {
  Expr zero = batch.like(0);
  Expr owner = sharing == Heads::All    ? zero
               : sharing == Heads::Each ? head
                                        : keyHead;
  Pointer words =
      lists.at({batch, owner, (firstRow - firstListed) / blockRows, zero});
  auto readHeader = [&](int64_t word) {
    return workgroup.toUniform(words.read(zero.like(word)));
  };
  return {words, capacity, readHeader(kMaskedCountWord),
          readHeader(kCountWord)};
}
