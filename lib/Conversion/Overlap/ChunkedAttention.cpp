//===- ChunkedAttention.cpp - Attention beside its exchanges --------------===//
//
// A chunk is some K/V heads with their query heads. If a rank has only one K/V
// head and its queries travel, a chunk is some query heads instead, and the
// gradients of K and V add up over the chunks.
//
//===----------------------------------------------------------------------===//

#include "ChunkPipeline.h"

#include "attn/Analysis/Cost/Chunks.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Dialect/Attn/IR/Variant.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// The first unit of each chunk, and then the number of all.
using Bounds = SmallVector<int64_t>;

/// The chunks of a call, which depend on its size.
class Chunking {
public:
  Chunking(Expr model, int64_t units) : model(model), whole{0, units} {}

  /// Later ones take precedence.
  void useIf(Expr condition, Bounds bounds) {
    choices.emplace_back(condition, std::move(bounds));
  }
  Expr get(function_ref<int64_t(const Bounds &)> getFigure) const {
    Expr figure = model.like(getFigure(whole));
    for (const auto &[condition, bounds] : choices)
      figure = select(condition, model.like(getFigure(bounds)), figure);
    return figure;
  }
  /// The units of the largest of the even chunks, or of the odd ones.
  Expr getSlotUnits(size_t parity) const {
    return get([&](const Bounds &bounds) {
      int64_t most = 0;
      for (size_t index = parity; index + 1 < bounds.size(); index += 2)
        most = std::max(most, bounds[index + 1] - bounds[index]);
      return most;
    });
  }
  Expr getBegin(Expr index) const {
    Expr begin = model.like(0);
    for (size_t number : llvm::seq_inclusive<size_t>(1, kMaxChunks))
      begin = select(equal(index, number), get([&](const Bounds &bounds) {
                       return bounds[std::min(number, bounds.size() - 1)];
                     }),
                     begin);
    return begin;
  }

private:
  Expr model;
  Bounds whole;
  SmallVector<std::pair<Expr, Bounds>, 2> choices;
};

class ChunkedAttention {
public:
  explicit ChunkedAttention(LocalAttentionOpInterface op)
      : op(op), builder(op.getLoc(), op), last(op) {}

  void run(int64_t leastBytes);

private:
  /// Those of the exchanges beside the op that nothing keeps from it.
  void findTransfers(bool areInputs);
  /// Nothing for an operand that all chunks take whole.
  std::optional<Cut> getCut(OpOperand &operand) const;
  /// Returns what a position of the sequence adds to the chunked exchanges.
  int64_t cutOperands();
  /// `reaches` says whether whole tensors come to a multiple of the least size.
  Chunking chooseChunks(function_ref<Expr(int64_t multiple)> reaches);
  /// Gives the temporaries of the op and its exchanges room for just two
  /// chunks.
  void shrinkTemporaries(const Chunking &chunking);
  /// Emits the op for one chunk.
  Operation *emitChunk(const Chunk &chunk);

  /// \name If chunks share the gradients of K and V
  /// @{
  Value allocateWide(Value model, int64_t columns, int64_t rowStep = 1);
  void replaceWithTerms(LocalSdpaBackwardOp whole);
  void finishKeySums(LocalSdpaBackwardOp whole);
  /// @}

  LocalAttentionOpInterface op;
  ImplicitLocOpBuilder builder;
  SmallVector<Transfer> transfers;
  /// The last exchange after the op, and those that must follow the loop.
  Operation *last;
  SmallVector<Operation *> followers;
  bool cutsKeys = false, movesQueries = false;
  int64_t units = 0;
  /// By the number of the operand.
  SmallVector<std::optional<Cut>> cuts;
  Value keySum, valueSum;
};
} // namespace

