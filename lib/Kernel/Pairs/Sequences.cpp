//===- Sequences.cpp - The rows and the lengths of each sequence ----------===//

#include "Sequences.h"

#include "Geometry.h"
#include "Kernel/Core/Search.h"

using namespace mlir;
using namespace mlir::attn;

Sequences::Sequences(Launch &launch, const LocalAttention &attention)
    : attention(attention) {
  const Clauses &clauses = attention.variant.clauses;
  if (Value buffer = clauses.get(Clause::KeyLengths))
    keyLengths = launch.passArray(buffer, ATTN_RT_READ);
  for (auto [array, clause] : {std::pair(&queryOffsets, Clause::QueryOffsets),
                               {&keyOffsets, Clause::KeyOffsets},
                               {&table, Clause::Pages}})
    if (Value buffer = clauses.get(clause))
      *array = launch.passView(buffer, ATTN_RT_READ);
}

Positions<Expr> Sequences::passKeys(Launch &launch,
                                    const LocalAttention &attention) {
  Value table = attention.variant.clauses.get(Clause::Pages);
  if (!table)
    return launch.passSet(attention.keys);
  if (attention.holdsWholePages())
    return IndexSet<Expr>::getRange(
        launch.passScalar(attention.countKeys(launch.getHost())));
  Positions<Expr> ofPage = launch.passSet(attention.keys);
  Expr size = launch.passScalar(attention.keyLength);
  return ofPage.repeat(size, launch.passExtent(table, 1));
}

void Sequences::passScalars(Launch &launch) {
  ImplicitLocOpBuilder &host = launch.getHost();
  queries = launch.passSet(attention.queries);
  keys = passKeys(launch, attention);
  queryLength = launch.passScalar(attention.queryLength);
  keyLength = launch.passScalar(attention.getKeyLength(host));
  // As a parameter, it lets dilated branches share their kernels.
  if (attention.mask && attention.mask.isDilated())
    segment = launch.passScalar(
        Expr::constant(host, host.getIndexType(),
                       attention.mask.getBranches().front().segment));
  if (queryOffsets)
    count = launch.passScalar(
        getSize(host, attention.variant.clauses.get(Clause::QueryOffsets), 0) -
        1);
  if (!table)
    return;
  pageCount = launch.passScalar(getSize(host, attention.key, kBatchDim));
  pageSize = launch.passScalar(attention.keyLength);
  if (attention.getPageRows() == ShapedType::kDynamic)
    pageRows = launch.passDivisor(getCount(host, attention.keys));
}

std::pair<Expr, Expr> Sequences::readBounds(const DeviceArray &offsets,
                                            Expr index, Expr length) const {
  Expr zero = index.like(0);
  auto read = [&](Expr at) { return offsets.read(at).to(index.getType()); };
  Expr begin = read(min(index, count)),
       end = read(select(index < count, index + 1, zero));
  return {select(equal(index, count), zero, begin),
          select(count < index, length, end)};
}

Sequence::Side Sequences::getSide(bool isKey, Expr index) const {
  const Positions<Expr> &all = isKey ? keys : queries;
  Expr length = isKey ? keyLength : queryLength;
  const std::optional<DeviceArray> &offsets = isKey ? keyOffsets : queryOffsets;
  if (!offsets)
    return {all, all.count, length};
  auto [begin, end] = readBounds(*offsets, index, length);
  Expr origin = all.countBelow(begin);
  Positions<Expr> rows = all.slice(origin, all.countBelow(end));
  return {rows, rows.count, end - begin, origin, begin};
}

Expr Sequences::readKeyLength(Expr index) const {
  return keyLengths
      ->read(index, queryOffsets ? std::optional(index < count) : std::nullopt)
      .to(keyLength.getType());
}

Sequence Sequences::get(Expr index) const {
  Sequence sequence{index, getSide(/*isKey=*/false, index),
                    getSide(/*isKey=*/true, index)};
  if (!keyLengths && !queryOffsets)
    return sequence;
  Sequence::Side &own = sequence.keys;
  own.length = keyLengths ? clampTo(readKeyLength(index), own.length)
                          : select(index < count, own.length, index.like(0));
  own.rows = own.rows.slice(
      index.like(0),
      own.rows.countBelow(own.start ? *own.start + own.length : own.length));
  return sequence;
}

Expr Sequences::find(Expr query) const {
  Expr passed = countUpTo(*queryOffsets, count + 1, queries.getPosition(query));
  return select(equal(passed, 0), count,
                select(count < passed, passed, passed - 1));
}

