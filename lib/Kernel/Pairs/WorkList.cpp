//===- WorkList.cpp - Equal shares of sequences that differ ---------------===//

#include "WorkList.h"

#include "Geometry.h"
#include "Pieces.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// Blocks are ordered by classes, each half as long as the one before.
constexpr int64_t kClasses = 4;
/// Shorter pieces would spend their time starting and ending.
constexpr int64_t kShortestPiece = 256;
/// The finest budget gives each unit at least so many pieces in turn.
constexpr int64_t kTurns = 6;
/// The budgets that are tried, in tenths of the finest. Some lie just above
/// what fills the units once, twice, three or four times.
constexpr int64_t kBudgets[] = {75, 64, 48, 32, 22, 16, 10};
/// Under `deterministic`, only a sequence's own lengths decide its pieces. The
/// limits bound the workspace.
constexpr int64_t kFixedPiece = 1024, kMaxFixedPieces = 16, kMaxCutQueries = 4;
/// At most so many workgroups write the list. Each reads all lengths.
constexpr int64_t kMaxWriters = 256;
/// A workgroup checks about so many entries of a table.
constexpr int64_t kEntriesPerShare = 1024, kMaxShares = 16;

namespace {
/// What follows from the request alone. The `Expr`s are host values.
struct Extents {
  Extents(KernelModule &kernels, ImplicitLocOpBuilder &host,
          const LocalAttention &attention, const WorkRequest &request);

  /// A bound on the blocks of `size` rows.
  Expr countBlocks(int64_t size) const {
    return matrices * min(rows, rows / size + sequences);
  }

  Tiling tiling;
  bool rowsAreKeys;
  /// `rows` are those of one matrix, in all sequences.
  Expr sequences, packedHeads, matrices, rows;
  /// Into how many of the finest budgets the work is divided.
  Expr units, shares;
  /// So many blocks share a unit.
  int64_t depth;
};

/// How a sequence is listed. All are i64s.
struct Plan {
  Sequence sequence;
  /// Of one matrix. `walk` counts the columns of the longest block.
  Expr rows, blocks, walk;
  Expr pieces = {}, sizeClass = {};
};

/// Numbers of entries: of the blocks in each class, of the merges, and of the
/// partial rows.
using Tally = SmallVector<Expr>;
constexpr int64_t kMerges = kClasses, kPartialRows = kClasses + 1;

class Lister {
public:
  Lister(Launch &launch, const LocalAttention &attention,
         const WorkRequest &request, const Extents &extents,
         const WorkList &list);

  void emit();

private:
  Plan measure(Expr index) const;
  Expr countPieces(const Plan &plan, Expr limit) const;
  Plan plan(Expr index) const;
  void addTo(MutableArrayRef<Expr> tally, const Plan &plan,
             Expr isCounted) const;
  Expr sumOverThreads(Expr value) const {
    return workgroup.foldTeam(value, workgroup.getThreadCount(),
                              std::plus<Expr>());
  }
  /// `work` counts the columns that all blocks walk over.
  void chooseBudget(Expr work);
  /// Sets the budget, and returns whether the call's tensors are valid.
  Expr survey();
  void listSequences(Expr begin, Expr end, Expr isValid);
  void listBlocks(const Plan &plan, const Tally &next);
  void listMerges(const Plan &plan, const Tally &next);
  /// `block` numbers those of `size` rows.
  ListedBlock describe(const Plan &plan, const Tally &next, Expr matrix,
                       Expr block, int64_t size, Expr piece) const;

  Launch &launch;
  Workgroup &workgroup;
  const LocalAttention &attention;
  const WorkRequest &request;
  const Extents &extents;
  DeviceBlockList blocks;
  std::optional<DeviceBlockList> merges;
  Sequences sequences;
  /// As in `Extents` and `WorkRequest`, but the kernel's.
  Expr count, packedHeads, matrices, units, shares, leastQueries, mostQueries;
  /// The most columns that a block may walk over, and that one does.
  Expr budget, longest;
};
} // namespace

Extents::Extents(KernelModule &kernels, ImplicitLocOpBuilder &host,
                 const LocalAttention &attention, const WorkRequest &request)
    : rowsAreKeys(request.shape.kind == KernelKind::KeyGradients) {
  std::unique_ptr<Workgroup> workgroup =
      kernels.getBackend().createWorkgroup(host.getLoc(), request.shape);
  tiling = workgroup->getTiling();
  Expr entries = getCount(host, attention.batches);
  sequences = attention.countSequences(host);
  if (attention.isRagged())
    sequences = sequences + 2 * entries;
  packedHeads = request.packedHeads.value_or(entries.like(1));
  matrices =
      getCount(host, rowsAreKeys ? attention.keyHeads : attention.heads) /
      packedHeads;
  rows = entries * packedHeads *
         getCount(host, rowsAreKeys ? attention.keys : attention.queries);
  // The time of a single warp varies with that of its loads.
  depth = workgroup->countPerUnit() * (tiling.warps == 1 ? 2 : 1);
  units = countUnits(host);
  shares = units * max(kTurns, depth);
}

