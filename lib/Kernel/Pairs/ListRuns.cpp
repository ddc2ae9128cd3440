//===- ListRuns.cpp - From the entries of key_blocks to runs --------------===//
//
// For groups of queries, one kernel joins the lists of each. For groups of
// keys, the lists are transposed by a counting sort, which keeps the queries in
// order. Neither takes atomics: a workgroup goes through its lists one at a
// time, and the entries of one list are distinct.
//
//===----------------------------------------------------------------------===//

#include "Gathering.h"

#include "Geometry.h"
#include "Kernel/Core/Items.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

namespace {

/// The host's values for one plan.
struct Scratch {
  Scratch(KernelModule &kernels, ImplicitLocOpBuilder &host,
          const LocalAttention &attention, const GatherPlan &plan,
          Expr listHeads);

  /// The units of both sides, and the entries of a list.
  Expr lists, keyUnits, width;
  Expr listHeads, chunks;
  /// By batch entry, head of the lists and chunk. For each unit of keys,
  /// `stamps` has the last entry that named it, counted from 1. `words` has the
  /// bits of the lists that did, or else the counts of runs.
  Value stamps, words;
};

struct Run {
  /// i32s.
  Expr first, count, bits;
  Expr isFull;
};

/// The work of one workgroup, which has a chunk of the lists. Indices are i64s.
class Lister {
public:
  Lister(Launch &launch, const LocalAttention &attention,
         const GatherPlan &plan, const Scratch &scratch);

  void listKeys();
  /// Counts the runs, or else writes them.
  void listQueries(bool writes);

private:
  /// Visits the chunk's share of `count` things.
  void forEachOwn(Expr count, function_ref<void(Expr)> visit) const;
  void clear(Pointer table, Expr count) const;

  /// Calls `visit` with the unit of keys that an entry names, if the rank has
  /// it.
  void withUnit(Expr list, Expr entry, const Carried &carried,
                function_ref<void(Expr)> visit) const;
  Expr getStamp(Expr list, Expr entry) const {
    return (list * width + entry + 1).to(stamps.element);
  }
  Expr isStampedSince(Expr unit, Expr list) const {
    return getStamp(list, list.like(0)) <= (stamps + unit).load();
  }
  /// `prepare` sees each unit before its stamp is replaced.
  void stamp(Expr list, function_ref<void(Expr)> prepare = nullptr);

  /// Calls `visit` with what the mask leaves of a unit of columns, if anything.
  void withRun(const RowGroup &group, Expr unit, Expr bits,
               const Carried &carried,
               function_ref<void(const Run &)> visit) const;
  void write(Expr index, const Run &run) const;
  Pointer getBounds(Expr group) const {
    return bounds.at({batch, head, group, group.like(0)});
  }

  Launch &launch;
  Workgroup &workgroup;
  const GatherPlan &plan;
  DeviceArray entries, bounds, runs, allStamps, allWords;
  Geometry geometry;
  /// As in `Scratch`, but the kernel's.
  Expr lists, keyUnits, width, chunks, groups;
  Expr batch, head, chunk;
  Pointer stamps, words;
};

} // namespace

static Expr countKeyUnits(ImplicitLocOpBuilder &host,
                          const LocalAttention &attention) {
  int64_t size = attention.variant.keyBlocks->keys;
  return size == 1 ? attention.countKeys(host)
                   : divideUp(attention.getKeyLength(host), size);
}

Scratch::Scratch(KernelModule &kernels, ImplicitLocOpBuilder &host,
                 const LocalAttention &attention, const GatherPlan &plan,
                 Expr listHeads)
    : keyUnits(countKeyUnits(host, attention)), listHeads(listHeads) {
  Value given = attention.variant.clauses.get(Clause::KeyBlocks);
  lists = getSize(host, given, kRowDim);
  width = getSize(host, given, kFeatureDim);
  // A chunk has about as many entries as its tables have words, so that they
  // take no more memory or time than the lists. A sequence's keys take more.
  constexpr int64_t kChunksPerUnit = 8;
  Expr matrices = max(plan.batches * listHeads, 1);
  chunks = max(lists * width / max(keyUnits, 1),
               attention.countSequences(host) / max(plan.batches, 1));
  chunks = min(chunks, divideUp(countUnits(host) * kChunksPerUnit, matrices));
  chunks = max(min(chunks, plan.rowsAreKeys ? lists : plan.groups), 1);

  if (plan.rowsAreKeys)
    keyUnits = plan.groups * plan.groupUnits;
  auto allocateTables = [&](Expr count) {
    return allocate(host, {plan.batches, listHeads, chunks, count},
                    host.getI32Type());
  };
  stamps = allocateTables(keyUnits);
  words = allocateTables(plan.rowsAreKeys      ? 2 * plan.groups
                         : plan.groupUnits > 1 ? keyUnits
                                               : width.like(0));
}

