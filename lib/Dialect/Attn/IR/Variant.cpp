//===- Variant.cpp - Everything that sets attention apart from plain ------===//

#include "attn/Dialect/Attn/IR/Variant.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::attn;

static VariantOp findOwner(const Clauses &clauses) {
  Value variant = clauses.get(Clause::Variant);
  return variant ? variant.getDefiningOp<VariantOp>() : nullptr;
}

Variant::Variant(const Clauses &clauses)
    : Variant(clauses, findOwner(clauses)) {}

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

SmallVector<Clause, 2> attn::getDifferentiated(const Clauses &clauses) {
  return llvm::filter_to_vector<2>(clauses.getKinds(), hasGradient);
}

bool attn::needsNoKeys(Clause clause, Type type) {
  return clause == Clause::Sinks || !getPairDim(clause, type, kPairKey);
}

Value attn::createRowGradient(ImplicitLocOpBuilder &builder, Value out,
                              Value lse, Value dout, const Clauses &clauses,
                              Value destination) {
  Clauses taken;
  for (Clause clause : {Clause::DLse, Clause::QuerySegments,
                        Clause::KeySegments, Clause::Sinks, Clause::WeightSums})
    taken.add(clause, clauses.get(clause));
  return LocalRowBackwardOp::create(builder, destination.getType(), out, lse,
                                    dout, destination, taken.getValues(),
                                    taken.getNames())
      ->getResult(0);
}
