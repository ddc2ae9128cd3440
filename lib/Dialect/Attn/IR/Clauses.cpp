//===- Clauses.cpp - The optional operands of attention -------------------===//

#include "attn/Dialect/Attn/IR/Clauses.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::attn;

ArrayRef<ClauseInfo> attn::getClauseTable() {
  using enum ClauseInfo::Flags;
  static constexpr ClauseInfo kTable[] = {
#define ATTN_CLAUSE(enumerator, name, keyword, dims, element, flags)           \
  {Clause::enumerator, name, keyword, dims, ClauseInfo::element, flags},
#include "attn/Dialect/Attn/IR/Clauses.def"
  };
  return kTable;
}

std::optional<Clause> attn::findClause(StringRef name) {
  for (const ClauseInfo &info : getClauseTable())
    if (info.name == name)
      return info.clause;
  return std::nullopt;
}

std::optional<PairDim> attn::getPairDim(Clause clause, Type type, size_t dim) {
  return Clauses().getPairDim(clause, type, dim);
}

std::optional<PairDim> Clauses::getPairDim(Clause clause, Type type,
                                           size_t dim) const {
  const ClauseInfo &info = getInfo(clause);
  if (info.dims.empty() || (info.has(ClauseInfo::Broadcasts) &&
                            cast<ShapedType>(type).getDimSize(dim) == 1))
    return std::nullopt;
  bool isPaged = get(Clause::Pages) != nullptr;
  switch (info.dims[dim]) {
  case 'b':
    return kPairBatch;
  case 'h':
    return kPairHead;
  case 'i':
    return kPairQuery;
  case 'j':
    return isPaged ? std::nullopt : std::optional(kPairKey);
  case 's':
    return get(Clause::QueryOffsets) ? kSequence : kPairBatch;
  case 'p':
    return isPaged ? kPage : kPairBatch;
  case 'g':
    return kKeyHead;
  case 'r':
    return kPairKey;
  default:
    return std::nullopt;
  }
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