Lister::Lister(Launch &launch, const LocalAttention &attention,
               const GatherPlan &plan, const Scratch &scratch)
    : launch(launch), workgroup(launch.getWorkgroup()), plan(plan),
      entries(launch.passBroadcastView(
          attention.variant.clauses.get(Clause::KeyBlocks))),
      bounds(launch.passArray(plan.bounds, ATTN_RT_READ | ATTN_RT_WRITE)),
      runs(launch.passArray(plan.runs, ATTN_RT_WRITE)),
      allStamps(launch.passArray(scratch.stamps, ATTN_RT_WRITE)),
      allWords(launch.passArray(scratch.words, ATTN_RT_READ | ATTN_RT_WRITE)),
      geometry(launch, attention), lists(launch.passScalar(scratch.lists)),
      keyUnits(launch.passScalar(scratch.keyUnits)),
      width(launch.passScalar(scratch.width)),
      chunks(launch.passScalar(scratch.chunks)),
      groups(launch.passScalar(plan.groups)) {
  launch.coverRows(plan.batches, scratch.listHeads, plan.batches.like(1),
                   Launch::Order::FirstRowsFirst);
  launch.cutIntoPieces(scratch.chunks);
  RowBlock block = launch.getRowBlock();
  batch = block.batch;
  head = block.head;
  chunk = block.piece->toUnsigned(batch.getType());
  stamps = allStamps.at({batch, head, chunk, chunk.like(0)});
  words = allWords.at({batch, head, chunk, chunk.like(0)});
  // With one unit in a group, a stamp is only read after it is written.
  if (plan.groupUnits > 1)
    clear(stamps, keyUnits);
}

void Lister::forEachOwn(Expr count, function_ref<void(Expr)> visit) const {
  loop(count * chunk / chunks, count * (chunk + 1) / chunks, visit);
}

void Lister::clear(Pointer table, Expr count) const {
  workgroup.shareLoop(count.like(0), count, {}, [&](Expr index) {
    (table + index).store(workgroup.getInteger(0));
  });
  workgroup.awaitPanels();
}

void Lister::withUnit(Expr list, Expr entry, const Carried &carried,
                      function_ref<void(Expr)> visit) const {
  Expr given = entries.read({batch, head, list, entry}).to(list.getType()),
       unit = given;
  Expr isHeld = (0 <= given) & (given < keyUnits);
  if (geometry.attention.variant.keyBlocks->keys == 1) {
    unit = geometry.keys.countBelow(given);
    isHeld = unit < geometry.keys.countBelow(given + 1);
  }
  when(isHeld, carried, [&] { visit(unit); });
}

void Lister::stamp(Expr list, function_ref<void(Expr)> prepare) {
  auto forEachEntry = [&](function_ref<void(Expr, Expr)> visit) {
    workgroup.shareLoop(width.like(0), width, {}, [&](Expr entry) {
      withUnit(list, entry, {},
               [&](Expr unit) { visit(unit, getStamp(list, entry)); });
    });
    workgroup.awaitPanels();
  };
  forEachEntry([&](Expr unit, Expr own) {
    if (prepare)
      prepare(unit);
    (stamps + unit).store(own);
  });
  forEachEntry([&](Expr unit, Expr own) {
    launch.failIf(equal((stamps + unit).load(), own) ^ 1,
                  launch.getHost().getLoc(), kRepeatedEntry);
  });
}

