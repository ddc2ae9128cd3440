//===- VariantVerifiers.cpp - Rules for clauses and regions ---------------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Variant.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult attn::verifyClauseNames(Operation *op, ValueRange operands,
                                      ArrayAttr names,
                                      ArrayRef<Clause> refused) {
  size_t named = names ? names.size() : 0;
  auto isKnown = [](StringRef name) {
    return findClause(name).value_or(Clause::DLse) != Clause::DLse;
  };
  if (operands.size() < named || operands.size() > named + 1 ||
      (names && !llvm::all_of(names.getAsValueRange<StringAttr>(), isKnown)))
    return op->emitOpError("expects 'clause_names' to name its ")
           << operands.size() << " clause operands, apart from dlse";

  Clauses clauses(operands, names);
  ArrayRef<Clause> kinds = clauses.getKinds();
  for (auto [before, kind] : llvm::zip(kinds, kinds.drop_front(!kinds.empty())))
    if (before > kind ||
        (before == kind && !getInfo(kind).has(ClauseInfo::Repeats)))
      return op->emitOpError("cannot have '")
             << getName(kind) << "' after '" << getName(before) << "'";
  for (auto [first, second] :
       llvm::zip(getClauseTable(), getClauseTable().drop_front()))
    if (first.keyword == second.keyword &&
        !clauses.get(first.clause) != !clauses.get(second.clause))
      return op->emitOpError("needs both '")
             << first.name << "' and '" << second.name << "', or neither";
  for (auto [kind, value] : llvm::zip_equal(kinds, operands)) {
    if (llvm::is_contained(refused, kind))
      return op->emitOpError("takes no clause '") << getName(kind) << "'";
    if (getInfo(kind).has(ClauseInfo::ForwardOnly) && !isForward(op))
      return op->emitOpError("has no gradient under '")
             << getInfo(kind).keyword << "'";
    Type type = value.getType();
    if (getInfo(kind).element == ClauseInfo::NoTensor
            ? !isa<VariantType>(type)
            : !isa<RankedTensorType>(type) &&
                  (isa<ShardableOpInterface>(op) || !isa<MemRefType>(type)))
      return op->emitOpError("cannot take ")
             << type << " as '" << getName(kind) << "'";
  }
  return success();
}

static Type getExpectedElement(Clause clause, Type element) {
  Builder builder(element.getContext());
  switch (getInfo(clause).element) {
  case ClauseInfo::Query:
    return element;
  case ClauseInfo::Score:
    return getScoreType(element);
  case ClauseInfo::I1:
    return builder.getI1Type();
  case ClauseInfo::I32:
    return builder.getI32Type();
  case ClauseInfo::I64:
    return builder.getI64Type();
  case ClauseInfo::F32:
    return builder.getF32Type();
  case ClauseInfo::Any:
  case ClauseInfo::NoTensor:
    break;
  }
  llvm_unreachable("the clause has no fixed element type");
}

/// By `PairDim`: its name, whether K or Q has its extent, and where.
static constexpr std::tuple<StringLiteral, bool, AttentionDim> kExtents[] = {
    {"batch size", false, kBatchDim},    {"query heads", false, kHeadDim},
    {"query length", false, kRowDim},    {"key length", true, kRowDim},
    {"K/V heads", true, kHeadDim},       {"sequences", false, kBatchDim},
    {"number of pages", true, kBatchDim}};

LogicalResult attn::verifyClause(Operation *op, Clause clause, Value operand,
                                 Value query, Value key, const Clauses &all) {
  auto type = cast<ShapedType>(operand.getType());
  size_t rank = countDims(clause);
  if (type.getShape().size() != rank)
    return op->emitOpError("expects ") << getName(clause) << " to have " << rank
                                       << " dimensions, but got " << type;
  // A Q of eight bits stands for one of the result's type.
  auto forward = dyn_cast<SdpaOp>(op);
  Type element = getExpectedElement(
      clause, getElementTypeOrSelf(forward ? Value(forward.getOut()) : query));
  // A bias may be as precise as the scores that it is added to.
  Type wider = clause == Clause::Bias ? getScoreType(element) : element;
  if (!llvm::is_contained({element, wider}, type.getElementType())) {
    InFlightDiagnostic error = op->emitOpError("expects ") << element;
    if (wider != element)
      error << " or " << wider;
    return error << " elements in " << getName(clause) << ", but got "
                 << type.getElementType();
  }

  for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
    std::optional<PairDim> along = all.getPairDim(clause, type, dim);
    if (!along || along == kSequence)
      continue;
    auto [name, isOfKeys, ownDim] = kExtents[*along];
    if (isOfKeys && !key)
      continue;
    int64_t expected = getExtent(isOfKeys ? key : query, ownDim);
    if (failed(verifyCompatibleDims({expected, extent})))
      return op->emitOpError("has ")
             << name << " " << expected << " in " << (isOfKeys ? "K" : "Q")
             << " but " << extent << " in " << getName(clause);
  }
  return success();
}

