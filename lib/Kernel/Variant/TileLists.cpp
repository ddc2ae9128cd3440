//===- TileLists.cpp - The tiles that segments and where leave ------------===//

#include "TileLists.h"

#include "TileClassifier.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kMaskedCountWord = 0, kCountWord = 1, kHeaderWords = 2;

static Expr locateFull(Expr capacity, Expr index) {
  return kHeaderWords + capacity - 1 - index;
}

Expr TileList::get(Expr step) const {
  return words.read(select(step < maskedCount, kHeaderWords + step,
                           locateFull(capacity, step - maskedCount)));
}

/// One warp or thread classifies `tiles` and fills `list`.
static void fillList(Workgroup &workgroup, Pointer list, Expr capacity,
                     TileRange<Expr> tiles,
                     function_ref<TileClassifier::Verdict(Expr)> classify) {
  int64_t threads = workgroup.getThreadCount();
  Expr thread = workgroup.getThreadIndex(), zero = thread.like(0);
  SmallVector<Expr> masked{zero}, full{zero};
  loop(zero, divideUp(tiles.end - tiles.begin, threads), {&masked, &full},
       [&](Expr round) {
         Expr tile = tiles.end - 1 - round * threads - thread;
         TileClassifier::Verdict verdict = classify(max(tile, tiles.begin));
         Expr isVisited = (tiles.begin <= tile) & verdict.mayAllowSome;
         Expr isFull = isVisited & verdict.allowsAll &
                       (tiles.fullBegin <= tile) & (tile < tiles.fullEnd);
         auto takePlace = [&](Expr &count, Expr isOfKind) {
           Workgroup::Tally tally = workgroup.countThreads(isOfKind);
           return std::exchange(count, count + tally.total) + tally.before;
         };
         Expr ifMasked =
             kHeaderWords + takePlace(masked.front(), isVisited ^ isFull);
         Expr ifFull = locateFull(capacity, takePlace(full.front(), isFull));
         when(isVisited,
              [&] { (list + select(isFull, ifFull, ifMasked)).store(tile); });
       });
  when(equal(thread, 0), [&] {
    (list + kMaskedCountWord).store(masked.front());
    (list + kCountWord).store(masked.front() + full.front());
  });
}

Expr TileLists::countTiles(Launch &launch,
                           const LocalAttention &attention) const {
  Expr columns = getCount(launch.getHost(),
                          rowsAreKeys ? attention.queries : attention.keys);
  return max(divideUp(columns, launch.getWorkgroup().getPlan().columns), 1);
}

void TileLists::passScalars(Launch &launch, const LocalAttention &attention) {
  capacity =
      launch.passScalar(countTiles(launch, attention)).to(lists.start.element);
}

Value TileLists::emitLists(Launch &user,
                           const LocalAttention &attention) const {
  ImplicitLocOpBuilder &host = user.getHost();
  auto count = [&](Value set) { return getCount(host, set); };
  int64_t tileSize = user.getWorkgroup().getPlan().columns;
  Expr batches = count(attention.batches);
  Expr heads = sharing == Heads::All
                   ? batches.like(1)
                   : count(sharing == Heads::Each ? attention.heads
                                                  : attention.keyHeads);
  Expr blocks = divideUp(
      count(rowsAreKeys ? attention.keys : attention.queries), blockRows);
  Expr tileCount = countTiles(user, attention);
  Value buffer =
      user.allocateWords({batches, heads, blocks, kHeaderWords + tileCount});

  Launch launch = user.createHelper(KernelKind::Scan);
  DeviceArray all = launch.passArray(buffer, ATTN_RT_WRITE);
  TileClassifier classifier(launch, attention,
                            rowsAreKeys ? TileSizes{tileSize, blockRows}
                                        : TileSizes{blockRows, tileSize});
  Geometry geometry(launch, attention);
  Expr blocksPerHead = launch.passScalar(blocks);
  Expr room = launch.passScalar(tileCount).to(host.getI32Type());
  launch.coverRows(batches, heads * blocks, blocks.like(1),
                   Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock own = launch.getRowBlock();
  Expr head = own.head / blocksPerHead, block = own.head % blocksPerHead;
  auto [firstHead, endHead] = sharing == Heads::Group
                                  ? geometry.getQueryHeads(head)
                                  : std::pair(head, head + 1);
  Mask<Expr> mask = geometry.getMask(own.batch);
  Expr first = block * blockRows, last = first + (blockRows - 1);
  TileRange<Expr> tiles =
      rowsAreKeys ? mask.getQueryTiles(first, last, tileSize)
                  : mask.getKeyTiles(
                        first, min(last, geometry.queries.count - 1), tileSize);
  fillList(workgroup, all.at({own.batch, head, block, head.like(0)}), room,
           toUniform(workgroup, tiles), [&](Expr index) {
             Expr tile = index.to(block.getType());
             return classifier.classify(geometry, own.batch, firstHead, endHead,
                                        rowsAreKeys ? tile : block,
                                        rowsAreKeys ? block : tile);
           });
  launch.finish("attention_list_tiles");
  return buffer;
}

TileLists::TileLists(Launch &launch, const LocalAttention &attention) {
  KernelKind kind = launch.getShape().kind;
  rowsAreKeys = kind == KernelKind::KeyGradients;
  // A decoding kernel's blocks have the heads of a group, and share one list.
  bool decodes = kind == KernelKind::Decoding;
  blockRows =
      decodes ? kMaxDecodingQueries : launch.getWorkgroup().getPlan().rows;
  Block *where = attention.variant.where;
  if (!where || where->getArgument(kPairHead).use_empty())
    sharing = Heads::All;
  else
    sharing = rowsAreKeys || decodes ? Heads::Group : Heads::Each;
  lists = launch.passArray(emitLists(launch, attention), ATTN_RT_READ);
}

TileList TileLists::get(Workgroup &workgroup, Expr batch, Expr head,
                        Expr keyHead, Expr firstRow) const {
  Expr zero = batch.like(0);
  Expr owner = sharing == Heads::All    ? zero
               : sharing == Heads::Each ? head
                                        : keyHead;
  Pointer words = lists.at({batch, owner, firstRow / blockRows, zero});
  auto readHeader = [&](int64_t word) {
    return workgroup.toUniform(words.read(zero.like(word)));
  };
  return {words, capacity, readHeader(kMaskedCountWord),
          readHeader(kCountWord)};
}
