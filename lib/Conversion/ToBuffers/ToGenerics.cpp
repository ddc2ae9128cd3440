//===- ToGenerics.cpp - Every op around attention as a linalg.generic -----===//

#include "ToGenerics.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

/// Replaces `op` by a generic that takes `others`, or nothing, and then each of
/// `elements` at the index that `getIndex` gives for it.
static void placeElements(RewriterBase &rewriter, Operation *op, Value others,
                          ValueRange elements,
                          function_ref<Expr(size_t, int64_t, Expr)> getIndex) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  auto loops = llvm::to_vector<5>(llvm::seq(type.getRank()));
  Value init =
      others ? others : tensor::EmptyOp::create(builder, type, ValueRange());
  rewriter.replaceOp(
      op, createGeneric(builder, {}, {init, loops}, [&](ArrayRef<Expr> old) {
        Expr result = others ? old[0] : Expr(builder, elements.front());
        for (auto [number, element] : llvm::enumerate(elements)) {
          Expr isHere = Expr::constant(builder, builder.getI1Type(), 1);
          for (int64_t dim : loops) {
            Expr index(builder, linalg::IndexOp::create(builder, dim));
            isHere = isHere & equal(index, getIndex(number, dim, index));
          }
          result = select(isHere, {builder, element}, result);
        }
        return result;
      }));
}