LogicalResult attn::verifyClauses(Operation *op, const Variant &variant,
                                  Value query, Value key) {
  const Clauses &clauses = variant.clauses;
  for (auto [kind, value] :
       llvm::zip_equal(clauses.getKinds(), clauses.getValues())) {
    ClauseInfo::Element element = getInfo(kind).element;
    if (element != ClauseInfo::Any && element != ClauseInfo::NoTensor &&
        failed(verifyClause(op, kind, value, query, key, clauses)))
      return failure();
    if (element == ClauseInfo::Any &&
        !isSupportedElement(getElementTypeOrSelf(value)))
      return op->emitOpError("cannot capture elements of ")
             << getElementTypeOrSelf(value);
  }
  if (int64_t count = std::ssize(clauses.getCaptures()); count > kMaxCaptures)
    return op->emitOpError("has ")
           << count << " captures, above the limit of " << kMaxCaptures;
  if (variant.has(Clause::Documents) && isa<WholeAttentionOpInterface>(op) &&
      failed(verifyCompatibleDims(
          {getExtent(query, kRowDim), getExtent(key, kRowDim)})))
    return op->emitOpError("needs as many queries as keys for its documents, "
                           "but has ")
           << getExtent(query, kRowDim) << " and " << getExtent(key, kRowDim);
  if (variant.dropout > 0 && !variant.has(Clause::Seed))
    return op->emitOpError("needs a seed for its dropout");
  return success();
}

LogicalResult attn::verifySignatures(Operation *op, const Variant &variant,
                                     Value query) {
  Builder builder(op->getContext());
  Type score = getScoreType(getElementTypeOrSelf(query));
  auto verify = [&](StringRef name, Block *body, TypeRange first,
                    Type result) -> LogicalResult {
    if (!body)
      return success();
    SmallVector<Type> expected(first);
    expected.append(kPairDimCount, builder.getIndexType());
    for (Value capture : variant.clauses.getCaptures()) {
      auto type = cast<ShapedType>(capture.getType());
      expected.push_back(
          RankedTensorType::get(type.getShape(), type.getElementType()));
    }
    // Canonicalization may learn the extents of a local op's captures.
    auto suits = [](Type given, Type wanted) {
      return isa<RankedTensorType>(given) == isa<RankedTensorType>(wanted) &&
             getElementTypeOrSelf(given) == getElementTypeOrSelf(wanted) &&
             succeeded(verifyCompatibleShape(given, wanted));
    };
    if (!llvm::equal(body->getArgumentTypes(), expected, suits))
      return op->emitOpError("expects '")
             << name << "' to take (" << expected << "), but it takes ("
             << body->getArgumentTypes() << ")";
    if (!body->empty() &&
        !llvm::equal(body->back().getOperandTypes(), ArrayRef(result)))
      return body->back().emitOpError("must give one ")
             << result << " in '" << name << "', but gives ("
             << body->back().getOperandTypes() << ")";
    return success();
  };
  return failure(
      failed(verify("score", variant.score, score, score)) ||
      failed(verify("where", variant.where, {}, builder.getI1Type())));
}

LogicalResult attn::verifyOwnVariant(Operation *op, const Variant &variant) {
  if (auto cap = variant.softcap;
      cap && !(*cap >= kMinSoftcap && *cap <= kMaxSoftcap))
    return op->emitOpError("expects a softcap within the limits of ")
           << kMinSoftcap << " and " << kMaxSoftcap << ", but got " << *cap;
  if (!(variant.dropout >= 0 && variant.dropout < 1))
    return op->emitOpError("expects a dropout from 0 to below 1, but got ")
           << variant.dropout;
  if (op->getNumRegions() != 0 && op->getNumRegions() != 2)
    return op->emitOpError("expects no regions or two, but has ")
           << op->getNumRegions();

  for (Block *body : {variant.score, variant.where}) {
    if (!body)
      continue;
    if (!isa<YieldOp>(body->back()))
      return body->back().emitOpError(
          "cannot end a region of attention; use attn.yield");
    if (int64_t count = body->getOperations().size() - 1; count > kMaxRegionOps)
      return op->emitOpError("has a region of ")
             << count << " ops, above the limit of " << kMaxRegionOps;
    for (Operation &inner : body->without_terminator())
      if (failed(verifyInlinable(inner)))
        return failure();
  }
  return success();
}
