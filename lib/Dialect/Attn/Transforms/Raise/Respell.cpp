//===- Respell.cpp - Ops of exporters, in terms that have rules -----------===//

#include "Respell.h"

#include "Dialect/Attn/Transforms/Shardings/Extents.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

static void cropFirst(tensor::PadOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> low = op.getMixedLowPad(),
                            high = op.getMixedHighPad();
  auto isPlain = [](OpFoldResult amount) {
    return getConstantIntValue(amount).value_or(-1) >= 0;
  };
  if (llvm::all_of(llvm::concat<OpFoldResult>(low, high), isPlain))
    return;
  auto get = [&](OpFoldResult number) {
    return Expr(builder,
                getValueOrCreateConstantIndexOp(builder, op.getLoc(), number));
  };
  // Returns how much is cut off, and leaves how much is added.
  auto takeCut = [&](OpFoldResult &amount) {
    Expr given = get(amount);
    amount = getAsOpFoldResult(max(given, 0));
    return max(0 - given, 0);
  };
  SmallVector<OpFoldResult> offsets(low.size(), builder.getIndexAttr(0)),
      strides(low.size(), builder.getIndexAttr(1)),
      sizes = tensor::getMixedSizes(builder, op.getLoc(), op.getSource());
  for (size_t dim : llvm::seq(low.size())) {
    if (isPlain(low[dim]) && isPlain(high[dim]))
      continue;
    Expr first = takeCut(low[dim]);
    offsets[dim] = getAsOpFoldResult(first);
    // As a value, so that the call reports a size that is negative.
    sizes[dim] = Value(get(sizes[dim]) - first - takeCut(high[dim]));
  }
  auto rest = tensor::ExtractSliceOp::create(builder, op.getSource(), offsets,
                                             sizes, strides);
  auto pad = tensor::PadOp::create(builder, op.getType(), rest, low, high);
  pad->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  pad.getRegion().takeBody(op.getRegion());
  op.replaceAllUsesWith(pad.getResult());
  op.erase();
}

void attn::cropBeforePadding(func::FuncOp function) {
  function.walk(cropFirst);
}

namespace {
/// Numbers of dimensions before and after a reshape that have equally many
/// elements.
struct Cut {
  int64_t source, result;
};

class Respeller {
public:
  explicit Respeller(func::FuncOp function)
      : function(function), builder(function.getLoc(), function) {}

  void run();

private:
  void visit(Operation *op);
  void replace(Operation *op, Value value);
  /// Whether every call that gets further has passed `op`.
  bool isCertain(Operation *op) { return op->getBlock() == &function.front(); }

  void shareNumber(Value number);
  void rewrite(cf::AssertOp op);
  /// Those that the extents prove, in rising order, short of all dimensions.
  SmallVector<Cut> findCuts(ArrayRef<Polynomial> source,
                            ArrayRef<Polynomial> result);
  /// A collapse and an expansion that keep as many dimensions as `cuts` allow.
  Value reshape(Value source, RankedTensorType to, ArrayRef<OpFoldResult> sizes,
                SmallVector<Cut> cuts);
  void rewrite(tensor::ReshapeOp op);
  void rewrite(tensor::ExpandShapeOp op);
  void rewrite(tensor::ExtractSliceOp op);
  void rewrite(tensor::InsertSliceOp op);
  /// The loop that an index into a dimension of `extent` runs along.
  std::optional<int64_t> findLoop(Value index, const Polynomial &extent,
                                  ArrayRef<Polynomial> loops);
  void rewrite(linalg::GenericOp op);

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  Extents extents;
  /// The first value of each number, and by whether it is an `index`.
  std::map<std::pair<Polynomial, bool>, Value> numbers;
  SmallVector<Operation *> replaced;
};
} // namespace

void Respeller::replace(Operation *op, Value value) {
  Value old = op->getResult(0);
  if (value.getType() != old.getType())
    value = tensor::CastOp::create(builder, old.getType(), value);
  old.replaceAllUsesWith(value);
  replaced.push_back(op);
}

void Respeller::shareNumber(Value number) {
  Operation *op = number.getDefiningOp();
  Type type = number.getType();
  Polynomial meaning = extents.get(number);
  auto find = [&](bool isIndex) {
    auto found = numbers.find({meaning, isIndex});
    return found == numbers.end() ? Value() : found->second;
  };
  if (std::optional<int64_t> constant = meaning.getConstant())
    return replace(op, Expr::constant(builder, type, *constant));
  if (Value same = find(type.isIndex()))
    return replace(op, same);
  Value shared = number;
  if (Value other = find(!type.isIndex()))
    replace(op, shared = arith::IndexCastOp::create(builder, type, other));
  if (isCertain(op))
    numbers[{meaning, type.isIndex()}] = shared;
}

