//===- Raise.cpp - From products and a softmax to attn.sdpa ---------------===//
//
// The pass starts at each product whose one side is a softmax, as in
//
//   out[b,h,i,e] = sum_j softmax_j(f(sum_d q[b,h,i,d] k[b,h,j,d])) v[b,h,j,e]
//
// `Tracer` rewrites all tensor ops between the two products as the scalar
// function f of one score and its coordinates. `Scores` takes a scale, a
// softcap, a mask and a bias out of f, and what is left becomes a region.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Dialect/Attn/Transforms/Shardings/Calls.h"
#include "HiddenRows.h"
#include "Operands.h"
#include "Respell.h"
#include "Unflatten.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"

namespace mlir::attn {
#define GEN_PASS_DEF_RAISEPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// What the loops of the last product run along, if operand `side` has the
/// weights.
static std::optional<SmallVector<int64_t>> nameLoops(linalg::LinalgOp op,
                                                     unsigned side) {
  std::optional<Contraction> roles = Contraction::of(op);
  if (!roles || !isZeros(op.getDpsInits().front()))
    return std::nullopt;
  if (side == 1)
    std::swap(roles->rows, roles->columns);
  if (roles->depth.size() != 1 || roles->columns.size() != 1 ||
      roles->rows.empty() || roles->batch.size() + roles->rows.size() > 3)
    return std::nullopt;
  SmallVector<int64_t> loops(op.getNumLoops(), kPairHead);
  loops[roles->depth.front()] = kPairKey;
  loops[roles->columns.front()] = kFeature;
  loops[roles->rows.back()] = kPairQuery;
  SmallVector<unsigned> leading = roles->batch;
  leading.append(roles->rows.begin(), roles->rows.end() - 1);
  if (leading.size() == 2 ||
      (leading.size() == 1 &&
       ShapedType::isDynamic(op.getStaticLoopRanges()[leading[0]])))
    loops[leading.front()] = kPairBatch;
  return loops;
}

/// Q and K, if `leaf` is their product.
static std::optional<std::pair<Indexed, Indexed>>
matchProduct(const Indexed &leaf) {
  auto op = leaf.tensor.getDefiningOp<linalg::LinalgOp>();
  std::optional<SmallVector<int64_t>> loops = getLoops(leaf, kFeature);
  if (!loops || !Contraction::of(op) || !isZeros(op.getDpsInits().front()))
    return std::nullopt;
  Indexed q = *getOperandElement(op, op.getDpsInputOperand(0), *loops),
          k = *getOperandElement(op, op.getDpsInputOperand(1), *loops);
  if (llvm::is_contained(q.loops, kPairKey))
    std::swap(q, k);
  if (llvm::is_contained(q.loops, kPairKey) ||
      llvm::is_contained(k.loops, kPairQuery) ||
      !llvm::is_contained(k.loops, kPairKey))
    return std::nullopt;
  return std::pair(q, k);
}

namespace {
/// One attempt. What it leaves behind when it fails is dead.
class Raiser {
public:
  Raiser(linalg::LinalgOp op, SmallVector<int64_t> loops)
      : op(op), loops(std::move(loops)), builder(op.getLoc(), op),
        tracer(op.getLoc()) {}

  LogicalResult run(unsigned side);

private:
  /// Null if no tensor has it.
  OpFoldResult findExtent(int64_t along, ArrayRef<Indexed> elements);
  LogicalResult createOperands(const Indexed &q, const Indexed &k,
                               const Indexed &v);
  /// Makes conditions of finite masks where the result can be kept.
  Scores readScores(Value logit, Value product);
  void createClauses(Scores &scores, Value product);
  /// A tensor of `value`, with an extent of 1 where that does not vary.
  Value materialize(Value value);
  /// `product` is null for `where`.
  void fillRegion(Region &region, Value result, Value product);

  bool variesAlong(Value value, PairDim dim) {
    return tracer.dependsOn(value, tracer.getIndex(dim));
  }
  /// The values from outside of the traced ops that `value` reads.
  SetVector<Value> getInputs(Value value);