void Lister::withRun(const RowGroup &group, Expr unit, Expr bits,
                     const Carried &carried,
                     function_ref<void(const Run &)> visit) const {
  Mask<Expr> mask = geometry.getMask(group.sequence);
  auto getBegin = [&](Expr row) {
    return plan.rowsAreKeys ? mask.getQueryBegin(row) : mask.getKeyBegin(row);
  };
  auto getEnd = [&](Expr row) {
    return plan.rowsAreKeys ? mask.getQueryEnd(row) : mask.getKeyEnd(row);
  };
  Expr last = max(group.end - 1, 0),
       lastThatExists =
           clampTo(group.sequence.get(plan.rowsAreKeys).rows.count - 1, last);
  Units columns = plan.getColumns(geometry);
  Expr first = max(columns.getFirstRow(unit), getBegin(group.begin)),
       end = min(columns.getFirstRow(unit + 1), getEnd(lastThatExists));
  Expr isAny = (group.begin < group.end) & (first < end) &
               (geometry.sequences.lacksPages(group.sequence) ^ 1);
  when(isAny, carried, [&] {
    Expr isFull = equal(end - first, plan.columnUnit) &
                  (getBegin(last) <= first) & (end <= getEnd(group.begin)) &
                  workgroup.getBoolean(!geometry.attention.hasCondition());
    if (plan.groupUnits > 1) {
      auto getBit = [&](Expr row) {
        return 1 << plan.getRows(geometry).find(row) % plan.groupUnits;
      };
      Expr all = (2 * getBit(last) - getBit(group.begin)).to(bits.getType());
      isFull = isFull & equal(bits & all, all);
    }
    visit({first.to(bits.getType()), (end - first).to(bits.getType()), bits,
           isFull});
  });
}

void Lister::write(Expr index, const Run &run) const {
  Pointer place = runs.at(
      {batch, head, index.toUnsigned(batch.getType()) * plan.countRunWords()});
  place.store(run.first);
  if (plan.columnUnit > 1)
    (place + 1).store(run.count);
  if (plan.groupUnits > 1)
    (place + (plan.countRunWords() - 1)).store(run.bits);
}

/// The last entry of a group that names a unit gives its run. Each thread takes
/// a slice of the entries, so the runs keep their order on any device.
void Lister::listKeys() {
  const LocalAttention &attention = geometry.attention;
  if (attention.variant.clauses.locatesSequences())
    geometry.sequences.checkAll(launch);
  Type i32 = stamps.element;
  Expr zero = workgroup.getInteger(0),
       thread = workgroup.getThreadIndex().to(batch.getType());
  bool hasBits = plan.groupUnits > 1;
  forEachOwn(groups, [&](Expr number) {
    RowGroup group = plan.locate(geometry, batch, number);
    Expr firstList = number * plan.groupUnits,
         count =
             select(group.begin < group.end,
                    min(lists - firstList, plan.groupUnits), number.like(0));
    loop(count.like(0), count, [&](Expr member) {
      stamp(firstList + member, [&](Expr unit) {
        if (hasBits)
          (words + unit)
              .store(select(isStampedSince(unit, firstList),
                            (words + unit).load(), zero) |
                     1 << member.to(i32));
      });
    });

    Expr each = divideUp(count * width, workgroup.getThreadCount());
    SmallVector<Expr> next(2, zero);
    auto forEachRun = [&](function_ref<void(const Run &, Expr)> visit) {
      loop(thread * each, min((thread + 1) * each, count * width), {&next},
           [&](Expr place) {
             Expr member = hasBits ? place / width : place.like(0),
                  list = firstList + member, entry = place - member * width;
             withUnit(list, entry, {&next}, [&](Expr unit) {
               when(equal((stamps + unit).load(), getStamp(list, entry)),
                    {&next}, [&] {
                      withRun(
                          group, unit, hasBits ? (words + unit).load() : zero,
                          {&next}, [&](const Run &run) {
                            visit(run, select(run.isFull, next[1], next[0]));
                            next = {next[0] + (run.isFull ^ 1).toUnsigned(i32),
                                    next[1] + run.isFull.toUnsigned(i32)};
                          });
                    });
             });
           });
    };
    forEachRun([&](const Run &run, Expr) {
      if (attention.variant.has(Clause::Pages))
        launch.failIf(
            geometry.sequences.hasBadPage(group.sequence, run.first, run.count),
            launch.getHost().getLoc(), kPageOutside);
    });
    SmallVector<Expr> limits{(firstList * width).to(i32)};
    for (Expr &start : next) {
      auto [before, total] = workgroup.scanThreads(start);
      start = limits.back() + before;
      limits.push_back(limits.back() + total);
    }
    forEachRun([&](const Run &run, Expr index) { write(index, run); });
    when(equal(thread, 0), [&] {
      for (auto [bound, limit] : llvm::enumerate(limits))
        (getBounds(number) + bound).store(limit);
    });
    workgroup.awaitPanels();
  });
}

