//===- Structured.cpp - What an op of linalg computes ---------------------===//

#include "attn/Analysis/Scalar/Structured.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

std::optional<Fold> Fold::of(linalg::LinalgOp op) {
  using namespace arith;
  if (op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0)
    return std::nullopt;
  Block &body = *op.getBlock();
  Value sum = body.getArguments().back();
  Operation *combiner = body.getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<AddFOp, MulFOp, MaximumFOp, MaxNumFOp, MinimumFOp,
                       MinNumFOp, AddIOp, MulIOp, MaxSIOp, MinSIOp, AndIOp,
                       OrIOp>(combiner) ||
      !combiner->hasOneUse() || !sum.hasOneUse() ||
      *sum.user_begin() != combiner)
    return std::nullopt;
  return Fold{combiner,
              &combiner->getOpOperand(combiner->getOperand(0) == sum ? 1 : 0)};
}

bool attn::isSum(linalg::LinalgOp op) {
  std::optional<Fold> fold = Fold::of(op);
  return fold && isa<arith::AddFOp>(fold->combiner);
}

bool attn::onlyAddsTo(linalg::LinalgOp op, unsigned result) {
  Value sum = op.getRegionOutputArgs()[result];
  while (sum.hasOneUse()) {
    Operation *user = *sum.user_begin();
    unsigned place = sum.use_begin()->getOperandNumber();
    if (user == op.getBlock()->getTerminator())
      return place == result && isa<OpResult>(sum);
    if (!isa<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(user) &&
        !(isa<arith::SubFOp>(user) && place == 0) &&
        !(isa<math::FmaOp>(user) && place == 2))
      break;
    sum = user->getResult(0);
  }
  return false;
}

Value attn::skipFloatCasts(Value scalar) {
  while (
      isa_and_present<arith::ExtFOp, arith::TruncFOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  return scalar;
}

static bool multipliesInputs(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || !isSum(op))
    return false;
  Type type = getElementTypeOrSelf(op->getOperand(0)),
       result = getElementTypeOrSelf(op->getOperand(2));
  if (type != getElementTypeOrSelf(op->getOperand(1)) ||
      !isSupportedReal(type) || (result != type && !roundsTo(result, type)))
    return false;
  auto skipWidening = [](Value scalar) {
    auto widening = scalar.getDefiningOp<arith::ExtFOp>();
    return widening ? widening.getIn() : scalar;
  };
  auto product =
      skipFloatCasts(Fold::of(op)->term->get()).getDefiningOp<arith::MulFOp>();
  Value inputs[] = {op.getBlock()->getArgument(0),
                    op.getBlock()->getArgument(1)};
  return product && std::ranges::is_permutation(
                        inputs, std::array{skipWidening(product.getLhs()),
                                           skipWidening(product.getRhs())});
}

std::optional<Contraction> Contraction::of(linalg::LinalgOp op) {
  if (!multipliesInputs(op) || !op.hasOnlyProjectedPermutations())
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Contraction loops;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool inLeft = maps[0].isFunctionOfDim(loop),
         inRight = maps[1].isFunctionOfDim(loop),
         inResult = maps[2].isFunctionOfDim(loop);
    if (inLeft + inRight + inResult < 2 ||
        inResult != linalg::isParallelIterator(kind))
      return std::nullopt;
    (!inResult  ? loops.depth
     : !inRight ? loops.rows
     : !inLeft  ? loops.columns
                : loops.batch)
        .push_back(loop);
  }
  return loops;
}

bool attn::isCopy(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  return op.getNumDpsInputs() == 1 && op.getNumDpsInits() == 1 &&
         op.isAllParallelLoops() && isa<ShapedType>(op->getOperandTypes()[0]) &&
         op.hasOnlyProjectedPermutations() &&
         op.getIndexingMapsArray().back().isPermutation() &&
         body.front().hasTrait<OpTrait::IsTerminator>() &&
         body.front().getOperand(0) == body.getArgument(0);
}