Lister::Lister(Launch &launch, const LocalAttention &attention,
               const WorkRequest &request, const Extents &extents,
               const WorkList &list)
    : launch(launch), workgroup(launch.getWorkgroup()), attention(attention),
      request(request), extents(extents),
      blocks(launch.passArray(list.blocks.buffer, ATTN_RT_WRITE).start),
      sequences(launch, attention) {
  if (list.merges)
    merges.emplace(launch.passArray(list.merges->buffer, ATTN_RT_WRITE).start);
  sequences.passScalars(launch);
  count = launch.passScalar(extents.sequences);
  packedHeads = launch.passScalar(extents.packedHeads);
  matrices = launch.passScalar(extents.matrices);
  units = launch.passScalar(extents.units);
  shares = launch.passScalar(extents.shares);
  auto passLimit = [&](std::optional<Expr> limit, int64_t otherwise) {
    return launch.passScalar(limit.value_or(extents.rows.like(otherwise)));
  };
  leastQueries = passLimit(request.leastQueries, 0);
  mostQueries = passLimit(request.mostQueries, INT64_MAX);
}

Plan Lister::measure(Expr index) const {
  Sequence sequence = sequences.get(index);
  Mask<Expr> mask(sequences.getBand(sequence), sequence.queries.rows,
                  sequence.keys.rows);
  Expr zero = index.like(0), queries = sequence.queries.rows.count,
       length = sequence.queries.length;
  Expr rows = select(
      (leastQueries <= length) & (length <= mostQueries),
      extents.rowsAreKeys ? sequence.keys.stored : queries * packedHeads, zero);
  // Early keys and late queries meet the most.
  int64_t size = extents.tiling.rows;
  Expr walk = extents.rowsAreKeys
                  ? mask.getQueryEnd(clampTo(rows - 1, size - 1)) -
                        mask.getQueryBegin(zero)
                  : mask.getKeyEnd(max(queries - 1, 0)) -
                        mask.getKeyBegin(max(rows - size, 0) / packedHeads);
  return {sequence, rows, divideUp(rows, size), max(walk, 0)};
}

Expr Lister::countPieces(const Plan &plan, Expr limit) const {
  Expr one = limit.like(1);
  if (!merges)
    return one;
  if (!attention.isDeterministic)
    return max(divideUp(plan.walk, limit), 1);
  return select(plan.sequence.queries.length <= kMaxCutQueries,
                min(max(plan.walk / kFixedPiece, 1), kMaxFixedPieces), one);
}

void Lister::chooseBudget(Expr work) {
  Expr zero = work.like(0), finest = divideUp(work, shares);
  SmallVector<Expr> limits;
  for (int64_t tenths : ArrayRef(kBudgets).take_back(
           merges && !attention.isDeterministic ? std::size(kBudgets) : 1))
    limits.push_back(max(divideUp(finest * tenths, 10), kShortestPiece));
  SmallVector<Expr> counts(limits.size(), zero), times = counts, tops = counts;
  workgroup.shareLoop(zero, count, {&counts, &times, &tops}, [&](Expr index) {
    Plan each = measure(index);
    Expr rows = min(each.rows, extents.tiling.rows);
    for (auto [limit, blockCount, time, top] :
         llvm::zip_equal(limits, counts, times, tops)) {
      Expr pieces = countPieces(each, limit), own = each.blocks * pieces;
      Expr length = select(0 < own, each.walk / pieces, zero);
      blockCount = blockCount + own;
      time = time + own * (length + kBlockOverhead +
                           select(1 < pieces, rows * kRowOverhead, zero));
      top = max(top, length);
    }
  });
  // The busiest unit has a whole number of blocks, or else the longest.
  Expr best = work.like(INT64_MAX);
  budget = longest = zero;
  for (auto [limit, blockCount, time, top] :
       llvm::zip_equal(limits, counts, times, tops)) {
    Expr all = max(sumOverThreads(blockCount), 1);
    top = workgroup.foldTeam(top, workgroup.getThreadCount(),
                             [](Expr a, Expr b) { return max(a, b); });
    Expr end =
        max(divideUp(all * matrices, units) * (sumOverThreads(time) / all),
            (top + kBlockOverhead) * extents.depth);
    // The estimate is rough, and more pieces cost bytes, so they must win by
    // 3%.
    Expr wins = end + end / 32 < best;
    budget = select(wins, limit, budget);
    longest = select(wins, top, longest);
    best = select(wins, end, best);
  }
}

