//===- Transposition.cpp - V of eight bits, with its keys along the rows --===//

#include "Transposition.h"

#include "Kernel/NVIDIA/Fragments.h"
#include "Kernel/NVIDIA/InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

/// A transposing load gives lane 4 g + q two keys from 2 q, each with the two
/// columns from 2 g. Those of two matrices make a word for each of the columns.
/// The upper half of the lanes takes the odd column first, so that the rows of
/// a stored matrix are in different banks.
void hopper::transposeValues(const SharedPanel &values,
                             const SharedPanel &transposed) {
  constexpr int64_t kEvenBytes = 0x6420, kOddBytes = 0x7531;
  ImplicitLocOpBuilder &builder = values.getThreads().builder;
  Expr lane = values.getThreads().getPlace().lane;
  Expr leading =
      select(lane < kWarpSize / 2, lane.like(kEvenBytes), lane.like(kOddBytes));
  Expr selectors[] = {leading, leading ^ (kEvenBytes ^ kOddBytes)};
  Expr row = lane % kSquare * 2 + ((lane / kSquare ^ lane / 4) & 1),
       group = lane / (2 * kSquare) * kChunkBytes;
  auto load = [&](int64_t key, int64_t column) {
    std::array<Expr, 4> words;
    InlinePtx ptx(builder);
    for (Expr &word : words)
      ptx.write(word, lane.getType());
    ptx.read(values.at(lane, lane.like(0), key, column).address);
    ptx.emit("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 "
             "{$0, $1, $2, $3}, [$4];");
    return words;
  };
  auto store = [&](int64_t key, int64_t column, std::array<Expr, 4> words) {
    SmallVector<Expr> operands{transposed.at(row, group, column, key).address};
    for (int64_t pair : {0, 2})
      for (Expr selector : selectors)
        operands.push_back(
            callIntrinsic("llvm.nvvm.prmt", lane.getType(),
                          {words[pair], words[pair + 1], selector}));
    emitPtx(builder,
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
            operands);
  };
  // The warp has the registers for two loads in flight.
  for (int64_t column = 0; column < transposed.getRows(); column += kChunkBytes)
    for (int64_t key = 0; key < values.getRows(); key += 2 * kWarpSize) {
      std::array<Expr, 4> first = load(key, column),
                          second = load(key + kWarpSize, column);
      store(key, column, first);
      store(key + kWarpSize, column, second);
    }
}