void Respeller::rewrite(cf::AssertOp op) {
  auto compare = op.getArg().getDefiningOp<arith::CmpIOp>();
  if (extents.decide(op.getArg()).value_or(false))
    replaced.push_back(op);
  else if (compare && compare.getPredicate() == arith::CmpIPredicate::eq &&
           holdsExtents(compare.getLhs().getType()) && isCertain(op))
    extents.assumeEqual(extents.get(compare.getLhs()),
                        extents.get(compare.getRhs()));
}

SmallVector<Cut> Respeller::findCuts(ArrayRef<Polynomial> source,
                                     ArrayRef<Polynomial> result) {
  // If these may be 0, the other dimensions need not be equal too.
  auto prove = [&](ArrayRef<Polynomial> lhs, ArrayRef<Polynomial> rhs) {
    Polynomial size = extents.multiply(lhs);
    return size == extents.multiply(rhs) &&
           (size.getBounds().first > 0 ||
            (size != 0 &&
             extents.multiply(source) == extents.multiply(result)));
  };
  SmallVector<Cut> cuts;
  for (int64_t i = 1, firstFree = 1; i < std::ssize(source); ++i) {
    for (int64_t j = firstFree; j < std::ssize(result); ++j) {
      if (prove(source.take_front(i), result.take_front(j)) ||
          prove(source.drop_front(i), result.drop_front(j))) {
        cuts.push_back({i, j});
        firstFree = j + 1;
        break;
      }
    }
  }
  return cuts;
}

Value Respeller::reshape(Value source, RankedTensorType to,
                         ArrayRef<OpFoldResult> sizes, SmallVector<Cut> cuts) {
  auto from = cast<RankedTensorType>(source.getType());
  cuts.push_back({from.getRank(), to.getRank()});
  SmallVector<ReassociationIndices> joined, split;
  Cut begin{0, 0};
  for (Cut end : cuts) {
    llvm::append_range(joined.emplace_back(),
                       llvm::seq(begin.source, end.source));
    llvm::append_range(split.emplace_back(),
                       llvm::seq(begin.result, end.result));
    begin = end;
  }
  Value value = source;
  if (std::ssize(joined) < from.getRank())
    value = tensor::CollapseShapeOp::create(builder, value, joined);
  value = builder.createOrFold<tensor::CastOp>(
      tensor::CollapseShapeOp::inferCollapsedType(to, split), value);
  if (std::ssize(split) < to.getRank())
    value = tensor::ExpandShapeOp::create(builder, to, value, split, sizes);
  return value;
}

void Respeller::rewrite(tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  auto list = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!from || !to || from.getRank() == 0 || to.getRank() == 0 ||
      (!list && !to.hasStaticShape()))
    return;
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, extent] : llvm::enumerate(to.getShape()))
    sizes.push_back(ShapedType::isStatic(extent)
                        ? OpFoldResult(builder.getIndexAttr(extent))
                        : Value(Expr(builder, list.getElements()[dim])
                                    .to(builder.getIndexType())));

  replace(op, reshape(op.getSource(), to, sizes,
                      findCuts(
                          extents.getShape(op.getSource()),
                          llvm::map_to_vector<0>(sizes, [&](OpFoldResult size) {
                            return extents.get(size);
                          }))));
}

void Respeller::rewrite(tensor::ExpandShapeOp op) {
  // Upstream sees this only if each group has at most one dynamic extent.
  auto collapse = op.getSrc().getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse)
    return;
  Extents::Shape from = extents.getShape(collapse.getSrc()),
                 to = extents.getShape(op);
  if (from == to)
    return replace(op, collapse.getSrc());
  if (SmallVector<Cut> cuts = findCuts(from, to);
      !op.getType().hasStaticShape() &&
      std::ssize(cuts) >= collapse.getType().getRank())
    replace(op, reshape(collapse.getSrc(), op.getResultType(),
                        op.getMixedOutputShape(), cuts));
}

void Respeller::rewrite(tensor::ExtractSliceOp op) {
  if (llvm::all_of(op.getMixedOffsets(), isZeroInteger) && op.hasUnitStride() &&
      extents.getShape(op.getSource()) == extents.getShape(op))
    replace(op, op.getSource());
}

void Respeller::rewrite(tensor::InsertSliceOp op) {
  Extents::Shape shape = extents.getShape(op);
  if (llvm::all_of(op.getMixedOffsets(), isZeroInteger) && op.hasUnitStride() &&
      extents.getShape(op.getSource()) == shape &&
      llvm::equal(op.getMixedSizes(), shape, [&](auto size, auto &extent) {
        return extents.get(size) == extent;
      }))
    replace(op, op.getSource());
}