void ChunkedAttention::findTransfers(bool areInputs) {
  auto step = [&](Operation *from) {
    return areInputs ? from->getPrevNode() : from->getNextNode();
  };
  auto filling = cast<DestinationStyleOpInterface>(*op);
  SmallVector<Value> buffers = areInputs
                                   ? filling.getDpsInputs()
                                   : SmallVector<Value>(filling.getDpsInits());
  // The first chunk of a result is written while later ones are still read.
  auto isStillRead = [&](Value result) {
    return Accesses(op).touches(result) ||
           llvm::any_of(transfers, [&](const Transfer &other) {
             return other.isInput && Accesses(other.op).touches(result);
           });
  };
  auto isWritten = [&](Value source) {
    return llvm::any_of(filling.getDpsInits(), [&](Value result) {
      return rt::mayOverlap(result, source);
    });
  };

  SmallVector<Accesses, 0> passed;
  for (Operation *next = step(op); next; next = step(next)) {
    if (isBookkeeping(next))
      continue;
    auto exchange = dyn_cast<ExchangeOp>(next);
    if (!exchange)
      return;
    Accesses own(exchange);
    Transfer transfer{exchange, areInputs};
    bool isFree = llvm::none_of(passed,
                                [&](Accesses &other) {
                                  return own.conflictsWith(other);
                                }) &&
                  !(areInputs ? isWritten(exchange.getSource())
                              : isStillRead(exchange.getDestination()));
    passed.push_back(own);
    if (isFree && communicates(exchange) &&
        llvm::is_contained(buffers, transfer.getNearBuffer()))
      transfers.push_back(transfer);
    else if (!areInputs)
      followers.push_back(exchange);
    last = areInputs ? last : exchange;
  }
}

std::optional<Cut> ChunkedAttention::getCut(OpOperand &operand) const {
  LocalAttentionOpInterface attention = op;
  Value buffer = operand.get();
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!type)
    return std::nullopt;
  int64_t queryHeads = cutsKeys ? attention.getGroupSize() : 1;
  OperandRange clauses = attention.getClauseOperands();
  if (size_t index = operand.getOperandNumber() -
                     (clauses.empty() ? 0 : clauses.getBeginOperandIndex());
      index < clauses.size()) {
    Clause clause = attention.getClauses().getKinds()[index];
    for (int64_t dim : llvm::seq(type.getRank())) {
      std::optional<PairDim> along =
          Variant(attention).getPairDim(clause, type, dim);
      if (along == kPairHead)
        return Cut{buffer, dim, queryHeads};
      if (along == kKeyHead && cutsKeys)
        return Cut{buffer, dim};
    }
    return std::nullopt;
  }
  // The rest are tensors of attention, with one kind of heads or the other.
  if (type.getDimSize(kHeadDim) == units * queryHeads)
    return Cut{buffer, kHeadDim, queryHeads};
  return cutsKeys ? std::optional(Cut{buffer, kHeadDim}) : std::nullopt;
}

int64_t ChunkedAttention::cutOperands() {
  for (OpOperand &operand : op->getOpOperands())
    cuts.push_back(getCut(operand));
  int64_t bytes = 0;
  for (Transfer &transfer : transfers) {
    Value buffer = transfer.getNearBuffer();
    std::optional<Cut> cut;
    // One buffer may be several operands, which then have to agree.
    bool isAgreed = true;
    for (auto [operand, each] : llvm::zip_equal(op->getOperands(), cuts)) {
      if (operand == buffer) {
        isAgreed &= each.has_value();
        cut = each;
      }
    }
    if (!isAgreed || !transfer.canCut(cut->dim))
      continue;
    transfer.cut = cut;
    auto type = cast<MemRefType>(buffer.getType());
    int64_t perPosition = getByteWidth(type.getElementType());
    for (auto [dim, extent] : llvm::enumerate(type.getShape()))
      if (dim != kRowDim && ShapedType::isStatic(extent))
        perPosition *= extent;
    bytes += perPosition;
  }
  return bytes;
}

