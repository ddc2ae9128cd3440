//===- LocalFolders.cpp - Simplifying one rank's program ------------------===//

#include "attn/Dialect/Attn/IR/SetFormulas.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::attn;

Operation *AttnDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

/// Any other number is an error when the program runs, and might overflow the
/// formulas here.
static std::optional<int64_t> getValidConstant(Value index) {
  std::optional<int64_t> number = getConstantIntValue(index);
  return number >= 0 && number <= kMaxExtent ? number : std::nullopt;
}

/// Returns the positions of a set that is made of constants alone.
static std::optional<Positions<int64_t>> evaluate(Value set, const Mesh &mesh) {
  Operation *op = set.getDefiningOp();
  if (!op || followsDocuments(op))
    return std::nullopt;
  Documents<int64_t> unknown;
  SetFormula<int64_t> formula = getSetFormula(op, mesh, unknown);
  if (!formula)
    return std::nullopt;
  if (auto run = dyn_cast<RunOp>(op);
      run && (isZeroInteger(run.getBlock()) || isZeroInteger(run.getStride())))
    return std::nullopt;

  SmallVector<int64_t> numbers;
  SmallVector<Positions<int64_t>, 0> sets;
  for (Value operand : op->getOperands()) {
    if (operand.getType().isIndex()) {
      std::optional<int64_t> number = getValidConstant(operand);
      if (!number)
        return std::nullopt;
      numbers.push_back(*number);
    } else if (std::optional<Positions<int64_t>> inner =
                   evaluate(operand, mesh)) {
      sets.push_back(*inner);
    } else {
      return std::nullopt;
    }
  }
  return formula(numbers, llvm::to_vector_of<const Positions<int64_t> *>(
                              llvm::make_pointer_range(sets)));
}

/// Returns the size of a set, if that is the same constant on every rank.
static std::optional<int64_t> findCount(Value set, const Mesh &mesh) {
  if (std::optional<Positions<int64_t>> positions = evaluate(set, mesh))
    return positions->count;
  Operation *op = set.getDefiningOp();
  // These select from their first operand.
  if (isa_and_present<NeededKeysOp, ClipOp, DilateOp>(op))
    return findCount(op->getOperand(0), mesh) == 0 ? std::optional<int64_t>(0)
                                                   : std::nullopt;
  auto part = dyn_cast_if_present<PartOp>(op);
  std::optional<int64_t> extent =
      part ? getValidConstant(part.getExtent()) : std::nullopt;
  if (!extent)
    return std::nullopt;
  auto counts = llvm::map_to_vector(getParts(mesh, part.getSplit(), *extent),
                                    std::mem_fn(&IndexSet<int64_t>::count));
  return llvm::all_equal(counts) ? std::optional(counts.front()) : std::nullopt;
}

OpFoldResult CountOp::fold(FoldAdaptor) {
  if (auto range = getSet().getDefiningOp<RangeOp>())
    return range.getExtent();
  if (auto run = getSet().getDefiningOp<RunOp>())
    return run.getCount();
  std::optional<int64_t> count = findCount(getSet(), Mesh::of(*this));
  return count ? getAsIndexOpFoldResult(getContext(), *count) : nullptr;
}

OpFoldResult PositionOp::fold(FoldAdaptor) {
  if (getSet().getDefiningOp<RangeOp>())
    return getIndex();
  std::optional<int64_t> index = getValidConstant(getIndex());
  if (!index)
    return nullptr;
  std::optional<Positions<int64_t>> positions =
      evaluate(getSet(), Mesh::of(*this));
  if (!positions || *index >= positions->count)
    return nullptr;
  return getAsIndexOpFoldResult(getContext(), positions->getPosition(*index));
}

