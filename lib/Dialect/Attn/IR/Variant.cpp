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
}

Variant::Variant(const Clauses &clauses)
    : Variant(clauses, findOwner(clauses)) {}

Variant::Variant(AttentionOpInterface op)
    : Variant(op.getClauses(), isa<VariantOwnerOpInterface>(*op)
                                   ? cast<VariantOwnerOpInterface>(*op)
                                   : findOwner(op.getClauses())) {}

Value Variant::createOp(ImplicitLocOpBuilder &builder) const {
  if (!softcap && dropout == 0 && !score && !where)
    return nullptr;
  auto op = VariantOp::create(
      builder, builder.getType<VariantType>(),
      softcap ? builder.getF64FloatAttr(*softcap) : nullptr,
      dropout != 0 ? builder.getF64FloatAttr(dropout) : nullptr,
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
  // A sequence may start in the middle of a tile, and warps share the rows of
  // wider heads.
  constexpr int64_t kWidest = 256;
  return isNarrowReal(getElementTypeOrSelf(op.getQuery())) &&
         !op.getClauses().locatesSequences() &&
         std::max(getExtent(op.getKey(), kFeatureDim),
                  getExtent(op.getValue(), kFeatureDim)) <= kWidest;
}

SmallVector<Clause, 2> attn::getDifferentiated(const Clauses &clauses) {
  return llvm::filter_to_vector<2>(clauses.getKinds(), [](Clause clause) {
    return getInfo(clause).has(ClauseInfo::HasGradient);
  });
}

bool attn::needsNoKeys(Clause clause, Type type) {
  return clause == Clause::Sinks || !getPairDim(clause, type, kPairKey);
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
