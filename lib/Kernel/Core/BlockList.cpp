//===- BlockList.cpp - Blocks that one kernel lists for another -----------===//

#include "BlockList.h"

#include "Launch.h"

using namespace mlir;
using namespace mlir::attn;

/// The count takes the place of one entry, before the first.
constexpr int64_t kEntryWords = 8;

BlockList BlockList::allocate(ImplicitLocOpBuilder &host, Expr capacity,
                              bool isRagged, bool hasPieces) {
  return {attn::allocate(host, (capacity + 1) * kEntryWords, host.getI32Type()),
          capacity, isRagged, hasPieces};
}

Pointer DeviceBlockList::getEntry(Expr index) const {
  return words +
         (index.toUnsigned(index.getBuilder().getI64Type()) + 1) * kEntryWords;
}

Expr DeviceBlockList::readCount() const {
  return words.read(
      Expr::constant(words.address.getBuilder(), words.element, 0));
}

ListedBlock DeviceBlockList::read(Expr index) const {
  Pointer entry = getEntry(index);
  auto word = [&](int64_t number) { return entry.read(index.like(number)); };
  auto wide = [&](int64_t number) {
    return word(number).toUnsigned(index.getBuilder().getI64Type());
  };
  return {
      {wide(0), wide(1), wide(2), word(3), word(4), wide(5)}, word(6), word(7)};
}

void DeviceBlockList::write(Expr index, const ListedBlock &block) const {
  const RowBlock &rows = block.rows;
  Pointer entry = getEntry(index);
  std::array<Expr, kEntryWords> all{rows.batch,   rows.head,       rows.first,
                                    rows.count,   *rows.piece,     *rows.origin,
                                    block.pieces, block.partialRow};
  for (auto [number, word] : llvm::enumerate(all))
    (entry + number).store(word.to(words.element));
}