/// Of a list's entries in one group, that of the lowest unit gives the run.
void Lister::listQueries(bool writes) {
  if (!writes)
    clear(words, 2 * groups);
  Units queries = plan.getColumns(geometry);
  Type i32 = stamps.element, i64 = batch.getType();
  auto add = [&](Expr list, Expr unit) {
    Expr number = unit / plan.groupUnits;
    SmallVector<Expr> bits{workgroup.getInteger(0)};
    if (plan.groupUnits > 1)
      loop(unit.like(0), unit.like(plan.groupUnits), {&bits}, [&](Expr member) {
        Expr isListed = isStampedSince(number * plan.groupUnits + member, list);
        bits = {bits.front() | isListed.toUnsigned(i32) << member.to(i32)};
      });
    Expr lower = ((1 << unit % plan.groupUnits) - 1).to(i32);
    when(equal(bits.front() & lower, 0), [&] {
      withRun(plan.locate(geometry, batch, number), list, bits.front(), {},
              [&](const Run &run) {
                Expr kind = run.isFull.toUnsigned(i64);
                Pointer counter = words + (2 * number + kind);
                Expr before = counter.load();
                counter.store(before + 1);
                if (writes)
                  write((getBounds(number) + kind).load() + before, run);
              });
    });
  };
  forEachOwn(lists, [&](Expr list) {
    when(queries.getFirstRow(list) < queries.getFirstRow(list + 1), [&] {
      stamp(list);
      workgroup.shareLoop(width.like(0), width, {}, [&](Expr entry) {
        withUnit(list, entry, {}, [&](Expr unit) {
          when(equal((stamps + unit).load(), getStamp(list, entry)),
               [&] { add(list, unit); });
        });
      });
      workgroup.awaitPanels();
    });
  });
}

/// Replaces each chunk's counts by those of the chunks before it, and leaves
/// the totals in the bounds.
static void emitChunkSums(KernelModule &kernels, ImplicitLocOpBuilder &host,
                          const GatherPlan &plan, const Scratch &scratch) {
  Launch launch = createItemLaunch(kernels, host);
  DeviceArray counts =
                  launch.passArray(scratch.words, ATTN_RT_READ | ATTN_RT_WRITE),
              bounds = launch.passArray(plan.bounds, ATTN_RT_WRITE);
  Expr chunks = launch.passScalar(scratch.chunks);
  forEachItem(
      launch, {plan.batches, scratch.listHeads, 2 * plan.groups},
      [&](SmallVector<Expr> at) {
        SmallVector<Expr> total{launch.getWorkgroup().getInteger(0)};
        loop(chunks.like(0), chunks, {&total}, [&](Expr chunk) {
          Pointer count = counts.at({at[0], at[1], chunk, at[2]});
          Expr through = total.front() + count.load();
          count.store(std::exchange(total.front(), through));
        });
        bounds.at({at[0], at[1], at[2] / 2, at[2] % 2}).store(total.front());
      });
  launch.finish("attention_add_runs");
}

/// Turns those totals into bounds.
static void emitBounds(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       const GatherPlan &plan, const Scratch &scratch) {
  Launch launch = createItemLaunch(kernels, host);
  Workgroup &workgroup = launch.getWorkgroup();
  DeviceArray all = launch.passArray(plan.bounds, ATTN_RT_READ | ATTN_RT_WRITE);
  Expr groups = launch.passScalar(plan.groups);
  launch.coverRows(plan.batches, scratch.listHeads, plan.batches.like(1),
                   Launch::Order::FirstRowsFirst);
  RowBlock block = launch.getRowBlock();
  Expr each = divideUp(groups, workgroup.getThreadCount()),
       first = workgroup.getThreadIndex().to(each.getType()) * each;
  SmallVector<Expr> next{workgroup.getInteger(0)};
  for (bool writes : {false, true}) {
    if (writes)
      next = {workgroup.scanThreads(next.front()).first};
    loop(first, min(first + each, groups), {&next}, [&](Expr group) {
      Pointer bounds = all.at({block.batch, block.head, group, group.like(0)});
      Expr maskedEnd = next.front() + bounds.load(),
           end = maskedEnd + (bounds + 1).load();
      if (writes)
        for (auto [bound, limit] :
             llvm::enumerate(std::array{next.front(), maskedEnd, end}))
          (bounds + bound).store(limit);
      next = {end};
    });
  }
  launch.finish("attention_bound_runs");
}

