//===- Charges.cpp - What each op of a partitioned program costs ----------===//

#include "Counting.h"
#include "Interpreter.h"
#include "attn/Analysis/Cost/Chunks.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Variant.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

/// A rank receives the terms of its share, and then the sums of all others. The
/// runtime deals out units of 8 elements, and the first members get one more.
static double countAllReduceBytes(double count, int64_t termBytes,
                                  int64_t sumBytes, int64_t members,
                                  int64_t member) {
  double units = std::ceil(count / 8), each = std::floor(units / members);
  auto getStart = [&](double index) {
    double longer = std::min(index, units - each * members);
    return std::min(count, 8 * (each * index + longer));
  };
  double share = getStart(member + 1) - getStart(member);
  return share * (members - 1) * termBytes + (count - share) * sumBytes;
}

static ExchangeKind getKind(Operation *op) {
  return isa<AllGatherOp>(op)       ? ExchangeKind::AllGather
         : isa<AllToAllOp>(op)      ? ExchangeKind::AllToAll
         : isa<ReduceScatterOp>(op) ? ExchangeKind::ReduceScatter
                                    : ExchangeKind::AllReduce;
}

/// Whether it has to wait for another collective.
static bool isSentOn(Value source) {
  return isa_and_present<AllGatherOp, AllToAllOp, ReduceScatterOp, AllReduceOp,
                         ExchangeOp>(source.getDefiningOp());
}

template <typename MoveOp>
auto CostModel::Interpreter::chargeCollective(
    MoveOp op, ArrayRef<StringAttr> axes,
    std::function<double(const Tensor &, const Tensor &)> count) -> Action {
  return [=, this, link = ledger.getLink(axes), members = mesh.countParts(axes),
          source = getSlot(op.getSource()), waits = isSentOn(op.getSource()),
          destination = getSlot(op.getDestination())] {
    double received = count(*source->tensor, *destination->tensor);
    if (waits)
      ledger.freeStaging();
    ledger.stage(source->tensor->bytes, received, members);
    // It takes as long to scatter a tensor as to gather one.
    double sent =
        isa<AllToAllOp>(*op)
            ? source->tensor->bytes - (destination->tensor->bytes - received)
            : 0;
    ledger.exchange(getKind(op), received,
                    link.getSeconds(std::max(received, sent)));
  };
}

auto CostModel::Interpreter::charge(ExchangeOp op) -> Action {
  Block &boxes = op.getBoxes().front();
  return [this, computeBoxes = translate(boxes),
          member = getSlot(boxes.getArgument(0)),
          sets = getSlots(boxes.getTerminator()->getOperands()),
          source = getSlot(op.getSource()),
          axes = llvm::to_vector(op.getAxes().getAsRange<StringAttr>()),
          sums = op.getSum(), kind = op.getKind(),
          waits = isSentOn(op.getSource())] {
    using Box = SmallVector<Positions<int64_t>, 5>;
    auto getBoxes = [&](int64_t rank) {
      member->number = rank;
      computeBoxes();
      std::pair<Box, Box> result;
      for (auto [index, slot] : llvm::enumerate(sets))
        (index < sets.size() / 2 ? result.first : result.second)
            .push_back(slot->set);
      return result;
    };
    auto countBytes = [&](const Box &lhs, const Box &rhs) {
      double bytes = source->tensor->elementBytes;
      for (auto [one, other] : llvm::zip_equal(lhs, rhs))
        bytes *= countCommonOfRuns(one, other);
      return bytes;
    };

    int64_t self = ledger.getRank();
    auto [held, wanted] = getBoxes(self);
    double received = countBytes(wanted, wanted) - countBytes(held, wanted);
    double seconds = ledger.getLink(axes).getSeconds(received);
    // Only these need to know where each byte comes from.
    if (sums || mesh.hasLinks()) {
      double latency = 0;
      received = seconds = 0;
      for (int64_t index : llvm::seq(mesh.countParts(axes))) {
        int64_t peer = mesh.getGroupMember(self, axes, index);
        double bytes =
            peer == self ? 0 : countBytes(getBoxes(peer).first, wanted);
        if (bytes == 0)
          continue;
        Ledger::Link link = ledger.getLinkTo(peer);
        received += bytes;
        seconds += bytes / link.bandwidth;
        latency = std::max(latency, link.latency);
      }
      seconds += latency;
    }
    if (waits)
      ledger.freeStaging();
    // Terms that cover only parts are added up in a wide copy of the result.
    double partialSums = sums ? countBytes(wanted, wanted) : 0;
    ledger.stage(source->tensor->bytes, received + partialSums,
                 mesh.countParts(axes));
    ledger.exchange(kind, received, seconds);
  };
}