  linalg::LinalgOp op;
  SmallVector<int64_t> loops;
  ImplicitLocOpBuilder builder;
  Tracer tracer;
  /// By `PairDim`.
  SmallVector<OpFoldResult> extents;
  OpFoldResult valueSize;
  SmallVector<Value> operands;
  double keyFactor = 1;
  bool fillsHiddenRows = false;
  Clauses clauses;
  /// What the regions yield, or null.
  Value score, where;
};
} // namespace

OpFoldResult Raiser::findExtent(int64_t along, ArrayRef<Indexed> elements) {
  const int64_t *loop = llvm::find(loops, along);
  int64_t extent =
      loop == loops.end() ? 1 : op.getStaticLoopRanges()[loop - loops.begin()];
  if (ShapedType::isStatic(extent))
    return builder.getIndexAttr(extent);
  for (const Indexed &element : elements)
    if (const int64_t *dim = llvm::find(element.loops, along);
        dim != element.loops.end())
      return tensor::getMixedSize(builder, op.getLoc(), element.tensor,
                                  dim - element.loops.begin());
  return nullptr;
}

LogicalResult Raiser::createOperands(const Indexed &q, const Indexed &k,
                                     const Indexed &v) {
  for (int64_t along : {kPairBatch, kPairHead, kPairQuery, kPairKey})
    extents.push_back(findExtent(along, {q, k, v}));
  valueSize = findExtent(kFeature, v);
  if (llvm::is_contained(extents, OpFoldResult()) || !valueSize)
    return failure();
  const int64_t *feature = llvm::find(q.loops, kFeature);
  OpFoldResult headSize =
      feature == q.loops.end()
          ? builder.getIndexAttr(1)
          : tensor::getMixedSize(builder, op.getLoc(), q.tensor,
                                 feature - q.loops.begin());

  StoredOperand keys(k, /*repeats=*/true), values(v, /*repeats=*/true);
  if (values.factor != 1 || keys.countHeads() != values.countHeads()) {
    keys = StoredOperand(k, /*repeats=*/false);
    values.element = v;
  }
  keyFactor = keys.factor;
  int64_t heads = std::max(keys.countHeads(), values.countHeads());
  if (heads < 1)
    return failure();
  operands = {arrange(builder, q, {kPairBatch, kPairHead, kPairQuery, kFeature},
                      {extents[kPairBatch], extents[kPairHead],
                       extents[kPairQuery], headSize})};
  for (auto [stored, size] :
       {std::pair(&keys, headSize), std::pair(&values, valueSize)})
    operands.push_back(arrange(
        builder, stored->element, {kPairBatch, kPairHead, kPairKey, kFeature},
        {extents[kPairBatch], builder.getIndexAttr(heads), extents[kPairKey],
         size}));
  return success();
}

SetVector<Value> Raiser::getInputs(Value value) {
  SetVector<Value> inputs;
  Region *traced = tracer.getIndex(kPairKey).getParentRegion();
  for (Operation *inner : tracer.getSlice(value))
    inputs.insert_range(inner->getOperands());
  inputs.insert(value);
  inputs.remove_if(
      [&](Value input) { return input.getParentRegion() == traced; });
  return inputs;
}

Value Raiser::materialize(Value value) {
  SmallVector<int64_t, 5> all{kPairBatch, kPairHead, kPairQuery, kPairKey};
  auto sizes = llvm::map_to_vector(all, [&](int64_t dim) {
    return variesAlong(value, PairDim(dim)) ? extents[dim]
                                            : builder.getIndexAttr(1);
  });
  if (const Indexed *leaf = tracer.getLeaf(value))
    return arrange(builder, *leaf, all, sizes);
  SmallVector<Value> leaves;
  SmallVector<Indexed> inputs;
  for (Operation *inner : tracer.getSlice(value)) {
    if (const Indexed *leaf = tracer.getLeaf(inner->getResult(0))) {
      leaves.push_back(inner->getResult(0));
      inputs.push_back(*leaf);
    }
  }
  return createGeneric(
      builder, inputs,
      {tensor::EmptyOp::create(builder, sizes, value.getType()), all},
      [&](ArrayRef<Expr> elements) {
        IRMapping mapping;
        for (auto [leaf, element] : llvm::zip(leaves, elements))
          mapping.map(leaf, Value(element));
        for (int64_t dim : all)
          mapping.map(tracer.getIndex(dim),
                      linalg::IndexOp::create(builder, dim).getResult());
        return Expr(builder, tracer.copy(builder, value, mapping));
      });
}

Scores Raiser::readScores(Value logit, Value product) {
  Scores masked(tracer, logit, product, Scores::FiniteMasks::Exclude);
  bool hasFiniteMask = llvm::any_of(
      masked.fills, [](double fill) { return std::isfinite(fill); });
  HiddenRows hidden = hasFiniteMask ? findHiddenRows(tracer, masked, extents)
                                    : HiddenRows::Unknown;
  // A tensor skips no tiles, so one that is added may as well be a bias.
  bool skipsTiles = masked.getMask(op.getContext()) ||
                    llvm::any_of(masked.conditions, [&](Value condition) {
                      return getInputs(condition).empty();
                    });
  fillsHiddenRows =
      hidden == HiddenRows::Even && (skipsTiles || masked.selectsFills);
  if (hidden == HiddenRows::None || fillsHiddenRows)
    return masked;
  return {tracer, logit, product, Scores::FiniteMasks::Keep};
}

/// A region needs no memory for the pairs, but its captures are replicated and
/// read element by element. So a tensor stays one if it has a pair of its own.
void Raiser::createClauses(Scores &scores, Value product) {
  ImplicitLocOpBuilder &scalar = tracer.getBuilder();
  Value allow;
  for (Value condition : scores.conditions) {
    Value &all = getInputs(condition).empty() ? where : allow;
    all = all ? Expr(scalar, all) & Expr(scalar, condition) : condition;
  }

  auto isPerPair = [&](Value value) {
    return variesAlong(value, kPairQuery) && variesAlong(value, kPairKey);
  };
  Value addend = scores.addend;
  Type element = getElementTypeOrSelf(operands.front());
  if (addend &&
      llvm::is_contained<Type>({element, getScoreType(element)},
                               addend.getType()) &&
      (!isPerPair(addend) ||
       llvm::any_of(tracer.getSlice(addend), [&](Operation *inner) {
         return tracer.getLeaf(inner->getResult(0)) &&
                isPerPair(inner->getResult(0));
       })))
    clauses.add(Clause::Bias, materialize(std::exchange(addend, nullptr)));
  if (allow)
    clauses.add(Clause::Allow, materialize(allow));

  if (!scores.function && !addend)
    return;
  Type type = getScoreType(product.getType());
  // Without a function, the region's argument is scaled and capped already.
  Expr result =
      Expr(scalar, scores.function ? scores.function : product).to(type);
  score = addend ? result + Expr(scalar, addend).to(type) : result;
  for (Value input : getInputs(score))
    if (isa<TensorType>(input.getType()) &&
        input != tracer.getLeaf(product)->tensor)
      clauses.add(Clause::Capture, input);
}

void Raiser::fillRegion(Region &region, Value result, Value product) {
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&region);
  IRMapping mapping;
  Value given =
      product ? body->addArgument(result.getType(), op.getLoc()) : Value();
  for (int64_t dim : {kPairBatch, kPairHead, kPairQuery, kPairKey})
    mapping.map(tracer.getIndex(dim),
                body->addArgument(builder.getIndexType(), op.getLoc()));
  for (Value capture : clauses.getCaptures())
    mapping.map(capture, body->addArgument(capture.getType(), op.getLoc()));
  if (product)
    mapping.map(product, Value(Expr(builder, given).to(product.getType())));
  YieldOp::create(builder, tracer.copy(builder, result, mapping));
}