/// The host checks an assertion, unless it is in what becomes a kernel.
static void replaceAssertion(cf::AssertOp op) {
  if (isa<linalg::LinalgOp, tensor::GenerateOp, tensor::PadOp>(
          op->getParentOp()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Expr holds = Expr(builder, op.getArg())
                   .toUnsigned(builder.getI64Type())
                   .to(builder.getIndexType());
  CheckOp::create(builder, ("the assertion '" + op.getMsg() + "'").str(), holds,
                  holds.like(1), holds.like(1));
  op.erase();
}

/// Upstream's rewrite crashes on a `?` that it can compute.
static void stateKnownExtents(IRRewriter &rewriter, tensor::PadOp op) {
  ReifiedRankedShapedTypeDims sizes;
  if (failed(reifyResultShapes(rewriter, op, sizes)))
    return;
  RankedTensorType given = op.getType();
  SmallVector<int64_t> shape(given.getShape());
  for (auto [extent, size] : llvm::zip_equal(shape, sizes.front()))
    extent = getConstantIntValue(size).value_or(extent);
  if (given.clone(shape) == given)
    return;
  op.getResult().setType(given.clone(shape));
  OpBuilder after(op->getNextNode());
  auto cast = tensor::CastOp::create(after, op.getLoc(), given, op);
  op.getResult().replaceAllUsesExcept(cast, cast);
}

/// Whether `op` is better fused into its user than copied together, as the
/// rotated halves of a rotary embedding are. Its user then reads every piece
/// for each element, and vectors must not straddle two pieces.
static bool isFusable(tensor::ConcatOp op) {
  constexpr int64_t kPieceStep = 8;
  if (op.getInputs().size() != 2 || !op->hasOneUse())
    return false;
  auto getExtent = [&](Value tensor) {
    return cast<ShapedType>(tensor.getType()).getDimSize(op.getDim());
  };
  int64_t extent = getExtent(op.getInputs().front());
  Operation *user = *op->user_begin();
  auto structured = dyn_cast<linalg::LinalgOp>(user);
  return extent > 0 && extent % kPieceStep == 0 &&
         getExtent(op.getInputs().back()) == extent &&
         getExtent(op) == 2 * extent &&
         (structured ? structured.isAllParallelLoops() && !isCopy(structured)
                     : user->hasTrait<OpTrait::Elementwise>());
}

/// Replaces `op` by a generic that chooses between its two halves.
static void selectHalves(RewriterBase &rewriter, tensor::ConcatOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  RankedTensorType type = op.getType();
  int64_t dim = op.getDim(), half = type.getDimSize(dim) / 2;
  SmallVector<Value> sizes;
  for (int64_t each : llvm::seq(type.getRank()))
    if (type.isDynamicDim(each))
      sizes.push_back(
          builder.createOrFold<tensor::DimOp>(op.getInputs().front(), each));
  Value init = tensor::EmptyOp::create(builder, type, sizes);
  AffineMap whole = builder.getMultiDimIdentityMap(type.getRank());
  AffineMap inHalf =
      whole.replace(whole.getResult(dim), whole.getResult(dim) % half,
                    type.getRank(), /*numResultSyms=*/0);
  auto fill = [&](OpBuilder &, Location, ValueRange elements) {
    Expr index(builder, linalg::IndexOp::create(builder, dim));
    Value chosen =
        select(index < half, {builder, elements[0]}, {builder, elements[1]});
    linalg::YieldOp::create(builder, chosen);
  };
  rewriter.replaceOp(
      op,
      linalg::GenericOp::create(
          builder, type, op.getInputs(), init, ArrayRef{inHalf, inHalf, whole},
          SmallVector(type.getRank(), utils::IteratorType::parallel), fill));
}

/// Leaves the kernel only the updates, which it adds up in f32 or f64.
static void prepareDestination(LocalScatterOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value start = op.getDestination(), result = op->getResult(0);
  Type element = getElementTypeOrSelf(start);
  bool widens =
      isNarrowReal(element) && op.getKind() == arith::AtomicRMWKind::addf;
  Type wide = widens ? builder.getF32Type() : element;
  start = op.getClears()
              ? createFilled(builder, createEmptyLike(builder, start, wide), 0)
              : convertElements(builder, start, wide);
  op.getDestinationMutable().assign(start);
  op.setClears(false);
  if (!widens)
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  result.setType(start.getType());
  builder.setInsertionPointAfter(op);
  Value rounded = convertElements(builder, result, element);
  for (OpOperand *use : uses)
    use->set(rounded);
}

static void spellOut(IRRewriter &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    stateKnownExtents(rewriter, pad);
  TypeSwitch<Operation *>(op)
      .Case(replaceAssertion)
      .Case(prepareDestination)
      .Case([&](linalg::SoftmaxOp softmax) {
        // The decomposition gives its results the type of the input.
        softmax.getInputMutable().assign(rewriter.createOrFold<tensor::CastOp>(
            op->getLoc(), softmax.getOutput().getType(), softmax.getInput()));
        if (auto results = softmax.decomposeOperation(rewriter);
            succeeded(results))
          rewriter.replaceOp(op, *results);
      })
      .Case<tensor::PadOp, tensor::GenerateOp>([&](auto typed) {
        // `checkComputable` reports what is left.
        std::ignore = linalg::rewriteInDestinationPassingStyle(rewriter, typed);
      })
      .Case([&](tensor::FromElementsOp list) {
        ArrayRef<int64_t> shape = list.getType().getShape();
        if (list.getElements().empty())
          return;
        placeElements(rewriter, op, /*others=*/nullptr, list.getElements(),
                      [&](int64_t number, int64_t dim, Expr model) {
                        return model.like(
                            number /
                            llvm::product_of(shape.drop_front(dim + 1)) %
                            shape[dim]);
                      });
      })
      .Case([&](tensor::ConcatOp concat) {
        if (isFusable(concat))
          selectHalves(rewriter, concat);
      })
      .Case([&](tensor::InsertOp insert) {
        placeElements(rewriter, op, insert.getDest(), insert.getScalar(),
                      [&](size_t, int64_t dim, Expr model) {
                        return Expr(model.getBuilder(),
                                    insert.getIndices()[dim]);
                      });
      });
}

/// Copies into the body what it needs of the scalars that come from tensors.
static void sinkReads(linalg::GenericOp op,
                      const DenseSet<Operation *> &readers) {
  Block &body = *op.getBlock();
  for (OpOperand *input : op.getDpsInputOperands())
    if (!isa<ShapedType>(input->get().getType()))
      op.getMatchingBlockArgument(input).replaceAllUsesWith(input->get());
  while (true) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op.getRegion(), captured);
    const Value *read = llvm::find_if(captured, [&](Value value) {
      return readers.contains(value.getDefiningOp());
    });
    if (read == captured.end())
      return;
    Operation *outer = read->getDefiningOp();
    Operation *inner = OpBuilder::atBlockBegin(&body).clone(*outer);
    for (auto [from, to] :
         llvm::zip_equal(outer->getResults(), inner->getResults()))
      replaceAllUsesInRegionWith(from, to, op.getRegion());
  }
}

LogicalResult attn::convertToGenerics(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) { spellOut(rewriter, op); });
  RewritePatternSet patterns(function.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  tensor::populateDecomposeTensorConcatPatterns(patterns);
  if (failed(applyPatternsGreedily(function, std::move(patterns),
                                   GreedyRewriteConfig().enableFolding(false))))
    return function.emitError("its ops do not settle as linalg.generic");
  function.walk([&](linalg::LinalgOp op) { generalize(rewriter, op); });

  DenseSet<Operation *> readers;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
      sinkReads(generic, readers);
      return WalkResult::skip();
    }
    bool isScalar =
        op->getNumRegions() == 0 && isPure(op) &&
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
    if (isa<tensor::ExtractOp>(op) ||
        (isScalar && llvm::any_of(op->getOperands(), [&](Value value) {
           return readers.contains(value.getDefiningOp());
         })))
      readers.insert(op);
    return isa<VariantOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return success();
}