OpFoldResult NeighborOp::fold(FoldAdaptor) {
  std::optional<int64_t> hops = getValidConstant(getHops());
  if (!hops)
    return nullptr;
  Mesh mesh = Mesh::of(*this);
  auto axes = llvm::to_vector(getAxes().getAsRange<StringAttr>());
  if (*hops % mesh.countParts(axes) == 0)
    return getRank();
  std::optional<int64_t> rank = getValidConstant(getRank());
  return rank ? getAsIndexOpFoldResult(getContext(),
                                       mesh.getNeighbor(*rank, axes, *hops))
              : nullptr;
}

OpFoldResult ClipOp::fold(FoldAdaptor) {
  return getSet() == getSpan() ? getSet() : Value();
}

OpFoldResult NeededKeysOp::fold(FoldAdaptor) {
  Mesh mesh = Mesh::of(*this);
  bool needsAll = getMask().allowsAll() && findCount(getQueries(), mesh) > 0;
  return needsAll || findCount(getKeys(), mesh) == 0 ? getKeys() : Value();
}

/// The only part is the whole.
LogicalResult PartOp::canonicalize(PartOp op, PatternRewriter &rewriter) {
  if (Mesh::of(op).countParts(op.getSplit().getAxes()) != 1)
    return failure();
  rewriter.replaceOpWithNewOp<RangeOp>(op, op.getExtent());
  return success();
}

/// Drops a check that cannot fail.
LogicalResult CheckOp::canonicalize(CheckOp op, PatternRewriter &rewriter) {
  auto isAtMost = [](Value left, Value right) {
    std::optional<int64_t> low = getConstantIntValue(left),
                           high = getConstantIntValue(right);
    return left == right || (low && high && *low <= *high);
  };
  if (!isAtMost(op.getLow(), op.getValue()) ||
      !isAtMost(op.getValue(), op.getHigh()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

/// On tensors, a move of all heads and rows gives its source.
template <typename RowsOp>
static LogicalResult foldWholeMove(RowsOp op,
                                   SmallVectorImpl<OpFoldResult> &results) {
  if (op.getResults().empty() || op.getHeads() != op.getAllHeads() ||
      op.getRows() != op.getAllRows() ||
      !llvm::equal(op.getSources().getTypes(), op.getDestinations().getTypes()))
    return failure();
  llvm::append_range(results, op.getSources());
  return success();
}

LogicalResult TakeOp::fold(FoldAdaptor,
                           SmallVectorImpl<OpFoldResult> &results) {
  return foldWholeMove(*this, results);
}

LogicalResult PutOp::fold(FoldAdaptor, SmallVectorImpl<OpFoldResult> &results) {
  return getAdd() ? failure() : foldWholeMove(*this, results);
}

/// Drops a transfer in which nothing leaves or arrives. A ring starts one in
/// its last step, so that all steps are alike.
LogicalResult WaitOp::canonicalize(WaitOp op, PatternRewriter &rewriter) {
  auto start = op.getTransfer().getDefiningOp<StartOp>();
  if (!start || !start->hasOneUse() || !isZeroInteger(start.getCount()) ||
      start.getSources().size() != op.getReceived().size())
    return failure();
  // What arrives has the shapes of what leaves, so those can stand in for it.
  SmallVector<Value> empties;
  for (auto [source, type] :
       llvm::zip_equal(start.getSources(), op.getResultTypes())) {
    auto widening = source.getDefiningOp<tensor::CastOp>();
    Value empty =
        empties.emplace_back(widening ? widening.getSource() : source);
    auto shape = dyn_cast<RankedTensorType>(empty.getType());
    if (!shape || shape.getDimSize(start.getDim()) != 0 ||
        !tensor::CastOp::areCastCompatible(shape, type))
      return failure();
  }
  for (auto [empty, type] : llvm::zip_equal(empties, op.getResultTypes()))
    empty = rewriter.createOrFold<tensor::CastOp>(op.getLoc(), type, empty);
  rewriter.replaceOp(op, empties);
  rewriter.eraseOp(start);
  return success();
}
