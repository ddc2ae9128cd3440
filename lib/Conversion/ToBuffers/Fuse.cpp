//===- Fuse.cpp - Kernels, products and views around attention ------------===//

#include "attn/Conversion/Passes.h"

#include "Computable.h"
#include "InPlace.h"
#include "Products.h"
#include "ToGenerics.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/Transforms/Passes.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::attn {
#define GEN_PASS_DEF_FUSEPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// Whether each user had better compute `op` again than read its result: it
/// does very little to one input, which is no larger.
static bool isCheap(linalg::LinalgOp op) {
  constexpr size_t kMaxOps = 4;
  if (op.getNumDpsInputs() != 1 || op.getNumDpsInits() != 1 ||
      !op.isAllParallelLoops() || !op.hasOnlyProjectedPermutations() ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
    return false;
  Type from = getElementTypeOrSelf(op->getOperand(0)),
       to = getElementTypeOrSelf(op->getOperand(1));
  auto body = op.getBlock()->without_terminator();
  return isa<FloatType>(from) && isa<FloatType>(to) &&
         from.getIntOrFloatBitWidth() <= to.getIntOrFloatBitWidth() &&
         llvm::hasNItemsOrLess(body, kMaxOps) &&
         llvm::all_of(body, llvm::IsaPred<arith::AddFOp, arith::ExtFOp,
                                          arith::MulFOp, arith::NegFOp>);
}

/// Fusion computes only cheap elements twice, and never takes a product from
/// BLAS.
static bool shouldFuse(OpOperand *use) {
  // The residual stream would otherwise grow into one kernel of all layers.
  constexpr size_t kMaxOperands = 16, kMaxOps = 256;
  auto producer = use->get().getDefiningOp<linalg::LinalgOp>();
  auto consumer = dyn_cast<linalg::LinalgOp>(use->getOwner());
  if (!consumer)
    return false;
  if (!producer || getSplat(use->get()))
    return !getProduct(consumer);
  if (isCopy(producer))
    return true;
  // Such a result would stay one, and be indexed by the reduction's loops.
  if (!consumer.isAllParallelLoops() &&
      llvm::any_of(producer.getDpsInitsMutable(), [&](OpOperand &init) {
        return producer.payloadUsesValueFromOperand(&init);
      }))
    return false;
  bool isReadOnce = use->get().hasOneUse() &&
                    consumer.getMatchingIndexingMap(use).isPermutation();
  return !getProduct(consumer) && (isReadOnce || isCheap(producer)) &&
         producer->getNumOperands() + consumer->getNumOperands() <=
             kMaxOperands &&
         producer.getBlock()->getOperations().size() +
                 consumer.getBlock()->getOperations().size() <=
             kMaxOps;
}

/// Marks an op whose body has been fused into a user.
constexpr StringLiteral kIsFused = "attn_rt.is_fused";

static bool noteFusion(OpOperand *use) {
  if (!shouldFuse(use))
    return false;
  auto producer = use->get().getDefiningOp<linalg::GenericOp>();
  if (producer && !isMemoryEffectFree(producer))
    producer->setAttr(kIsFused, UnitAttr::get(producer.getContext()));
  return true;
}

/// Assertions keep an op alive, but those of a fused one run in its user.
static LogicalResult eraseFused(linalg::GenericOp op,
                                PatternRewriter &rewriter) {
  if (!op->hasAttr(kIsFused) || !op->use_empty())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

/// Upstream asks an input instead, and so goes back through all earlier layers.
static LogicalResult askDestinationForExtent(tensor::DimOp query,
                                             PatternRewriter &rewriter) {
  auto op = query.getSource().getDefiningOp<DestinationStyleOpInterface>();
  if (!op)
    return failure();
  rewriter.modifyOpInPlace(query, [&] {
    query.getSourceMutable().assign(
        op.getTiedOpOperand(cast<OpResult>(query.getSource()))->get());
  });
  return success();
}

static LogicalResult fuse(func::FuncOp function) {
  // The patterns take an initial value that is not read to be overwritten.
  if (function
          .walk(
              [](linalg::GenericOp op) { return WalkResult(checkResults(op)); })
          .wasInterrupted())
    return failure();
  prepareProducts(function);
  RewritePatternSet patterns(function.getContext());
  linalg::populateElementwiseOpsFusionPatterns(patterns, noteFusion);
  patterns.add(eraseFused, /*benefit=*/2);
  patterns.add(askDestinationForExtent, /*benefit=*/2);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  populateMathAlgebraicSimplificationPatterns(patterns);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);
  return applyPatternsGreedily(function, std::move(patterns), config);
}

static Value permute(ImplicitLocOpBuilder &builder, Value tensor,
                     ArrayRef<int64_t> order) {
  return builder.createOrFold<rt::PermuteOp>(tensor, order);
}

/// The dimensions of an operand along which `loops` run.
static SmallVector<int64_t> findDims(AffineMap map,
                                     ArrayRef<ArrayRef<unsigned>> loops) {
  SmallVector<int64_t> dims;
  for (ArrayRef<unsigned> some : loops)
    for (unsigned loop : some)
      dims.push_back(
          *map.getResultPosition(getAffineDimExpr(loop, map.getContext())));
  return dims;
}

static Value createEmptyLike(ImplicitLocOpBuilder &builder, Value model,
                             ArrayRef<int64_t> order) {
  // Asking a result for its extents would keep its op alive.
  while (auto op = model.getDefiningOp<DestinationStyleOpInterface>())
    model = op.getTiedOpOperand(cast<OpResult>(model))->get();
  return tensor::EmptyOp::create(
      builder,
      applyPermutation(tensor::getMixedSizes(builder, builder.getLoc(), model),
                       order),
      getElementTypeOrSelf(model));
}

/// Has the op that makes `tensor` store it with its dimensions in `order`, if
/// that op is free to and has no other user.
static void storeInOrder(Value tensor, ArrayRef<int64_t> order) {
  auto producer = tensor.getDefiningOp<DestinationStyleOpInterface>();
  if (!producer || !tensor.hasOneUse())
    return;
  OpOperand *init = producer.getTiedOpOperand(cast<OpResult>(tensor));
  if (!init->get().getDefiningOp<tensor::EmptyOp>())
    return;
  ImplicitLocOpBuilder early(producer.getLoc(), producer);
  Value view = permute(early, createEmptyLike(early, init->get(), order),
                       invertPermutationVector(order));
  init->set(early.createOrFold<tensor::CastOp>(tensor.getType(), view));
}

static Value callBlas(ImplicitLocOpBuilder &builder, linalg::GenericOp op,
                      const Contraction &loops) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Value init = op.getOutputs().front();
  bool accumulates = !isZeros(init);
  if (!accumulates)
    init = createEmptyLike(
        builder, init,
        llvm::to_vector(llvm::seq<int64_t>(maps[2].getNumResults())));
  SmallVector<int64_t> order =
      findDims(maps[2], {loops.batch, loops.rows, loops.columns});
  SmallVector<int64_t> leftOrder =
      findDims(maps[0], {loops.batch, loops.rows, loops.depth});
  // The runtime must copy an operand whose depth is not one run in memory, as
  // that of attention's heads and features is not by default.
  if (loops.depth.size() > 1 && !isIdentityPermutation(leftOrder) &&
      leftOrder.back() + 1 == std::ssize(leftOrder))
    storeInOrder(op.getOperand(0), leftOrder);
  Value left = permute(builder, op.getOperand(0), leftOrder);
  Value right =
      permute(builder, op.getOperand(1),
              findDims(maps[1], {loops.batch, loops.depth, loops.columns}));
  init = permute(builder, init, order);
  auto product =
      rt::MatmulOp::create(builder, init.getType(), left, right, init,
                           loops.batch.size(), loops.rows.size(), accumulates);
  return permute(builder, product->getResult(0),
                 invertPermutationVector(order));
}