Chunking ChunkedAttention::chooseChunks(function_ref<Expr(int64_t)> reaches) {
  Chunking chunking({builder, op.getKeyLength()}, units);
  // Nothing hides the first chunk's operands or the last one's results, so
  // those are small. A chunk hides the transfer of one that is twice its size.
  if (movesQueries && units >= kMaxChunks) {
    chunking.useIf(reaches(1),
                   {0, units / 8, units * 3 / 8, units - units / 8, units});
    return chunking;
  }

  // Even chunks need the least memory, which matters for gathered keys.
  int64_t count = std::min(units, movesQueries ? kMaxChunks / 2 : kMaxChunks);
  Bounds even = llvm::map_to_vector(llvm::seq(count + 1), [&](int64_t index) {
    return units * index / count;
  });
  if (units < 4 || !op.getClauses().get(Clause::Documents)) {
    chunking.useIf(reaches(1), even);
    return chunking;
  }
  // The blocks of documents differ so much that a small chunk leaves
  // multiprocessors idle. That is only worth the memory of gigabytes of keys.
  constexpr int64_t kMultipleForMemory = 256;
  chunking.useIf(reaches(1),
                 isa<LocalSdpaOp>(*op)
                     ? Bounds{0, units / 4, units}
                     : Bounds{0, units / 4, units - units / 4, units});
  chunking.useIf(reaches(kMultipleForMemory), even);
  return chunking;
}

void ChunkedAttention::shrinkTemporaries(const Chunking &chunking) {
  Expr first = chunking.getSlotUnits(0), second = chunking.getSlotUnits(1);
  for (Transfer &transfer : transfers) {
    Value whole = transfer.getNearBuffer();
    if (!transfer.cut || !whole.getDefiningOp<memref::AllocOp>() ||
        !whole.hasNUses(2))
      continue;
    Cut &cut = *transfer.cut;
    SmallVector<OpFoldResult> sizes =
        memref::getMixedSizes(builder, builder.getLoc(), whole);
    sizes[cut.dim] = Value((first + second) * cut.elementsPerUnit);
    auto type = cast<MemRefType>(whole.getType());
    cut.buffer = memref::AllocOp::create(builder, sizes, type.getElementType(),
                                         type.getMemorySpace());
    cut.secondSlot = first;
    cuts[llvm::find(op->getOperands(), whole).getIndex()] = cut;
  }
}

Operation *ChunkedAttention::emitChunk(const Chunk &chunk) {
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, cut] : llvm::zip_equal(operands, cuts))
    if (cut)
      operand = cut->getView(chunk);
  auto narrow = [&](Value heads, int64_t perUnit) -> Value {
    Expr one = chunk.index.like(1), begin = chunk.begin * perUnit,
         size = chunk.size * perUnit;
    return SubsetOp::create(builder, heads,
                            RunOp::create(builder, begin, one, one, size));
  };
  Value queryHeads =
      narrow(op.getQueryHeads(), cutsKeys ? op.getGroupSize() : 1);
  Value keyHeads = cutsKeys ? narrow(op.getKeyHeads(), 1) : op.getKeyHeads();
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  TypeSwitch<Operation *>(copy).Case<LocalSdpaOp, LocalSdpaBackwardOp>(
      [&](auto typed) {
        typed.getQueryHeadsMutable().set(queryHeads);
        typed.getKeyHeadsMutable().set(keyHeads);
      });
  return copy;
}

/// A buffer of the score type, with the batch entries, heads and rows of
/// `model`.
Value ChunkedAttention::allocateWide(Value model, int64_t columns,
                                     int64_t rowStep) {
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(builder, builder.getLoc(), model);
  Expr rows(builder, builder.createOrFold<memref::DimOp>(model, kRowDim));
  sizes[kRowDim] = getAsOpFoldResult(divideUp(rows, rowStep) * rowStep);
  sizes[kFeatureDim] = builder.getIndexAttr(columns);
  return memref::AllocOp::create(
      builder, sizes, getScoreType(getElementTypeOrSelf(model)),
      rt::getDeviceMemorySpace(builder.getContext()));
}

