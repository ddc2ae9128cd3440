//===- Variant.cpp - Everything that sets attention apart from plain ------===//

#include "attn/Dialect/Attn/IR/Variant.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

static VariantOwnerOpInterface findOwner(const Clauses &clauses) {
  Value variant = clauses.get(Clause::Variant);
  return variant ? variant.getDefiningOp<VariantOwnerOpInterface>() : nullptr;
}

/// Of a whole op, whose lists may not be verified yet.
static bool listsEachHead(AttentionOpInterface op) {
  Value lists = op.getClauses().get(Clause::KeyBlocks);
  return lists && cast<ShapedType>(lists.getType()).getRank() > kPairHead &&
         getExtent(lists, kHeadDim) > getExtent(op.getKey(), kHeadDim);
}

Variant::Variant(Clauses clauses, VariantOwnerOpInterface owner)
    : clauses(std::move(clauses)) {
  if (!owner)
    return;
  if (FloatAttr cap = owner.getSoftcapAttr())
    softcap = cap.getValueAsDouble();
  if (FloatAttr share = owner.getDropoutAttr())
    dropout = share.getValueAsDouble();
  score = owner.getScoreBody();
  where = owner.getWhereBody();

  auto local = dyn_cast<VariantOp>(*owner);
  auto forward = dyn_cast<SdpaOp>(*owner);
  findsMaxima = local ? local.getFindsMaxima() : forward && forward.getMaxima();
  hasEightBitProducts = local ? local.getEightBitProducts()
                              : forward && forward.getEightBitProducts();
  if (ArrayAttr size = owner.getBlockSizeAttr())
    keyBlocks = {cast<IntegerAttr>(size[0]).getInt(),
                 cast<IntegerAttr>(size[1]).getInt(),
                 local ? local.getListsEachHead()
                       : listsEachHead(cast<AttentionOpInterface>(*owner))};
}

Variant::Variant(const Clauses &clauses)
    : Variant(clauses, findOwner(clauses)) {}

Variant::Variant(AttentionOpInterface op)
    : Variant(op.getClauses(), isa<VariantOwnerOpInterface>(*op)
                                   ? cast<VariantOwnerOpInterface>(*op)
                                   : findOwner(op.getClauses())) {}

std::optional<PairDim> Variant::getPairDim(Clause clause, Type type,
                                           size_t dim) const {
  if (clause == Clause::KeyBlocks && keyBlocks) {
    if (dim == kPairHead && cast<ShapedType>(type).getDimSize(dim) != 1)
      return keyBlocks->listsEachHead ? kPairHead : kKeyHead;
    // A list of several queries may be needed by several ranks.
    if (dim == kPairQuery && keyBlocks->queries == 1)
      return kPairQuery;
  }
  return clauses.getPairDim(clause, type, dim);
}

Value Variant::createOp(ImplicitLocOpBuilder &builder) const {
  if (!softcap && dropout == 0 && !score && !where && !keyBlocks &&
      !findsMaxima && !hasEightBitProducts)
    return nullptr;
  auto op = VariantOp::create(
      builder, builder.getType<VariantType>(),
      softcap ? builder.getF64FloatAttr(*softcap) : nullptr,
      dropout != 0 ? builder.getF64FloatAttr(dropout) : nullptr,
      keyBlocks ? builder.getI64ArrayAttr({keyBlocks->queries, keyBlocks->keys})
                : nullptr,
      keyBlocks && keyBlocks->listsEachHead, findsMaxima, hasEightBitProducts,
      /*bodiesCount=*/score || where ? 2 : 0);
  IRMapping mapping;
  for (auto [region, body] :
       llvm::zip(op.getBodies(), std::array{score, where}))
    if (body)
      body->getParent()->cloneInto(&region, mapping);
  return op;
}

MaskAttr attn::getReach(MaskAttr mask, const Clauses &clauses) {
  if (!mask)
    return nullptr;
  // With the same offsets on both sides, all sequences share one diagonal.
  if (clauses.get(Clause::Pages) ||
      clauses.get(Clause::QueryOffsets) != clauses.get(Clause::KeyOffsets) ||
      (clauses.locatesSequences() && clauses.get(Clause::KeyLengths)))
    return MaskAttr::get(mask.getContext(), /*causal=*/false,
                         /*bottomRight=*/false);
  return clauses.get(Clause::KeyLengths) ? mask.forAnyKeyLength() : mask;
}

bool attn::mayTileSum(AttentionOpInterface op) {
  // A sequence or a list may start in the middle of a tile, and warps share the
  // rows of wider heads.
  constexpr int64_t kWidest = 256;
  return isNarrowReal(getElementTypeOrSelf(op.getQuery())) &&
         !op.getClauses().locatesSequences() &&
         !op.getClauses().get(Clause::KeyBlocks) &&
         std::max(getExtent(op.getKey(), kFeatureDim),
                  getExtent(op.getValue(), kFeatureDim)) <= kWidest;
}

SmallVector<Differentiated, 2> attn::getDifferentiated(const Clauses &clauses,
                                                       bool includesCaptures) {
  SmallVector<Differentiated, 2> all;
  size_t captures = 0;
  for (auto [index, clause, operand] :
       llvm::enumerate(clauses.getKinds(), clauses.getValues())) {
    Type element = getElementTypeOrSelf(operand);
    bool isCapture = clause == Clause::Capture;
    if (isCapture ? includesCaptures && isa<FloatType>(element) &&
                        !isEightBit(element)
                  : getInfo(clause).has(ClauseInfo::HasGradient))
      all.push_back({clause, operand, index, captures});
    captures += isCapture;
  }
  return all;
}

SmallVector<Differentiated, 2> attn::getDifferentiated(SdpaBackwardOp op) {
  SmallVector<Differentiated, 2> all =
      getDifferentiated(op.getClauses(), /*includesCaptures=*/true);
  all.truncate(op.getClauseGradients().size());
  return all;
}

bool attn::needsNoKeys(Clause clause, Type type) {
  return clause == Clause::Sinks ||
         (clause == Clause::Bias && !getPairDim(clause, type, kPairKey));
}

Clauses attn::getRowClauses(const Clauses &clauses) {
  Clauses taken;
  for (Clause clause : {Clause::DLse, Clause::QuerySegments,
                        Clause::KeySegments, Clause::Sinks, Clause::WeightSums})
    taken.add(clause, clauses.get(clause));
  return taken;
}

Value attn::createRowGradient(ImplicitLocOpBuilder &builder, Value out,
                              Value lse, Value dout, const Clauses &clauses,
                              Value destination) {
  Clauses taken = getRowClauses(clauses);
  return LocalRowBackwardOp::create(builder, destination.getType(), out, lse,
                                    dout, destination, taken.getValues(),
                                    taken.getNames())
      ->getResult(0);
}