Plan Lister::plan(Expr index) const {
  Plan plan = measure(index);
  plan.pieces = countPieces(plan, budget);
  plan.sizeClass = index.like(0);
  for (int64_t halvings : llvm::seq<int64_t>(1, kClasses))
    plan.sizeClass = select((plan.walk << halvings) <= longest * plan.pieces,
                            index.like(halvings), plan.sizeClass);
  return plan;
}

void Lister::addTo(MutableArrayRef<Expr> tally, const Plan &plan,
                   Expr isCounted) const {
  auto add = [&](int64_t counter, Expr condition, Expr perMatrix) {
    Expr &sum = tally[counter];
    sum = select(isCounted & condition,
                 sum + (perMatrix * matrices).to(sum.getType()), sum);
  };
  for (int64_t sizeClass : llvm::seq(kClasses))
    add(sizeClass, equal(plan.sizeClass, sizeClass), plan.blocks * plan.pieces);
  if (!merges)
    return;
  add(kMerges, 1 < plan.pieces, divideUp(plan.rows, request.mergedRows));
  add(kPartialRows, 1 < plan.pieces, plan.rows * plan.pieces);
}

Expr Lister::survey() {
  ImplicitLocOpBuilder &builder = workgroup.getBuilder();
  const char *const messages[] = {kOffsetsOutside, kSequenceTooLong,
                                  kPageOutside};
  SmallVector<Expr> work{count.like(0)},
      faults(std::size(messages), workgroup.getBoolean(false));
  workgroup.shareLoop(count.like(0), count, {&work, &faults}, [&](Expr index) {
    Plan plan = measure(index);
    work = {work[0] + plan.blocks * plan.walk};
    faults = {faults[0] | sequences.hasBadOffsets(index),
              faults[1] | sequences.isTooLong(index),
              faults[2] | sequences.lacksPages(plan.sequence)};
  });
  Expr isFaulty = workgroup.getBoolean(false);
  for (auto [fault, message] : llvm::zip_equal(faults, messages)) {
    launch.failIf(fault, builder.getLoc(), message);
    isFaulty = isFaulty | fault;
  }
  chooseBudget(sumOverThreads(work.front()) * matrices);
  return equal(sumOverThreads(isFaulty.toUnsigned(builder.getI32Type())), 0);
}

ListedBlock Lister::describe(const Plan &plan, const Tally &next, Expr matrix,
                             Expr block, int64_t size, Expr piece) const {
  Expr first = block * size;
  const Sequence::Side &side = plan.sequence.get(extents.rowsAreKeys);
  return {{plan.sequence.index, matrix, first, min(plan.rows - first, size),
           piece, side.origin.value_or(first.like(0))},
          plan.pieces,
          next[kPartialRows].to(first.getType()) +
              (matrix * plan.rows + first) * plan.pieces + piece};
}

void Lister::listBlocks(const Plan &plan, const Tally &next) {
  Expr start = next.front();
  for (int64_t sizeClass : llvm::seq<int64_t>(1, kClasses))
    start = select(equal(plan.sizeClass, sizeClass), next[sizeClass], start);
  // The longest blocks of as many heads as fit the cache come first. Where
  // blocks add to dQ in turn, a few heads keep them from waiting.
  constexpr int64_t kLeastHeads = 4;
  Expr cached = launch.getBackend().getSharedCacheBytes() /
                request.shape.getPairBytes() / max(plan.walk, 1);
  Expr section = max(min(max(cached, kLeastHeads), matrices), 1);
  Expr perMatrix = plan.blocks * plan.pieces;
  workgroup.shareLoop(count.like(0), matrices * perMatrix, {}, [&](Expr index) {
    Expr firstMatrix = index / (section * perMatrix) * section,
         size = min(section, matrices - firstMatrix),
         inSection = index - firstMatrix * perMatrix;
    Expr place = inSection / size, block = place / plan.pieces;
    blocks.write(start + index.to(start.getType()),
                 describe(plan, next, firstMatrix + inSection % size,
                          extents.rowsAreKeys ? block : plan.blocks - 1 - block,
                          extents.tiling.rows, place % plan.pieces));
  });
}

void Lister::listMerges(const Plan &plan, const Tally &next) {
  Expr zero = count.like(0),
       perMatrix = divideUp(plan.rows, request.mergedRows);
  workgroup.shareLoop(
      zero, select(1 < plan.pieces, matrices * perMatrix, zero), {},
      [&](Expr index) {
        merges->write(next[kMerges] + index.to(next[kMerges].getType()),
                      describe(plan, next, index / perMatrix, index % perMatrix,
                               request.mergedRows, zero));
      });
}