GatherPlan::GatherPlan(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       const LocalAttention &attention,
                       const KernelShape &shape)
    : rowsAreKeys(shape.kind == KernelKind::KeyGradients),
      heads(attention.getListHeads()),
      rowUnit(attention.variant.keyBlocks->queries),
      columnUnit(attention.variant.keyBlocks->keys),
      batches(getCount(host, attention.batches)) {
  if (rowsAreKeys)
    std::swap(rowUnit, columnUnit);
  int64_t blockRows = kernels.getBackend()
                          .createWorkgroup(host.getLoc(), shape)
                          ->getTiling()
                          .rows;
  // The next query may belong to another sequence.
  groupUnits = attention.isRagged()
                   ? 1
                   : std::clamp<int64_t>(blockRows / shape.unitRows, 1,
                                         kMaxUnitsInBlock);

  Value given = attention.variant.clauses.get(Clause::KeyBlocks);
  Expr one = batches.like(1), lists = getSize(host, given, kRowDim),
       width = getSize(host, given, kFeatureDim);
  if (!rowsAreKeys && attention.groupSize > 1 && heads != kPairHead)
    packedHeads = attention.countPackedHeads(host);
  Expr packed = packedHeads.value_or(one),
       rows = getCount(host, rowsAreKeys ? attention.keys : attention.queries);
  matrices =
      getCount(host, rowsAreKeys ? attention.keyHeads : attention.heads) /
      packed;
  groups = divideUp(rowsAreKeys ? countKeyUnits(host, attention) : lists,
                    groupUnits);
  blocksPerGroup =
      divideUp(min(rows, rowUnit * groupUnits) * packed, blockRows);
  Expr capacity = (rowsAreKeys ? lists : groups * groupUnits) * width;
  Expr largest =
      max(max(capacity, rows * packed),
          max(attention.getKeyLength(host), Expr(host, attention.queryLength)));
  CheckOp::create(host,
                  "a length or a head's number of entries under key_blocks",
                  largest, largest.like(0), largest.like(kMaxLocalRows));

  Expr listHeads = heads ? getCount(host, heads == kKeyHead ? attention.keyHeads
                                                            : attention.heads)
                         : one;
  bounds = allocate(
      host, {batches, listHeads, groups, one.like(int64_t{kBoundCount})},
      host.getI32Type());
  runs = allocate(host, {batches, listHeads, capacity * countRunWords()},
                  host.getI32Type());
  Scratch scratch(kernels, host, attention, *this, listHeads);
  auto emit = [&](StringRef name, function_ref<void(Lister &)> body) {
    // Short entries come in long lists.
    constexpr int64_t kLongEntry = 16;
    Launch launch(kernels, host,
                  KernelShape::withoutProducts(
                      attention.variant.keyBlocks->keys < kLongEntry
                          ? KernelKind::LongRowPass
                          : KernelKind::Scan,
                      host.getF32Type()));
    Lister lister(launch, attention, *this, scratch);
    body(lister);
    launch.finish(name);
  };
  if (rowsAreKeys) {
    emit("attention_count_runs",
         [](Lister &lister) { lister.listQueries(/*writes=*/false); });
    emitChunkSums(kernels, host, *this, scratch);
    emitBounds(kernels, host, *this, scratch);
    emit("attention_list_queries",
         [](Lister &lister) { lister.listQueries(/*writes=*/true); });
  } else {
    emit("attention_list_keys", [](Lister &lister) { lister.listKeys(); });
  }
  for (Value buffer : {scratch.stamps, scratch.words})
    memref::DeallocOp::create(host, buffer);
}

void GatherPlan::release(ImplicitLocOpBuilder &host) const {
  for (Value buffer : {bounds, runs})
    memref::DeallocOp::create(host, buffer);
}
