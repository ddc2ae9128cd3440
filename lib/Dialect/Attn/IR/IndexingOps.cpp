//===- IndexingOps.cpp - Scans and scatters -------------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Syntax.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using arith::AtomicRMWKind;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

static LogicalResult verifyKind(Operation *op, AtomicRMWKind kind,
                                Type element) {
  using enum AtomicRMWKind;
  bool isForFloats = llvm::is_contained(
      {addf, mulf, maximumf, maxnumf, minimumf, minnumf}, kind);
  if (kind == assign ||
      (isForFloats ? isa<FloatType>(element) : element.isSignlessInteger()))
    return success();
  return op->emitOpError("cannot fold ")
         << element << " by '" << arith::stringifyAtomicRMWKind(kind) << "'";
}

template <typename Op>
static LogicalResult verifyScan(Op op, Value input) {
  if (op.getDim() >= getShape(input).size())
    return op.emitOpError("has no dimension ")
           << op.getDim() << " in " << input.getType();
  if (op.getKind() == AtomicRMWKind::assign)
    return op.emitOpError("cannot fold by 'assign'");
  return verifyKind(op, op.getKind(), getElementTypeOrSelf(input));
}

LogicalResult ScanOp::verify() { return verifyScan(*this, getInput()); }

LogicalResult LocalScanOp::verify() {
  if (failed(verifyCompatibleShape(getShape(getSource()),
                                   getShape(getDestination()))) ||
      getElementTypeOrSelf(getSource()) !=
          getElementTypeOrSelf(getDestination()))
    return emitOpError("expects a destination like its source");
  return verifyScan(*this, getSource());
}

ShardingRule ScanOp::getShardingRule() {
  ShardingRule rule = ShardingRule::getIdentity(getType().getRank());
  rule.factors[getDim()].kind = Factor::Gathered;
  return rule;
}

FailureOr<SmallVector<Value>>
ScanOp::buildLocal(OpBuilder &builder, ArrayRef<LocalTensor> operands,
                   ArrayRef<LocalTensor> results) {
  Value empty = results[0].value;
  return SmallVector<Value>(
      LocalScanOp::create(builder, getLoc(), empty.getType(), operands[0].value,
                          empty, getKind(), getDim(), getReverse())
          .getResults());
}

ParseResult
attn::parseSubscripts(OpAsmParser &parser,
                      SmallVectorImpl<OpAsmParser::UnresolvedOperand> &indices,
                      DenseI64ArrayAttr &dims) {
  SmallVector<int64_t> numbers;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        int64_t &dim = numbers.emplace_back(ScatterOp::kIndexed);
        return succeeded(parser.parseOptionalKeyword("dim"))
                   ? parser.parseInteger(dim)
                   : parser.parseOperand(indices.emplace_back());
      }))
    return failure();
  dims = parser.getBuilder().getDenseI64ArrayAttr(numbers);
  return success();
}

void attn::printSubscripts(OpAsmPrinter &printer, Operation *,
                           ValueRange indices, DenseI64ArrayAttr dims) {
  auto next = indices.begin();
  printer << '[';
  llvm::interleaveComma(dims.asArrayRef(), printer, [&](int64_t dim) {
    if (dim == ScatterOp::kIndexed)
      printer << *next++;
    else
      printer << "dim " << dim;
  });
  printer << ']';
}