TypedAttr attn::getSplat(Value tensor) {
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)))
    return dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());
  auto op = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 || !op.isAllParallelLoops() ||
      !op.getIndexingMapsArray().back().isPermutation())
    return nullptr;
  Value element = op.getBlock()->getTerminator()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(element);
      argument && argument.getOwner() == op.getBlock())
    element = op.getMatchingOpOperand(argument)->get();
  if (isa<ShapedType>(element.getType()))
    return getSplat(element);
  TypedAttr number;
  return matchPattern(element, m_Constant(&number)) ? number : nullptr;
}

bool attn::isZeros(Value tensor) {
  auto number = dyn_cast_if_present<FloatAttr>(getSplat(tensor));
  return number && number.getValue().isZero();
}

SmallVector<Value> attn::getTensorOperands(Operation *op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, captured);
  llvm::erase_if(tensors,
                 [](Value value) { return !isa<TensorType>(value.getType()); });
  return tensors;
}

linalg::GenericOp attn::generalize(RewriterBase &rewriter,
                                   linalg::LinalgOp op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(*op))
    return generic;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  auto generic = linalg::GenericOp::create(
      rewriter, op.getLoc(), op->getResultTypes(), op.getDpsInputs(),
      op.getDpsInits(), op.getIndexingMapsArray(), op.getIteratorTypesArray());
  generic->setDiscardableAttrs(llvm::filter_to_vector(
      op->getDiscardableAttrs(), [](NamedAttribute attribute) {
        return attribute.getName().strref().starts_with("attn.");
      }));
  generic.getRegion().takeBody(op->getRegion(0));
  rewriter.replaceOp(op, generic);
  return generic;
}

Value attn::createGeneric(ImplicitLocOpBuilder &builder,
                          ArrayRef<Indexed> inputs, const Indexed &init,
                          function_ref<Expr(ArrayRef<Expr>)> body) {
  SmallVector<Indexed, 4> operands(inputs);
  operands.push_back(init);
  int64_t loopCount = 0;
  for (const Indexed &operand : operands)
    for (int64_t loop : operand.loops)
      loopCount = std::max(loopCount, loop + 1);
  auto maps = llvm::map_to_vector(operands, [&](const Indexed &operand) {
    auto results = llvm::map_to_vector(operand.loops, [&](int64_t loop) {
      return loop == Indexed::kFirst ? builder.getAffineConstantExpr(0)
                                     : builder.getAffineDimExpr(loop);
    });
    return AffineMap::get(loopCount, 0, results, builder.getContext());
  });
  auto kinds = llvm::map_to_vector(llvm::seq(loopCount), [&](int64_t loop) {
    return llvm::is_contained(init.loops, loop)
               ? utils::IteratorType::parallel
               : utils::IteratorType::reduction;
  });
  auto fill = [&](OpBuilder &inside, Location, ValueRange elements) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(inside.getInsertionBlock());
    Value result = body(llvm::map_to_vector(
        elements, [&](Value element) { return Expr(builder, element); }));
    linalg::YieldOp::create(builder, result);
  };
  return linalg::GenericOp::create(
             builder, init.tensor.getType(),
             llvm::map_to_vector(inputs, std::mem_fn(&Indexed::tensor)),
             init.tensor, maps, kinds, fill)
      .getResult(0);
}

Indexed attn::inOrder(Value tensor) {
  return {tensor, llvm::to_vector<5>(
                      llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))};
}

Value attn::createEmptyLike(ImplicitLocOpBuilder &builder, Value model,
                            Type element) {
  SmallVector<Value> sizes;
  auto type = cast<RankedTensorType>(model.getType());
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      sizes.push_back(builder.createOrFold<tensor::DimOp>(model, dim));
  return tensor::EmptyOp::create(builder, type.clone(element), sizes);
}

Value attn::convertElements(ImplicitLocOpBuilder &builder, Value tensor,
                            Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return createGeneric(builder, inOrder(tensor),
                       inOrder(createEmptyLike(builder, tensor, element)),
                       [&](ArrayRef<Expr> x) { return x[0].to(element); });
}

Value attn::createFilled(ImplicitLocOpBuilder &builder, Value destination,
                         double value) {
  Type element = getElementTypeOrSelf(destination);
  Value number = isa<FloatType>(element)
                     ? Expr::real(builder, element, value)
                     : Expr::constant(builder, element, value);
  return linalg::FillOp::create(builder, number, destination).getResult(0);
}