Band<Expr> Sequences::getBand(const Sequence &sequence) const {
  Band<Expr> band(attention.mask, sequence.queries.length,
                  sequence.keys.length);
  band.segment = segment;
  if (!sequence.queries.start)
    return band;
  return band.startingAt(*sequence.queries.start,
                         sequence.keys.start.value_or(band.shift.like(0)));
}

Expr Sequences::findFirstSeen(const Sequence &sequence) const {
  Band<Expr> band = getBand(sequence);
  Expr zero = band.shift.like(0);
  return band.hasBegin()
             ? max(band.getBegin(sequence.queries.start.value_or(zero)), 0)
             : zero;
}

RowMap Sequences::mapKeys(const Sequence &sequence) const {
  if (!table)
    return RowMap::getConsecutive(sequence.index, sequence.keys.origin);
  int64_t size = attention.getPageRows();
  auto divide = [size, divisor = pageRows](Expr key) {
    if (divisor)
      return divisor->divide(key);
    return size == 0 ? std::pair(key.like(0), key)
                     : std::pair(key / size, key % size);
  };
  Type i32 = table->start.element;
  // Tiles overhang the last key, and the table may end there.
  Expr last = divide(max(sequence.keys.rows.count.to(i32) - 1, 0)).first,
       highest = pageCount.to(i32) - 1;
  Pointer entries = table->at({sequence.index, sequence.index.like(0)});
  return {sequence.index,
          [=, stride = table->strides.back()](Expr key) -> RowPlace {
            auto [number, row] = divide(key.to(i32));
            Expr page = entries.read(
                min(number, last).toUnsigned(stride.getType()) * stride);
            return {clampTo(page, highest).toUnsigned(stride.getType()), row};
          },
          pageRows ? 1 : size};
}

Expr Sequences::hasBadOffsets(Expr index) const {
  ImplicitLocOpBuilder &builder = index.getBuilder();
  Expr isBad = Expr::constant(builder, builder.getI1Type(), 0);
  // The two sequences at the ends take care of 0 and of the length.
  for (auto [offsets, length] : {std::pair(&queryOffsets, queryLength),
                                 std::pair(&keyOffsets, keyLength)}) {
    if (!*offsets)
      continue;
    auto [begin, end] = readBounds(**offsets, index, length);
    isBad = isBad | (end < begin);
  }
  return isBad;
}

Expr Sequences::isTooLong(Expr index) const {
  return max(getSide(/*isKey=*/true, index).length, 0) <
         (keyLengths ? readKeyLength(index) : index.like(0));
}

Expr Sequences::lacksPages(const Sequence &sequence) const {
  return equal(table ? pageCount : sequence.index.like(1), 0) &
         (0 < sequence.keys.length);
}

Expr Sequences::hasBadPage(Workgroup &workgroup, const Sequence &sequence,
                           Expr share, Expr shares) const {
  Expr size = max(pageSize, 1), end = divideUp(sequence.keys.length, size),
       begin = min(findFirstSeen(sequence) / size, end);
  Expr each = divideUp(end - begin, shares), first = begin + share * each;
  SmallVector<Expr> isBad{workgroup.getBoolean(false)};
  workgroup.shareLoop(first, min(first + each, end), {&isBad}, [&](Expr entry) {
    isBad = {isBad.front() | isBadPage(sequence, entry)};
  });
  return isBad.front();
}

Expr Sequences::isBadPage(const Sequence &sequence, Expr entry) const {
  Expr page = table->read({sequence.index, entry}).to(entry.getType());
  return (page < 0) | (pageCount <= page);
}

Expr Sequences::hasBadPage(const Sequence &sequence, Expr firstKey,
                           Expr keyCount) const {
  auto getEntry = [&](Expr key) {
    return keys.getPosition(key.to(pageSize.getType())) / pageSize;
  };
  SmallVector<Expr> isBad{keyCount < 0};
  loop(getEntry(firstKey), getEntry(firstKey + keyCount - 1) + 1, {&isBad},
       [&](Expr entry) {
         isBad = {isBad.front() | isBadPage(sequence, entry)};
       });
  return isBad.front();
}

void Sequences::checkAll(Launch &launch) const {
  ImplicitLocOpBuilder &host = launch.getHost();
  Workgroup &workgroup = launch.getWorkgroup();
  Expr all = launch.passScalar(attention.countSequences(host) +
                               2 * attention.isRagged());
  when(equal(workgroup.getBlockIndex(), 0), [&] {
    workgroup.shareLoop(all.like(0), all, {}, [&](Expr index) {
      launch.failIf(hasBadOffsets(index), host.getLoc(), kOffsetsOutside);
      launch.failIf(isTooLong(index), host.getLoc(), kSequenceTooLong);
      launch.failIf(lacksPages(get(index)), host.getLoc(), kPageOutside);
    });
  });
}
