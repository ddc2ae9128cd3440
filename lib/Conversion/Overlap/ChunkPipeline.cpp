//===- ChunkPipeline.cpp - A loop that computes while chunks travel -------===//

#include "ChunkPipeline.h"

#include "attn/abi.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

Value Cut::getView(const Chunk &chunk) const {
  ImplicitLocOpBuilder &builder = chunk.index.getBuilder();
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(builder, builder.getLoc(), buffer);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0)),
      strides(sizes.size(), builder.getIndexAttr(1));
  Expr first = secondSlot ? chunk.index % 2 * *secondSlot : chunk.begin;
  offsets[dim] = Value(first * elementsPerUnit);
  sizes[dim] = Value(chunk.size * elementsPerUnit);
  return memref::SubViewOp::create(builder, buffer, offsets, sizes, strides);
}

/// What a member holds of a dimension, and what it wants.
static std::array<OpOperand *, 2> getSets(Operation *exchange, int64_t dim) {
  MutableArrayRef<OpOperand> sets =
      exchange->getRegion(0).front().back().getOpOperands();
  return {&sets[dim], &sets[sets.size() / 2 + dim]};
}

static bool leavesAlone(Operation *exchange, int64_t dim) {
  auto [held, wanted] = getSets(exchange, dim);
  Operation *from = held->get().getDefiningOp(),
            *to = wanted->get().getDefiningOp();
  return (isa<RangeOp>(from) && isa<RangeOp>(to)) ||
         OperationEquivalence::isEquivalentTo(
             from, to, OperationEquivalence::exactValueMatch,
             /*markEquivalent=*/nullptr, OperationEquivalence::IgnoreLocations);
}

bool Transfer::canCut(int64_t dim) const {
  Operation *near = getSets(op, dim)[isInput]->get().getDefiningOp();
  auto part = dyn_cast<PartOp>(near);
  bool isInterval =
      isa<RangeOp, GroupsOp>(near) || (part && part.getSplit().isConsecutive());
  // A sum would clear what its chunk does not cover.
  return isInterval && (leavesAlone(op, dim) || !ExchangeOp(op).getSum());
}

/// Narrows the op's side of `start` to a chunk, and the other too if that has
/// the same positions.
static void narrow(rt::StartExchangeOp start, const Transfer &transfer,
                   const Chunk &chunk) {
  ImplicitLocOpBuilder &builder = chunk.index.getBuilder();
  OpBuilder::InsertionGuard guard(builder);
  const Cut &cut = *transfer.cut;
  bool narrowsBoth = leavesAlone(start, cut.dim);
  for (auto [side, set] : llvm::enumerate(getSets(start, cut.dim))) {
    bool isNear = side == transfer.isInput;
    if (!isNear && !narrowsBoth)
      continue;
    builder.setInsertionPoint(start);
    Cut far{start->getOperand(side), cut.dim, cut.elementsPerUnit};
    start->setOperand(side, (isNear ? cut : far).getView(chunk));
    builder.setInsertionPoint(set->getOwner());
    Expr one = chunk.index.like(1);
    Expr first(builder, PositionOp::create(builder, set->get(), one.like(0)));
    Value begin = first + chunk.begin * cut.elementsPerUnit,
          size = chunk.size * cut.elementsPerUnit;
    set->set(RunOp::create(builder, begin, one, one, size));
  }
}

void ChunkPipeline::emit(function_ref<void(const Chunk &)> compute) const {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  Expr zero = count.like(0);
  Expr none(builder,
            rt::NoExchangeOp::create(builder, builder.getType<TransferType>()));
  auto getChunk = [&](Expr index) -> Chunk {
    Expr begin = getBegin(index);
    return {index, begin, getBegin(index + 1) - begin};
  };
  auto exists = [&](Expr index) { return (0 <= index) & (index < count); };
  auto start = [&](const Transfer &transfer, Expr index, Expr computes) {
    SmallVector<Expr> token{none};
    Expr isDue = transfer.cut
                     ? exists(index)
                     : equal(index, transfer.isInput ? zero : count - 1);
    when(isDue, {&token}, [&] {
      auto flagIf = [&](Expr condition, int64_t flag) {
        return select(condition, zero.like(flag), zero);
      };
      Expr flags = runsAttention ? flagIf(computes, ATTN_RT_BACKGROUND) : zero;
      std::optional<Chunk> chunk;
      if (transfer.cut) {
        chunk = getChunk(index);
        flags = flags | flagIf(0 < index, ATTN_RT_CONTINUES) |
                int64_t{ATTN_RT_CHUNK};
      }
      rt::StartExchangeOp op = createStart(builder, transfer.op, flags);
      if (chunk)
        narrow(op, transfer, *chunk);
      token = {{builder, op}};
    });
    return token.front();
  };

  // An all-reduce takes a step for each of its halves.
  auto hasHalves = [](const Transfer &transfer) {
    return ExchangeOp(transfer.op).getKind() == ExchangeKind::AllReduce;
  };
  SmallVector<Expr> ending(transfers.size(), none), halfway = ending;
  int64_t extraSteps = llvm::any_of(transfers, hasHalves) ? 4 : 3;
  loop(zero, count + extraSteps, {&ending, &halfway}, [&](Expr step) {
    rt::AwaitOp::create(builder, llvm::to_vector_of<Value>(ending));
    for (auto [transfer, last, half] :
         llvm::zip_equal(transfers, ending, halfway)) {
      if (hasHalves(transfer)) {
        rt::AdvanceOp::create(builder, half);
        last = half;
      }
    }
    Expr computes = exists(step - 1);
    for (auto [transfer, last, half] :
         llvm::zip_equal(transfers, ending, halfway))
      (hasHalves(transfer) ? half : last) =
          start(transfer, transfer.isInput ? step : step - 2, computes);
    when(computes, [&] { compute(getChunk(step - 1)); });
  });
  for (const Transfer &transfer : transfers)
    transfer.op->erase();
}
