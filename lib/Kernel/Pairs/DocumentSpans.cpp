//===- DocumentSpans.cpp - Where the document of each row lies ------------===//

#include "DocumentSpans.h"

#include "Geometry.h"
#include "Kernel/Core/Search.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// The keys follow the queries. Each side has a row even if it is empty, for
/// indices past its end to read.
static Expr getRoom(Expr count) { return max(count, 1); }

static Value emitTable(Launch &user, const LocalAttention &attention) {
  ImplicitLocOpBuilder &host = user.getHost();
  Value given = attention.variant.clauses.get(Clause::Documents);
  Expr entries = getCount(host, attention.batches),
       rows = getRoom(getCount(host, attention.queries)) +
              getRoom(getCount(host, attention.keys));
  Value buffer = user.allocateWords({entries, rows, rows.like(2)});

  Launch launch = user.createHelper(KernelKind::RowPass);
  DeviceArray table = launch.passArray(buffer, ATTN_RT_WRITE);
  DeviceArray offsets = launch.passArray(given, ATTN_RT_READ);
  Positions<Expr> batches = launch.passSet(attention.batches);
  Positions<Expr> queries = launch.passSet(attention.queries);
  Positions<Expr> keys = launch.passSet(attention.keys);
  Expr length = launch.passScalar(attention.keyLength);
  Expr count = launch.passScalar(getSize(host, given, 0));
  launch.coverRows(entries, rows.like(1), rows, Launch::Order::FirstRowsFirst);

  RowBlock block = launch.getRowBlock();
  Type i64 = length.getType();
  Expr origin = batches.getPosition(block.batch) * length;
  launch.getWorkgroup().shareLoop(
      block.first, block.first + block.count.to(i64), {}, [&](Expr row) {
        Expr key = row - getRoom(queries.count);
        Expr position = select(key < 0, queries.getPosition(row),
                               keys.getPosition(max(key, 0)));
        Expr next = countUpTo(offsets, count, origin + position);
        auto store = [&](int64_t word, Expr index, Expr exists,
                         Expr otherwise) {
          Expr bound = offsets.read(index, exists).to(i64) - origin;
          table.at({block.batch, row, row.like(word)})
              .store(select(exists, clampTo(bound, length), otherwise)
                         .to(table.start.element));
        };
        store(0, max(next - 1, 0), 0 < next, row.like(0));
        store(1, next, next < count, length);
      });
  launch.finish("attention_documents");
  return buffer;
}

DocumentSpans::DocumentSpans(Launch &launch, const LocalAttention &attention)
    : table(launch.passArray(emitTable(launch, attention), ATTN_RT_READ)) {
  table.strides[1] = table.strides[1].like(2);
}

void DocumentSpans::applyTo(Mask<Expr> &mask, Expr batch, Expr queryCount,
                            Expr keyCount) const {
  auto getSpans = [&](Expr first, Expr count) {
    return [table = table, batch, first, count](Expr index) {
      Expr row = first + clampTo(index, getRoom(count) - 1);
      auto read = [&](int64_t word) {
        return table.read({batch, row, row.like(word)})
            .toUnsigned(getElementTypeOrSelf(row.getType()));
      };
      Expr begin = read(0);
      return std::pair(begin, read(1));
    };
  };
  mask.separateDocuments(getSpans(queryCount.like(0), queryCount),
                         getSpans(getRoom(queryCount), keyCount));
}