static Value createView(ImplicitLocOpBuilder &builder, linalg::GenericOp copy) {
  SmallVector<AffineMap> maps = copy.getIndexingMapsArray();
  auto loops =
      llvm::map_to_vector(llvm::seq(copy.getNumLoops()), [&](unsigned dim) {
        return maps[1].getDimPosition(dim);
      });
  SmallVector<int64_t> order = findDims(maps[0], {loops});
  Value source = copy.getOperand(0);
  // An op that can write in the final order spares a later reshape its copy.
  storeInOrder(source, order);
  return permute(builder, source, order);
}

static Value moveToDevice(ImplicitLocOpBuilder &builder, arith::ConstantOp op) {
  auto type = cast<RankedTensorType>(op.getType());
  if (TypedAttr splat = getSplat(op)) {
    Expr number(builder, arith::ConstantOp::create(builder, splat));
    return createGeneric(builder, {},
                         {tensor::EmptyOp::create(builder, type, ValueRange()),
                          llvm::to_vector<5>(llvm::seq(type.getRank()))},
                         [&](ArrayRef<Expr>) { return number; });
  }
  Value buffer = rt::ConstantOp::create(
      builder,
      MemRefType::get(type.getShape(), type.getElementType(), AffineMap(),
                      rt::getDeviceMemorySpace(op.getContext())),
      cast<ElementsAttr>(op.getValue()));
  return bufferization::ToTensorOp::create(builder, type, buffer,
                                           /*restrict=*/true,
                                           /*writable=*/false);
}