void Lister::listSequences(Expr begin, Expr end, Expr isValid) {
  Expr zero = workgroup.getInteger(0), always = workgroup.getBoolean(true);
  Tally all(kPartialRows + 1, zero), next = all;
  workgroup.shareLoop(count.like(0), count, {&all, &next}, [&](Expr index) {
    Plan each = plan(index);
    addTo(all, each, always);
    addTo(next, each, index < begin);
  });
  for (Expr &earlier : next)
    earlier = sumOverThreads(earlier);
  Expr total = zero;
  for (int64_t sizeClass : llvm::seq(kClasses)) {
    next[sizeClass] = next[sizeClass] + total;
    total = total + sumOverThreads(all[sizeClass]);
  }
  Expr mergeCount = sumOverThreads(all[kMerges]);
  // After a fault, the lists might not have the room.
  when(equal(begin, 0) & equal(workgroup.getThreadIndex(), 0), [&] {
    blocks.writeCount(select(isValid, total, zero));
    if (merges)
      merges->writeCount(select(isValid, mergeCount, zero));
  });
  loop(begin, select(isValid, end, begin), {&next}, [&](Expr index) {
    Plan own = plan(index);
    listBlocks(own, next);
    if (merges)
      listMerges(own, next);
    addTo(next, own, always);
  });
}

void Lister::emit() {
  ImplicitLocOpBuilder &host = launch.getHost();
  bool isParallel = launch.getBackend().isManyThreaded();
  Expr one = extents.rows.like(1), entries = max(extents.sequences, 1);
  Value table = attention.variant.clauses.get(Clause::Pages);
  Expr tableShares =
      table && isParallel
          ? min(getSize(host, table, 1) / kEntriesPerShare + 1, kMaxShares)
          : one;
  Expr each =
           launch.passScalar(divideUp(entries, isParallel ? kMaxWriters : 1)),
       shareCount = launch.passScalar(tableShares);
  launch.coverRows(entries, tableShares, one, Launch::Order::FirstRowsFirst);

  RowBlock own = launch.getRowBlock();
  if (table)
    when(own.batch < count, [&] {
      Plan checked = measure(own.batch);
      when(0 < checked.rows, [&] {
        launch.failIf(sequences.hasBadPage(workgroup, checked.sequence,
                                           own.head, shareCount),
                      host.getLoc(), kPageOutside);
      });
    });
  Expr begin = own.batch * each;
  when(equal(own.head, 0) & (begin < max(count, 1)),
       [&] { listSequences(begin, min(begin + each, count), survey()); });
  launch.finish("attention_schedule");
}

WorkList::WorkList(KernelModule &kernels, ImplicitLocOpBuilder &host,
                   const LocalAttention &attention,
                   const WorkRequest &request) {
  Extents extents(kernels, host, attention, request);
  int64_t size = extents.tiling.rows;
  Expr capacity = extents.countBlocks(size);
  partialRows = capacity.like(0);
  if (request.mergedRows != 0) {
    Expr keys = attention.countKeys(host);
    if (attention.isDeterministic) {
      Expr pieces = min(keys / kFixedPiece, kMaxFixedPieces),
           rows = kMaxCutQueries * extents.packedHeads;
      partialRows = extents.matrices * pieces *
                    min(extents.rows, extents.sequences * rows);
      capacity = capacity + extents.matrices * pieces * extents.sequences *
                                divideUp(rows, size);
    } else {
      // Each piece but a block's last uses up a budget.
      Expr more = (divideUp(max(keys, 1), kShortestPiece) - 1);
      Expr added = min(extents.shares, capacity * more);
      partialRows =
          min(2 * added * size, extents.matrices * extents.rows * (more + 1));
      capacity = capacity + added;
    }
    merges = BlockList::allocate(host, extents.countBlocks(request.mergedRows),
                                 attention.isRagged(), /*hasPieces=*/false);
  }
  Expr largest =
      max(max(extents.matrices * extents.rows, partialRows), capacity);
  CheckOp::create(host, "a rank's number of rows in all heads", largest,
                  largest.like(0), largest.like(INT32_MAX));
  blocks = BlockList::allocate(host, capacity, attention.isRagged(),
                               merges.has_value());
  Launch launch(
      kernels, host,
      KernelShape::withoutProducts(KernelKind::RowPass, host.getF32Type()));
  Lister(launch, attention, request, extents, *this).emit();
}

void WorkList::release(ImplicitLocOpBuilder &host) const {
  memref::DeallocOp::create(host, blocks.buffer);
  if (merges)
    memref::DeallocOp::create(host, merges->buffer);
}