std::optional<int64_t> Respeller::findLoop(Value index,
                                           const Polynomial &extent,
                                           ArrayRef<Polynomial> loops) {
  if (auto loop = index.getDefiningOp<linalg::IndexOp>())
    return loops[loop.getDim()] == extent
               ? std::optional<int64_t>(loop.getDim())
               : std::nullopt;
  if (extent == 1 && extents.get(index) == 0)
    return Indexed::kFirst;
  // torch-mlir's `extent == 1 ? 0 : i`.
  auto choice = index.getDefiningOp<arith::SelectOp>();
  if (!choice || !isZeroInteger(choice.getTrueValue()))
    return std::nullopt;
  auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
  auto loop = choice.getFalseValue().getDefiningOp<linalg::IndexOp>();
  if (!test || !loop || test.getPredicate() != arith::CmpIPredicate::eq ||
      !test.getLhs().getType().isIndex() ||
      extents.get(test.getLhs()) != extent || !isOneInteger(test.getRhs()))
    return std::nullopt;
  return extent == 1 ? Indexed::kFirst : int64_t(loop.getDim());
}

void Respeller::rewrite(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 0 || op->getNumResults() != 1 ||
      !op.getIndexingMapsArray().front().isIdentity() || !isCertain(op) ||
      !isMemoryEffectFree(op))
    return;
  auto read = op.getBody()
                  ->getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<tensor::ExtractOp>();
  if (!read || read.getTensor().getParentBlock() == op.getBody())
    return;
  Indexed source{read.getTensor(), {}}, init{op.getOutputs().front(), {}};
  Extents::Shape from = extents.getShape(source.tensor),
                 to = extents.getShape(init.tensor);
  for (auto [index, extent] : llvm::zip_equal(read.getIndices(), from)) {
    std::optional<int64_t> loop = findLoop(index, extent, to);
    if (!loop || (*loop != Indexed::kFirst && extent.getConstant() &&
                  to[*loop].getConstant() && extent != to[*loop]))
      return;
    source.loops.push_back(*loop);
  }

  // PyTorch exports no broadcast of an extent that it keeps dynamic.
  for (auto [dim, loop] : llvm::enumerate(source.loops)) {
    if (loop == Indexed::kFirst || from[dim] == to[loop])
      continue;
    auto getSize = [&](Value tensor, int64_t at) {
      return Expr(builder, builder.createOrFold<tensor::DimOp>(tensor, at));
    };
    Expr given = getSize(source.tensor, dim);
    rewrite(cf::AssertOp::create(builder,
                                 equal(given, getSize(init.tensor, loop)),
                                 "a dynamic extent cannot be broadcast"));
  }
  llvm::append_range(init.loops, llvm::seq<int64_t>(to.size()));
  replace(op, source.loops == init.loops
                  ? source.tensor
                  : createGeneric(builder, source, init,
                                  [](ArrayRef<Expr> x) { return x[0]; }));
}

void Respeller::visit(Operation *op) {
  if (op->hasAttr(AttnDialect::kShardings) && !isa<tensor::ReshapeOp>(op))
    return;
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  TypeSwitch<Operation *>(op)
      .Case<cf::AssertOp, tensor::ReshapeOp, tensor::ExpandShapeOp,
            tensor::ExtractSliceOp, tensor::InsertSliceOp, linalg::GenericOp>(
          [&](auto typed) { rewrite(typed); })
      .Default([&](Operation *) {
        if (op->getNumResults() == 1 &&
            holdsExtents(op->getResult(0).getType()) &&
            (isa<tensor::DimOp, affine::AffineApplyOp>(op) ||
             (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
              !isa<arith::ConstantOp>(op))))
          shareNumber(op->getResult(0));
      });
}

void Respeller::run() {
  SmallVector<Operation *> ops;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    // Other regions are the business of kernels.
    return op == function || isa<RegionBranchOpInterface>(op)
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  for (Operation *op : ArrayRef(ops).drop_front())
    visit(op);
  for (Operation *op : llvm::reverse(replaced)) {
    auto reshape = dyn_cast<tensor::ReshapeOp>(op);
    auto list = reshape
                    ? reshape.getShape().getDefiningOp<tensor::FromElementsOp>()
                    : nullptr;
    op->erase();
    if (list && list.use_empty())
      list.erase();
  }
}

void attn::respell(func::FuncOp function) {
  if (!function.isExternal())
    Respeller(function).run();
}