auto CostModel::Interpreter::charge(StartOp op) -> Action {
  return [this, sources = getSlots(op.getSources()), dim = op.getDim(),
          count = getSlot(op.getCount()), to = getSlot(op.getTo()),
          from = getSlot(op.getFrom()), result = getSlot(op.getTransfer())] {
    auto transfer = std::make_shared<Transfer>();
    double sent = 0, received = 0;
    for (Slot *source : sources) {
      SmallVector<int64_t, 5> sizes = source->tensor->sizes;
      sizes[dim] = count->number;
      transfer->sent.push_back(source->tensor);
      transfer->received.push_back(std::make_shared<Tensor>(
          &ledger, std::move(sizes), source->tensor->elementBytes));
      sent += transfer->sent.back()->bytes;
      received += transfer->received.back()->bytes;
    }
    auto getSeconds = [&](double bytes, Slot *peer) {
      return bytes == 0 ? 0 : ledger.getLinkTo(peer->number).getSeconds(bytes);
    };
    transfer->end = ledger.transfer(
        received, std::max(getSeconds(sent, to), getSeconds(received, from)));
    result->transfer = std::move(transfer);
  };
}

auto CostModel::Interpreter::charge(WaitOp op) -> Action {
  return [this, slot = getSlot(op.getTransfer()),
          results = getSlots(op.getReceived())] {
    Transfer transfer = std::exchange(*slot->transfer, {});
    ledger.waitUntil(transfer.end);
    for (auto [result, tensor] : llvm::zip_equal(results, transfer.received))
      result->tensor = tensor;
  };
}

auto CostModel::Interpreter::charge(HandOverOp op) -> Action {
  return [this, from = op.getFromAttr(), source = getSlot(op.getSource()),
          result = getSlot(op)] {
    result->tensor = source->tensor;
    if (mesh.isOnStage(ledger.getRank(), from))
      return;
    double bytes = source->tensor->bytes;
    ledger.borrow(bytes);
    ledger.waitUntil(ledger.transfer(
        bytes, ledger.getLink(from.getAxis()).getSeconds(bytes)));
  };
}

/// Into how many chunks of heads the op and its collectives can be cut.
static int64_t countChunks(LocalAttentionOpInterface op) {
  auto countHeads = [](Value tensor) {
    return std::clamp<int64_t>(getExtent(tensor, kHeadDim), 1, kMaxChunks);
  };
  if (!isa<LocalSdpaOp, LocalSdpaBackwardOp>(*op))
    return 1;
  bool movesQueries =
      isa_and_present<AllToAllOp, ExchangeOp>(op.getQuery().getDefiningOp());
  return countHeads(countHeads(op.getKey()) == 1 && movesQueries ? op.getQuery()
                                                                 : op.getKey());
}

auto CostModel::Interpreter::chargeAttention(LocalAttentionOpInterface op,
                                             int64_t keyProducts,
                                             int64_t valueProducts) -> Action {
  auto getColumns = [](Value tensor) {
    return cast<ShapedType>(tensor.getType()).getDimSize(kFeatureDim);
  };
  int64_t headSize = getColumns(op.getKey());
  double flopsPerPair =
      2 * (keyProducts * headSize + valueProducts * getColumns(op.getValue()));
  // The backward kernels keep a few statistics and a sum for each query.
  int64_t bytesPerQuery =
      isa<LocalSdpaBackwardOp>(*op)
          ? (kStatisticColumns + headSize) *
                getByteWidth(getScoreType(getElementTypeOrSelf(op.getQuery())))
          : 0;
  auto findSlot = [&](Clause clause) {
    Value tensor = op.getClauses().get(clause);
    return tensor ? getSlot(tensor) : nullptr;
  };
  return [=, this, table = findSlot(Clause::Pages),
          offsets = findSlot(Clause::KeyOffsets), mask = op.getMaskAttr(),
          lists = findSlot(Clause::KeyBlocks), blocks = Variant(op).keyBlocks,
          chunks = countChunks(op),
          hasDocuments = op.getClauses().get(Clause::Documents) != nullptr,
          batches = getSlot(op.getBatches()),
          heads = getSlot(op.getQueryHeads()),
          queries = getSlot(op.getQueryRows()), keys = getSlot(op.getKeyRows()),
          queryLength = getSlot(op.getQueryLength()),
          keyLength = getSlot(op.getKeyLength())] {
    double matrices =
        static_cast<double>(batches->set.count) * heads->set.count;
    // Kernels look up the begin and the end of each row's document.
    double spanBytes = hasDocuments ? 8.0 * batches->set.count *
                                          (queries->set.count + keys->set.count)
                                    : 0;
    ledger.borrow(matrices * queries->set.count * bytesPerQuery + spanBytes);
    Mask<int64_t> pairs(mask, queries->set, keys->set, queryLength->number,
                        keyLength->number);
    // The first batch entry stands for all.
    int64_t entry = batches->set.getPosition(0);
    if (hasDocuments)
      pairs.separateDocuments(
          [&](int64_t query) {
            return documents.findSpan(queries->set.getPosition(query),
                                      {entry, entry + 1}, keyLength->number);
          },
          /*ofKeys=*/nullptr);
    if (keys->set.count == 0)
      return;
    // Only the device knows the lengths, so a table counts as full, and the
    // sequences of a ragged batch as equal.
    double count = table ? static_cast<double>(queries->set.count) *
                               keys->set.count * table->tensor->sizes.back()
                         : countPairs(pairs, queries->set.count);
    if (offsets)
      count /= std::max<int64_t>(offsets->tensor->sizes.front() - 1, 1);
    // Entries count as spread evenly over the keys.
    if (lists)
      count *= std::min(
          1.0, static_cast<double>(lists->tensor->sizes.back()) * blocks->keys /
                   (keyLength->number *
                    (table ? max(table->tensor->sizes.back(), 1) : 1)));
    ledger.compute(matrices * flopsPerPair * count, chunks);
  };
}