/// Null for an op that stays.
static Value findReplacement(ImplicitLocOpBuilder &builder, Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && isa<TensorType>(constant.getType()))
    return moveToDevice(builder, constant);
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return nullptr;
  if (std::optional<Contraction> loops = getProduct(generic))
    return callBlas(builder, generic, *loops);
  if (isCopy(generic) && generic.getIndexingMapsArray().front().isPermutation())
    return createView(builder, generic);
  return nullptr;
}

/// Folding lifts constants out of the stages, and all ranks would hold them.
static void sinkConstants(Operation *stages) {
  for (Region &stage : stages->getRegions()) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(stage, captured);
    auto builder = OpBuilder::atBlockBegin(&stage.front());
    for (Value value : captured)
      if (isa<TensorType>(value.getType()) &&
          value.getDefiningOp<arith::ConstantOp>())
        replaceAllUsesInRegionWith(
            value, builder.clone(*value.getDefiningOp())->getResult(0), stage);
  }
}

static bool hasOnlyAttention(func::FuncOp function) {
  return llvm::all_of(function.getOps(), [](Operation &op) {
    return (isa_and_present<AttnDialect>(op.getDialect()) &&
            !isa<LocalScatterOp>(op)) ||
           isa<func::ReturnOp, tensor::EmptyOp>(op) ||
           (isa_and_present<arith::ArithDialect>(op.getDialect()) &&
            getTensorOperands(&op).empty() &&
            !isa<TensorType>(op.getResult(0).getType()));
  });
}

static LogicalResult run(func::FuncOp function) {
  if (function.isExternal() || hasOnlyAttention(function))
    return success();
  if (failed(convertToGenerics(function)) || failed(fuse(function)) ||
      failed(checkComputable(function)))
    return failure();
  if (Operation *stages = findStageSwitch(function))
    sinkConstants(stages);
  // Constants come last, since products look for zeros.
  for (bool takesConstants : {false, true})
    function.walk([&](Operation *op) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      if (isa<arith::ConstantOp>(op) != takesConstants || op->use_empty())
        return;
      if (Value replacement = findReplacement(builder, op))
        op->getResult(0).replaceAllUsesWith(
            builder.createOrFold<tensor::CastOp>(op->getResult(0).getType(),
                                                 replacement));
    });
  IRRewriter rewriter(function.getContext());
  std::ignore = runRegionDCE(rewriter, function.getBody());
  function.walk(yieldInPlace);
  return success();
}

namespace {
struct FusePass : attn::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(::run(function)))
        return signalPassFailure();
  }
};
} // namespace
