//===- Clauses.cpp - The optional operands of attention -------------------===//

#include "attn/Dialect/Attn/IR/Clauses.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::attn;

static constexpr StringLiteral kNames[] = {
    "dlse",         "bias",        "allow",  "query_segments",
    "key_segments", "key_lengths", "sinks",  "seed",
    "weight_sums",  "capture",     "variant"};

StringRef attn::getName(Clause clause) {
  return kNames[llvm::to_underlying(clause)];
}

std::optional<Clause> attn::findClause(StringRef name) {
  const StringLiteral *found = llvm::find(kNames, name);
  if (found == std::end(kNames))
    return std::nullopt;
  return static_cast<Clause>(found - kNames);
}

ArrayRef<PairDim> attn::getPairDims(Clause clause) {
  static constexpr PairDim kAll[] = {kPairBatch, kPairHead, kPairQuery,
                                     kPairKey},
                           kQueries[] = {kPairBatch, kPairQuery},
                           kKeys[] = {kPairBatch, kPairKey};
  switch (clause) {
  case Clause::DLse:
  case Clause::WeightSums:
    return ArrayRef(kAll).drop_back();
  case Clause::Bias:
  case Clause::Allow:
    return kAll;
  case Clause::QuerySegments:
    return kQueries;
  case Clause::KeySegments:
    return kKeys;
  case Clause::KeyLengths:
    return kAll[kPairBatch];
  case Clause::Sinks:
    return kAll[kPairHead];
  default:
    return {};
  }
}

std::optional<PairDim> attn::getPairDim(Clause clause, Type type, size_t dim) {
  ArrayRef<PairDim> dims = getPairDims(clause);
  bool mayBroadcast = clause == Clause::Bias || clause == Clause::Allow;
  if (dims.empty() ||
      (mayBroadcast && cast<ShapedType>(type).getDimSize(dim) == 1))
    return std::nullopt;
  return dims[dim];
}

Clauses::Clauses(ValueRange operands, ArrayAttr names) : values(operands) {
  kinds.assign(operands.size() - (names ? names.size() : 0), Clause::DLse);
  if (names)
    for (StringRef name : names.getAsValueRange<StringAttr>())
      kinds.push_back(*findClause(name));
}

void Clauses::add(Clause clause, Value value) {
  if (!value)
    return;
  Clause *place = llvm::upper_bound(kinds, clause);
  values.insert(values.begin() + (place - kinds.begin()), value);
  kinds.insert(place, clause);
}

Clauses Clauses::without(Clause clause) const {
  Clauses rest;
  for (auto [kind, value] : llvm::zip_equal(kinds, values))
    if (kind != clause)
      rest.add(kind, value);
  return rest;
}

Value Clauses::get(Clause clause) const {
  const Clause *found = llvm::find(kinds, clause);
  return found == kinds.end() ? nullptr : values[found - kinds.begin()];
}

SmallVector<Value> Clauses::getCaptures() const {
  auto [begin, end] = std::ranges::equal_range(kinds, Clause::Capture);
  return SmallVector<Value>(
      getValues().slice(begin - kinds.begin(), end - begin));
}

ArrayAttr Clauses::getNames() const {
  auto names = llvm::map_to_vector(without(Clause::DLse).kinds, getName);
  return names.empty()
             ? nullptr
             : Builder(values.front().getContext()).getStrArrayAttr(names);
}