auto CostModel::Interpreter::charge(Operation *op) -> Action {
  return TypeSwitch<Operation *, Action>(op)
      .Case([&](AllGatherOp gather) {
        return chargeCollective(gather, gather.getSplit().getAxes(),
                                [](const Tensor &from, const Tensor &to) {
                                  return to.bytes - from.bytes;
                                });
      })
      .Case([&](AllToAllOp exchange) {
        return chargeCollective(
            exchange, exchange.getGatherSplit().getAxes(),
            [dim = exchange.getGatherDim()](const Tensor &from,
                                            const Tensor &to) {
              return to.bytes == 0 ? 0
                                   : to.bytes / to.sizes[dim] *
                                         (to.sizes[dim] - from.sizes[dim]);
            });
      })
      .Case([&](ReduceScatterOp sum) {
        ArrayRef<StringAttr> axes = sum.getSplit().getAxes();
        return chargeCollective(sum, axes,
                                [members = mesh.countParts(axes)](
                                    const Tensor &from, const Tensor &to) {
                                  return to.bytes / to.elementBytes *
                                         (members - 1) * from.elementBytes;
                                });
      })
      .Case([&](AllReduceOp sum) {
        auto axes = llvm::to_vector(sum.getAxes().getAsRange<StringAttr>());
        // The members of a group are in the order of their ranks.
        llvm::sort(axes, [&](StringAttr lhs, StringAttr rhs) {
          return mesh.findAxis(lhs)->stride > mesh.findAxis(rhs)->stride;
        });
        return chargeCollective(
            sum, axes, [this, axes](const Tensor &from, const Tensor &to) {
              return countAllReduceBytes(
                  from.bytes / from.elementBytes, from.elementBytes,
                  to.elementBytes, mesh.countParts(axes),
                  mesh.getPartIndex(ledger.getRank(), axes));
            });
      })
      .Case([&](linalg::LinalgOp structured) -> Action {
        std::optional<Contraction> loops = Contraction::of(structured);
        if (!loops)
          return nullptr;
        // Each element of the result takes a multiply-add along the depth.
        AffineMap map = structured.getIndexingMapsArray().front();
        auto depth = llvm::map_to_vector(loops->depth, [&](unsigned loop) {
          return *map.getResultPosition(
              getAffineDimExpr(loop, map.getContext()));
        });
        return [this, depth, left = getSlot(op->getOperand(0)),
                result = getSlot(op->getOperand(2))] {
          double flops =
              2 * result->tensor->bytes / result->tensor->elementBytes;
          for (unsigned dim : depth)
            flops *= left->tensor->sizes[dim];
          ledger.compute(flops);
        };
      })
      .Case<ExchangeOp, StartOp, WaitOp, HandOverOp>(
          [&](auto typed) { return charge(typed); })
      .Case<LocalSdpaOp, LocalSdpaPartialOp, LocalSdpaFinishOp>(
          [&](auto forward) { return chargeAttention(forward, 1, 1); })
      .Case<LocalBiasBackwardOp, LocalCaptureBackwardOp>(
          [&](auto backward) { return chargeAttention(backward, 1, 1); })
      .Case<LocalSdpaBackwardOp, LocalSdpaTermsOp>([&](auto backward) {
        // The scores, then dP if dS is needed, and one product for each
        // gradient.
        int64_t fromScores =
            (backward.getDquery() != nullptr) + (backward.getDkey() != nullptr);
        return chargeAttention(backward, 1 + fromScores,
                               (fromScores > 0) +
                                   (backward.getDvalue() != nullptr));
      })
      .Default(nullptr);
}