template <typename Op>
static LogicalResult verifyScatter(Op op, bool mayWiden) {
  ArrayRef<int64_t> dims = op.getDims(), to = getShape(op.getDestination()),
                    from = getShape(op.getUpdates());
  if (dims.size() != to.size() ||
      size_t(llvm::count(dims, ScatterOp::kIndexed)) != op.getIndices().size())
    return op.emitOpError("expects an index for each dimension of ")
           << op.getDestination().getType();
  for (auto [dim, extent] : llvm::zip_equal(dims, to))
    if (dim != ScatterOp::kIndexed &&
        (dim < 0 || dim >= std::ssize(from) || llvm::count(dims, dim) > 1 ||
         failed(verifyCompatibleDims({extent, from[dim]}))))
      return op.emitOpError("cannot take an index from dimension ")
             << dim << " of " << op.getUpdates().getType();
  for (Value indices : op.getIndices()) {
    Type element = getElementTypeOrSelf(indices);
    if (!(element.isSignlessInteger(32) || element.isSignlessInteger(64)) ||
        !llvm::equal(getShape(indices), from, [](int64_t own, int64_t all) {
          return own == 1 || succeeded(verifyCompatibleDims({own, all}));
        }))
      return op.emitOpError("expects i32 or i64 indices that broadcast to ")
             << op.getUpdates().getType() << ", but got " << indices.getType();
  }
  Type element = getElementTypeOrSelf(op.getUpdates()),
       stored = getElementTypeOrSelf(op.getDestination());
  if (stored != element && !(mayWiden && roundsTo(stored, element)))
    return op.emitOpError("cannot fold ") << element << " into " << stored;
  return verifyKind(op, op.getKind(), element);
}

LogicalResult ScatterOp::verify() {
  return verifyScatter(*this, /*mayWiden=*/false);
}

LogicalResult LocalScatterOp::verify() {
  if (getPositions().size() != getIndices().size() ||
      (!getExtents().empty() && getExtents().size() != getIndices().size()))
    return emitOpError("expects positions, and an extent if any, for each "
                       "tensor of indices");
  return verifyScatter(*this, /*mayWiden=*/true);
}

/// Any other initial value would be counted once for each rank.
static bool isPlainSum(ScatterOp op) {
  auto splat = op.getDestination().getDefiningOp<tensor::SplatOp>();
  return op.getKind() == AtomicRMWKind::addf &&
         matchPattern(splat ? splat.getInput() : Value(op.getDestination()),
                      m_AnyZeroFloat());
}

ShardingRule ScatterOp::getShardingRule() {
  ShardingRule rule;
  rule.updatesFirstOperand = !isPlainSum(*this);
  auto addFactor = [&](Factor::Kind kind) {
    rule.factors.push_back({"extent", kind});
    return FactorDim{unsigned(rule.factors.size() - 1)};
  };
  ArrayRef<int64_t> shape = getShape(getUpdates());
  SmallVector<FactorDim, 4> updates, stored;
  for (int64_t dim : llvm::seq(std::ssize(shape)))
    updates.push_back(addFactor(rule.updatesFirstOperand &&
                                        !llvm::is_contained(getDims(), dim)
                                    ? Factor::Whole
                                    : Factor::Parallel));
  for (int64_t dim : getDims())
    stored.push_back(dim == kIndexed ? addFactor(Factor::Parallel)
                                     : updates[dim]);
  rule.tensors = {stored, updates};
  for (Value indices : getIndices())
    for (auto [use, own, all] : llvm::zip_equal(
             rule.tensors.emplace_back(updates), getShape(indices), shape))
      if (own == 1 && all != 1)
        use = addFactor(Factor::Whole);
  rule.tensors.push_back(stored);
  return rule;
}

FailureOr<SmallVector<Value>>
ScatterOp::buildLocal(OpBuilder &builder, ArrayRef<LocalTensor> operands,
                      ArrayRef<LocalTensor> results) {
  bool clears = isPlainSum(*this);
  const LocalTensor &destination = clears ? results[0] : operands[0];
  SmallVector<Value> positions, extents;
  for (auto [dim, set, extent] :
       llvm::zip_equal(getDims(), destination.positions, destination.extents)) {
    if (dim != kIndexed)
      continue;
    positions.push_back(set);
    if (!getDropsOutside())
      extents.push_back(extent);
  }
  return SmallVector<Value>(
      LocalScatterOp::create(
          builder, getLoc(), destination.value.getType(), getKind(),
          operands[1].value,
          llvm::map_to_vector(operands.drop_front(2),
                              std::mem_fn(&LocalTensor::value)),
          destination.value, positions, extents, getDims(), clears)
          .getResults());
}
