//===- RowList.cpp - Rows that are read where they lie --------------------===//

#include "RowList.h"

#include "Kernel/Core/E4M3.h"
#include "Kernel/Core/Vectors.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// So many parts of a tile are fetched side by side. The processor's own
/// prefetcher follows each, which puts more lines on their way.
constexpr int64_t kStreams = 4;
constexpr int64_t kFractionBits = 24;
constexpr int64_t kRowsAtOnce = 8;

RowList::RowList(Task &task, int64_t columns, RowList *&arriving)
    : task(task), columns(columns), arriving(arriving),
      addresses(task.allocateArray(task.getTiling().columns + kRowsAtOnce,
                                   task.getBuilder().getI64Type())),
      count(task.allocateArray(1, addresses.element)) {}

void RowList::fetch(Matrix source, std::optional<Expr> rowCount,
                    const std::optional<RowChoice> &cleared) {
  ImplicitLocOpBuilder &builder = task.getBuilder();
  element = source.start.element;
  holdsE4M3 = source.holdsE4M3;
  arriving = this;
  if (!zeros)
    zeros = task.allocateArray(columns, element);
  if (source.locateScale && !scales)
    scales = task.allocateArray(task.getTiling().columns, task.getScoreType());
  Expr all = source.rowStride.like(task.getTiling().columns),
       present = rowCount ? clampTo(rowCount->to(all.getType()), all) : all;
  count.store(present);

  Type i32 = builder.getI32Type(),
       bits = builder.getIntegerType(element.getIntOrFloatBitWidth());
  auto toWord = [&](Pointer place) {
    return Expr(builder, LLVM::PtrToIntOp::create(builder, addresses.element,
                                                  place.address));
  };
  int64_t together =
      source.locateRow ? source.rowsTogether : task.getTiling().columns;
  loop(present.like(0), divideUp(present, together), [&](Expr run) {
    Expr first = run * together;
    Pointer start = source.getRow(first.to(i32));
    // The last vector may reach into the next run, which overwrites it.
    Expr step = source.rowStride * getByteWidth(element),
         numbers = numberLanes(builder, kRowsAtOnce).to(addresses.element);
    Rows places{numbers * step + toWord(start)};
    loop(first.like(0), divideUp(min(present - first, together), kRowsAtOnce),
         {&places}, [&](Expr turn) {
           (addresses + first + turn * kRowsAtOnce).store(places.front());
           places = {places.front() + step * kRowsAtOnce};
         });
  });
  if (scales)
    loop(present.like(0), present, [&](Expr row) {
      (*scales + row).store(source.locateScale(row.to(i32)).load());
    });

  auto clear = [&](Expr row) {
    (addresses + row).store(toWord(*zeros));
    if (scales)
      (*scales + row).store(Expr::real(builder, scales->element, 0));
  };
  Expr end = divideUp(present, task.getLaneCount()) * task.getLaneCount();
  when(cleared ? cleared->isAny | (present < end) : present < end, [&] {
    zeros->store(Expr::constant(builder, VectorType::get(columns, bits), 0));
    loop(present, end, clear);
    if (cleared)
      loop(present.like(0), select(cleared->isAny, present, present.like(0)),
           [&](Expr row) {
             when(cleared->contains(row.to(i32)), [&] { clear(row); });
           });
  });
  listLines();
}

int64_t RowList::countLines() const {
  return task.getTiling().columns *
         divideUp(columns * getByteWidth(element), kCacheLine);
}

/// Rows that do not exist keep an old address, which a prefetch does not mind.
void RowList::listLines() {
  int64_t rows = task.getTiling().columns, perStream = rows / kStreams,
          perRow = countLines() / rows;
  // A prefetcher may look a few lines past the last.
  if (!lines)
    lines = task.allocateArray(2 * countLines(), addresses.element);
  Expr offsets = (numberLanes(task.getBuilder(), perRow) * kCacheLine)
                     .to(addresses.element),
       zero = Expr::constant(task.getBuilder(), addresses.element, 0);
  loop(zero, zero.like(perStream), [&](Expr row) {
    for (int64_t stream : llvm::seq(kStreams))
      (*lines + (row * kStreams + stream) * perRow)
          .store(offsets + (addresses + row + stream * perStream).load());
  });
}

Rows RowList::read(Pointer first, int64_t size) const {
  int64_t lanes = task.getLaneCount();
  Type real = task.getScoreType();
  Rows vectors;
  for (int64_t offset = 0; offset < size;
       offset = std::ssize(vectors) * lanes) {
    if (partsPairs(size)) {
      Expr pairs = reinterpret((first + offset).loadVector(2 * lanes),
                               task.getBuilder().getI32Type());
      vectors.append(
          {(pairs << 16).bitcast(real), (pairs & -(1 << 16)).bitcast(real)});
      continue;
    }
    Expr stored = (first + offset).loadVector(std::min(lanes, size - offset));
    vectors.push_back(
        resize(holdsE4M3 ? widenE4M3(stored) : stored.to(real), lanes));
  }
  return vectors;
}

Prefetcher::Prefetcher(const RowList &arriving, const RowList &present,
                       Expr passes)
    : position{passes.like(0)},
      lines(arriving.lines->as(arriving.addresses.address.getType())),
      lineCount(arriving.countLines()),
      elementCount(present.task.getTiling().columns * present.columns),
      pace((lineCount << kFractionBits) / elementCount / max(passes, 1)) {}

void Prefetcher::advance(int64_t elements) {
  Pointer next = lines + (position.front() >> kFractionBits);
  for (int64_t line : llvm::seq(divideUp(elements * lineCount, elementCount)))
    prefetch({(next + line).load(), lines.element}, Cache::Second);
  position = {position.front() + pace * elements};
}
