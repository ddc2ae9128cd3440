//===- StorageVerifiers.cpp - Rules for offsets, pages and scales ---------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Support/Expr.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult verifyScales(AttentionOpInterface op) {
  Clauses clauses = op.getClauses();
  bool byHead = clauses.get(Clause::KeyHeadScales) != nullptr,
       byToken = clauses.get(Clause::KeyTokenScales) != nullptr;
  if (byHead && byToken)
    return op.emitOpError("cannot have both head_scales and token_scales");
  Type stored = getElementTypeOrSelf(op.getKey());
  if ((byHead || byToken) && !isEightBit(stored))
    return op.emitOpError("takes scales only for K and V of eight bits, not ")
           << stored;
  return success();
}

static LogicalResult verifyCombination(AttentionOpInterface op) {
  Clauses clauses = op.getClauses();
  auto has = [&](Clause clause) { return clauses.get(clause) != nullptr; };
  if (has(Clause::KeyOffsets) && !has(Clause::QueryOffsets))
    return op.emitOpError("needs query_offsets for its key_offsets");
  if (!clauses.locatesSequences())
    return success();
  if (has(Clause::KeyOffsets) == has(Clause::Pages))
    return op.emitOpError(
        "needs either key_offsets or pages for its query_offsets");
  Clause keys = has(Clause::Pages) ? Clause::Pages : Clause::KeyOffsets;
  SmallVector<Clause> excluded{Clause::QuerySegments, Clause::Documents};
  if (keys == Clause::KeyOffsets)
    excluded.append({Clause::Bias, Clause::Allow});
  for (Clause clause : excluded)
    if (has(clause))
      return op.emitOpError("cannot have both ")
             << getName(keys) << " and " << getInfo(clause).keyword;
  if (op.getMaskAttr() && op.getMaskAttr().isDilated())
    return op.emitOpError("cannot have both ")
           << getName(keys) << " and a dilated mask";
  return success();
}

static LogicalResult verifySequenceCounts(AttentionOpInterface op) {
  Clauses clauses = op.getClauses();
  if (!clauses.get(Clause::QueryOffsets))
    return success();
  // A rank may hold none of the one batch entry.
  if (int64_t entries = getExtent(op.getQuery(), kBatchDim); entries > 1)
    return op.emitOpError("needs a batch size of 1 for its query_offsets, "
                          "but has ")
           << entries;
  std::optional<std::pair<Clause, int64_t>> first;
  for (auto [clause, value] :
       llvm::zip_equal(clauses.getKinds(), clauses.getValues())) {
    bool isOffsets =
        clause == Clause::QueryOffsets || clause == Clause::KeyOffsets;
    if (!isOffsets &&
        clauses.getPairDim(clause, value.getType(), 0) != kSequence)
      continue;
    int64_t extent = cast<ShapedType>(value.getType()).getDimSize(0);
    if (ShapedType::isDynamic(extent))
      continue;
    int64_t count = extent - isOffsets;
    if (count < 0)
      return op.emitOpError("needs at least one of ") << getName(clause);
    first = first.value_or(std::pair(clause, count));
    if (count != first->second)
      return op.emitOpError("has ")
             << first->second << " sequences in " << getName(first->first)
             << " but " << count << " in " << getName(clause);
  }
  return success();
}

static LogicalResult verifyKeyBlocks(AttentionOpInterface op) {
  Variant variant(op);
  Value lists = variant.clauses.get(Clause::KeyBlocks);
  if ((lists != nullptr) != variant.keyBlocks.has_value())
    return op.emitOpError("needs both key_blocks and block_size, or neither");
  if (!lists)
    return success();
  int64_t listed = variant.keyBlocks->queries;
  for (int64_t size : {listed, variant.keyBlocks->keys})
    if (failed(verifyPositiveUpTo([&] { return op.emitOpError(); },
                                  "block size", size, kMaxBlockSize)))
      return failure();
  if (variant.has(Clause::KeyOffsets))
    return op.emitOpError("cannot have both key_offsets and key_blocks");
  if (variant.has(Clause::QueryOffsets) && listed != 1)
    return op.emitOpError("needs a list for each query under query_offsets, "
                          "but has blocks of ")
           << listed;
  if (!isa<WholeAttentionOpInterface>(*op))
    return success();

  int64_t heads = getExtent(op.getQuery(), kHeadDim),
          keyHeads = getExtent(op.getKey(), kHeadDim),
          queries = getExtent(op.getQuery(), kRowDim);
  if (!llvm::is_contained<int64_t>({1, keyHeads, heads},
                                   getExtent(lists, kHeadDim)))
    return op.emitOpError("expects key_blocks to have a static 1, ")
           << keyHeads << " or " << heads << " heads, but got "
           << lists.getType();
  if (ShapedType::isStatic(queries) &&
      failed(verifyCompatibleDims(
          {divideUp(queries, listed), getExtent(lists, kRowDim)})))
    return op.emitOpError("expects ")
           << divideUp(queries, listed) << " lists in key_blocks for its "
           << queries << " queries, but got " << getExtent(lists, kRowDim);
  return success();
}

LogicalResult attn::verifyStorage(AttentionOpInterface op) {
  return failure(failed(verifyScales(op)) || failed(verifyCombination(op)) ||
                 failed(verifyKeyBlocks(op)) ||
                 failed(verifySequenceCounts(op)));
}