static bool isValid(Operation *op) {
  ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) {});
  return succeeded(verify(op));
}

LogicalResult Raiser::run(unsigned side) {
  Value weight =
      tracer.trace(*getOperandElement(op, op.getDpsInputOperand(side), loops));
  Value logit = matchSoftmax(tracer, weight);
  if (!logit)
    return failure();
  Value product;
  std::optional<std::pair<Indexed, Indexed>> factors;
  for (Operation *inner : tracer.getSlice(logit))
    if (const Indexed *leaf = tracer.getLeaf(inner->getResult(0));
        leaf && !factors)
      if ((factors = matchProduct(*leaf)))
        product = inner->getResult(0);
  if (!factors ||
      failed(createOperands(
          factors->first, factors->second,
          *getOperandElement(op, op.getDpsInputOperand(1 - side), loops))))
    return failure();
  Scores scores = readScores(logit, product);
  createClauses(scores, product);

  auto queries = cast<RankedTensorType>(operands.front().getType());
  SmallVector<int64_t> shape(queries.getShape());
  shape.back() = getConstantIntValue(valueSize).value_or(ShapedType::kDynamic);
  auto sdpa = SdpaOp::create(
      builder, queries.clone(shape),
      queries.clone(ArrayRef(shape).drop_back(),
                    getScoreType(queries.getElementType())),
      operands[0], operands[1], operands[2], clauses.getValues(),
      builder.getF64FloatAttr(scores.scale * keyFactor),
      scores.getMask(op.getContext()),
      /*strategy=*/nullptr,
      scores.softcap ? builder.getF64FloatAttr(*scores.softcap) : nullptr,
      /*dropout=*/nullptr, clauses.getNames(),
      /*bodiesCount=*/score || where ? 2 : 0);
  if (score)
    fillRegion(sdpa.getBodies()[0], score, product);
  if (where)
    fillRegion(sdpa.getBodies()[1], where, /*product=*/nullptr);
  if (!isValid(sdpa)) {
    sdpa.erase();
    return failure();
  }

  // The copy also takes the layout and the type of the product.
  Indexed out{fillsHiddenRows ? fillHiddenRows(builder, sdpa) : sdpa.getOut(),
              {}},
      init{op.getDpsInits().front(), {}};
  SmallVector<int64_t> order;
  for (AffineExpr loop : op.getIndexingMapsArray().back().getResults()) {
    init.loops.push_back(order.size());
    order.push_back(loops[cast<AffineDimExpr>(loop).getPosition()]);
  }
  for (int64_t along : std::initializer_list<int64_t>{kPairBatch, kPairHead,
                                                      kPairQuery, kFeature})
    out.loops.push_back(llvm::is_contained(order, along)
                            ? llvm::find(order, along) - order.begin()
                            : Indexed::kFirst);
  Value result = out.tensor;
  if (out.loops != init.loops || result.getType() != init.tensor.getType())
    result = createGeneric(builder, out, init, [](ArrayRef<Expr> x) {
      return x[0].to(x[1].getType());
    });
  op->getResult(0).replaceAllUsesWith(result);
  return success();
}

static LogicalResult raise(func::FuncOp function) {
  auto hasLinalg = [](linalg::LinalgOp) { return WalkResult::interrupt(); };
  if (function->hasAttr(AttnDialect::kPartitioned))
    return success();
  respell(function);
  if (!function.walk(hasLinalg).wasInterrupted())
    return success();
  if (failed(unflatten(function)))
    return failure();
  function.walk([](linalg::LinalgOp op) {
    for (unsigned side : {0, 1})
      if (auto loops =
              op.hasPureTensorSemantics() ? nameLoops(op, side) : std::nullopt;
          loops && succeeded(Raiser(op, *loops).run(side)))
        return;
  });
  // This drops the old ops, and lets layers share a mask.
  if (failed(unflatten(function)))
    return failure();
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return success();
}

namespace {
struct RaisePass : attn::impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    if (failed(inlineCalls(getOperation(), /*inAll=*/true)))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(raise(function)))
        return signalPassFailure();
  }
};
} // namespace