void ChunkedAttention::replaceWithTerms(LocalSdpaBackwardOp whole) {
  Value q = whole.getQuery(), querySum;
  bool isTiled = mayTileSum(whole);
  Value statistics = allocateWide(q, kStatisticColumns);
  if (whole.getDquery())
    querySum = allocateWide(
        q, llvm::alignTo(getExtent(q, kFeatureDim), kSumColumnStep),
        isTiled ? kSumRowStep : 1);
  Clauses clauses = whole.getClauses(), ofRows = getRowClauses(clauses),
          ofPairs = clauses.without(Clause::DLse);
  LocalStatisticsOp::create(
      builder, TypeRange(), whole.getOut(), whole.getLse(), whole.getDout(),
      statistics, querySum, isTiled, ofRows.getValues(), ofRows.getNames());
  LocalSdpaTermsOp::create(
      builder, TypeRange(), whole.getBatches(), whole.getQueryHeads(),
      whole.getQueryRows(), whole.getKeyHeads(), whole.getKeyRows(),
      whole.getQueryLength(), whole.getKeyLength(), q, whole.getKey(),
      whole.getValue(), statistics, whole.getDout(), ofPairs.getValues(),
      querySum, keySum, valueSum, whole.getGroupSize(), whole.getScale(),
      whole.getMaskAttr(), whole.getDeterministic(), ofPairs.getNames(),
      /*accumulate=*/true, isTiled);
  if (querySum)
    FinishGradientOp::create(builder, TypeRange(), querySum, whole.getDquery(),
                             whole.getScale(), isTiled,
                             clauses.get(Clause::Scale));
  whole.erase();
}

void ChunkedAttention::finishKeySums(LocalSdpaBackwardOp whole) {
  if (keySum)
    FinishGradientOp::create(builder, TypeRange(), keySum, whole.getDkey(),
                             whole.getScale(), /*tiled=*/false,
                             whole.getClauses().get(Clause::Scale));
  Value heads = whole.getKeyHeads(), rows = whole.getKeyRows();
  if (valueSum)
    TakeOp::create(builder, TypeRange(), valueSum, whole.getDvalue(), heads,
                   rows, heads, rows);
}

void ChunkedAttention::run(int64_t leastBytes) {
  // With static heads in whole groups, all ranks find the same chunks.
  int64_t heads = getExtent(op.getQuery(), kHeadDim),
          keyHeads = getExtent(op.getKey(), kHeadDim);
  cutsKeys = keyHeads != 1;
  units = cutsKeys ? keyHeads : heads;
  if (units < 2 || (cutsKeys && heads != keyHeads * op.getGroupSize()))
    return;
  findTransfers(/*areInputs=*/true);
  findTransfers(/*areInputs=*/false);
  int64_t bytesPerPosition = cutOperands();
  if (bytesPerPosition == 0)
    return;
  movesQueries = llvm::any_of(transfers, [&](const Transfer &transfer) {
    return transfer.cut && transfer.getNearBuffer() == op.getQuery();
  });

  builder.setInsertionPointAfter(last);
  auto reaches = [&](int64_t multiple) {
    return divideUp(multiple * leastBytes, bytesPerPosition) <=
           min(Expr(builder, op.getQueryLength()),
               Expr(builder, op.getKeyLength()));
  };
  if (matchPattern(reaches(1), m_Zero()))
    return;
  Chunking chunking = chooseChunks(reaches);
  shrinkTemporaries(chunking);
  ChunkPipeline pipeline{
      chunking.get([](const Bounds &bounds) { return bounds.size() - 1; }),
      [&](Expr index) { return chunking.getBegin(index); }, transfers,
      /*runsAttention=*/true};

  auto backward = dyn_cast<LocalSdpaBackwardOp>(*op);
  if (backward && !cutsKeys) {
    for (auto [sum, gradient] : {std::pair(&keySum, backward.getDkey()),
                                 std::pair(&valueSum, backward.getDvalue())}) {
      if (!gradient)
        continue;
      *sum = allocateWide(gradient, getExtent(gradient, kFeatureDim));
      ZerosOp::create(builder, TypeRange(), *sum);
    }
  }
  pipeline.emit([&](const Chunk &chunk) {
    Operation *copy = emitChunk(chunk);
    if (!keySum && !valueSum)
      return;
    replaceWithTerms(cast<LocalSdpaBackwardOp>(copy));
    when(equal(chunk.index + 1, pipeline.count),
         [&] { finishKeySums(backward); });
  });
  for (Operation *follower : followers)
    follower->moveBefore(builder.getInsertionBlock(),
                         builder.getInsertionPoint());
  op.erase();
}

void attn::pipelineAttention(LocalAttentionOpInterface op, int64_t leastBytes) {
  ChunkedAttention(op).run(leastBytes);
}
