//===- Raiser.cpp - One attempt to raise a product ------------------------===//

#include "Raiser.h"

#include "Dialect/Attn/Transforms/Shardings/Extents.h"
#include "Gradients.h"
#include "HiddenRows.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::attn;

constexpr StringLiteral kNoSoftmax =
    "its weights are more than a softmax along the keys, as after dropout";

namespace {
class Raiser {
public:
  Raiser(linalg::LinalgOp op, const Coordinates &coordinates)
      : op(op), coordinates(coordinates), builder(op.getLoc(), op),
        tracer(op.getLoc(), coordinates) {}

  llvm::Expected<Products> run(unsigned side);

private:
  llvm::Expected<SpelledAttention> match(unsigned side);
  OpFoldResult countFeatures(const Indexed &element);
  /// Null if no tensor has it.
  OpFoldResult findExtent(int64_t along, ArrayRef<Indexed> elements);
  LogicalResult findExtents(const Indexed &q, const Indexed &k,
                            const Indexed &v);
  /// Of Q, or of `out`.
  Arrangement arrangeLikeQueries();
  LogicalResult createOperands(const Indexed &q, const Indexed &k,
                               const Indexed &v, Value out);
  /// Makes conditions of finite masks where the result can be kept.
  Scores readScores(const Softmax &softmax, Value product);
  void createClauses(Scores &scores, Value product, Value sink);
  /// A tensor of `value`. Where it `broadcasts`, an extent is 1 if `value` does
  /// not vary along it.
  Value materialize(Value value, ArrayRef<PairDim> dims, bool broadcasts);
  /// `product` is null for `where`.
  void fillRegion(Region &region, Value result, Value product);
  llvm::Expected<SdpaOp> createOp(const Scores &scores, Value product);

  /// The values from outside of the traced ops that `value` reads.
  SetVector<Value> getInputs(Value value);

  linalg::LinalgOp op;
  const Coordinates &coordinates;
  ImplicitLocOpBuilder builder;
  Tracer tracer;
  /// By coordinate. That of the features is V's.
  SmallVector<OpFoldResult> extents;
  SmallVector<Value> operands;
  /// By `AttentionTensor`.
  SmallVector<RaisedTensor, 0> tensors;
  SmallVector<Gradient, 0> gradients;
  bool fillsHiddenRows = false;
  Clauses clauses;
  /// What the regions yield, or null.
  Value score, where;
};
} // namespace

constexpr PairDim kAllDims[] = {kPairBatch, kPairHead, kPairQuery, kPairKey};

OpFoldResult Raiser::countFeatures(const Indexed &element) {
  const int64_t *feature = llvm::find(element.loops, kFeature);
  if (feature == element.loops.end())
    return builder.getIndexAttr(1);
  return tensor::getMixedSize(builder, op.getLoc(), element.tensor,
                              feature - element.loops.begin());
}

OpFoldResult Raiser::findExtent(int64_t along, ArrayRef<Indexed> elements) {
  ArrayRef<int64_t> loops = coordinates.loops;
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

LogicalResult Raiser::findExtents(const Indexed &q, const Indexed &k,
                                  const Indexed &v) {
  for (int64_t along : llvm::seq(kCoordinateCount))
    extents.push_back(along == kFeature ? countFeatures(v)
                                        : findExtent(along, {q, k, v}));
  if (llvm::is_contained(extents, OpFoldResult()))
    return failure();
  if (Extents known;
      known.get(extents[kPairQuery]) == known.get(extents[kPairKey]))
    extents[kPairKey] = extents[kPairQuery];
  return success();
}

Arrangement Raiser::arrangeLikeQueries() {
  return {builder,
          {coordinates.parts[kPairBatch],
           coordinates.parts[kPairHead],
           {kPairQuery},
           {kFeature}},
          extents};
}

LogicalResult Raiser::createOperands(const Indexed &q, const Indexed &k,
                                     const Indexed &v, Value out) {
  ArrayRef<int64_t> headParts = coordinates.parts[kPairHead];
  bool repeats = headParts.size() == 1;
  StoredOperand queries(q, {.scales = true, .repeats = false}),
      keys(k, {.scales = true, .repeats = repeats}),
      values(v, {.scales = false, .repeats = repeats});
  if (keys.countHeads() != values.countHeads()) {
    keys = StoredOperand(k, {.scales = true, .repeats = false});
    values = StoredOperand(v, {.scales = false, .repeats = false});
  }
  int64_t heads = std::max(keys.countHeads(), values.countHeads());
  if (heads < 1)
    return failure();

  // The op's own products and sums are as wide as those of widened operands.
  Type type = values.getElementType();
  if (!isNarrowReal(type) || queries.getElementType() != type ||
      keys.getElementType() != type ||
      (getElementTypeOrSelf(v.tensor) != type && out &&
       !isOnlyRounded(out, type))) {
    Type ofScores = getElementTypeOrSelf(q.tensor),
         ofValues = getElementTypeOrSelf(v.tensor);
    type = ofScores == ofValues ? ofValues
           : ofScores.isF64()   ? ofScores
                                : getScoreType(ofValues);
  }

  Arrangement ofQueries = arrangeLikeQueries(), ofValues = ofQueries;
  ofValues.dims[kRowDim] = {kPairKey};
  if (llvm::none_of(headParts.drop_front(), [&](int64_t part) {
        return llvm::is_contained(keys.element.loops, part);
      })) {
    ofValues.dims[kHeadDim] = {kPairHead};
    ofValues.extents[kPairHead] = builder.getIndexAttr(heads);
  }
  Arrangement ofKeys = ofValues;
  ofQueries.extents[kFeature] = ofKeys.extents[kFeature] = countFeatures(q);
  tensors.append({{ofQueries, queries.factor},
                  {ofKeys, keys.factor},
                  {ofValues},
                  {arrangeLikeQueries()}});
  operands = {ofQueries.gather(queries.element, type),
              ofKeys.gather(keys.element, type),
              ofValues.gather(values.element, type)};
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

Value Raiser::materialize(Value value, ArrayRef<PairDim> dims,
                          bool broadcasts) {
  Arrangement arrangement{builder, {}, extents};
  for (PairDim dim : dims) {
    arrangement.dims.push_back(coordinates.parts[dim]);
    if (broadcasts && !tracer.variesAlong(value, dim))
      for (int64_t part : coordinates.parts[dim])
        arrangement.extents[part] = builder.getIndexAttr(1);
  }
  if (const Indexed *leaf = tracer.getLeaf(value))
    return arrangement.gather(*leaf, value.getType());
  SmallVector<Value> leaves;
  SmallVector<Indexed> inputs;
  for (Operation *inner : tracer.getSlice(value)) {
    if (const Indexed *leaf = tracer.getLeaf(inner->getResult(0))) {
      leaves.push_back(inner->getResult(0));
      inputs.push_back(*leaf);
    }
  }
  return arrangement.compute(
      inputs, value.getType(), [&](ArrayRef<Expr> elements) {
        IRMapping mapping;
        for (auto [leaf, element] : llvm::zip(leaves, elements))
          mapping.map(leaf, Value(element));
        for (const Parts &parts : arrangement.dims)
          for (int64_t part : parts)
            mapping.map(tracer.getIndex(part),
                        Value(linalg::IndexOp::create(
                            builder, arrangement.findLoop(part))));
        return Expr(builder, tracer.copy(builder, value, mapping));
      });
}

Scores Raiser::readScores(const Softmax &softmax, Value product) {
  Scores masked(tracer, softmax.score, product, extents,
                Scores::FiniteMasks::Exclude);
  bool hasFiniteMask = llvm::any_of(
      masked.fills, [](double fill) { return std::isfinite(fill); });
  HiddenRows hidden =
      hasFiniteMask
          ? findHiddenRows(tracer, masked, softmax.sink != nullptr, extents)
          : HiddenRows::Unknown;
  // A tensor skips no tiles, so one that is added may as well be a bias.
  bool skipsTiles = masked.window.getMask(op.getContext()) ||
                    llvm::any_of(masked.conditions, [&](Value condition) {
                      return getInputs(condition).empty();
                    });
  // Gradients pass a mask that is added, also to the scores of a hidden row.
  fillsHiddenRows = hidden == HiddenRows::Even &&
                    (masked.selectsFills || (skipsTiles && gradients.empty()));
  if (hidden == HiddenRows::None || fillsHiddenRows)
    return masked;
  return {tracer, softmax.score, product, extents, Scores::FiniteMasks::Keep};
}

/// A region needs no memory for the pairs, but its captures are replicated and
/// read element by element. So a tensor stays one if it has a pair of its own.
void Raiser::createClauses(Scores &scores, Value product, Value sink) {
  ImplicitLocOpBuilder &scalar = tracer.getBuilder();
  Value allow;
  for (Value condition : scores.conditions) {
    Value &all = getInputs(condition).empty() ? where : allow;
    all = all ? Expr(scalar, all) & Expr(scalar, condition) : condition;
  }

  auto isPerPair = [&](Value value) {
    return tracer.variesAlong(value, kPairQuery) &&
           tracer.variesAlong(value, kPairKey);
  };
  auto isCapturable = [](Value input) {
    return isa<TensorType>(input.getType());
  };
  Value addend = scores.addend;
  Type element = getElementTypeOrSelf(operands.front());
  if (addend &&
      llvm::is_contained<Type>({element, getScoreType(element)},
                               addend.getType()) &&
      (!isPerPair(addend) || !llvm::all_of(getInputs(addend), isCapturable) ||
       llvm::any_of(tracer.getSlice(addend), [&](Operation *inner) {
         return tracer.getLeaf(inner->getResult(0)) &&
                isPerPair(inner->getResult(0));
       })))
    clauses.add(Clause::Bias, materialize(std::exchange(addend, nullptr),
                                          kAllDims, /*broadcasts=*/true));
  if (allow)
    clauses.add(Clause::Allow,
                materialize(allow, kAllDims, /*broadcasts=*/true));
  if (sink)
    clauses.add(Clause::Sinks,
                materialize(Expr(scalar, sink).to(builder.getF32Type()),
                            kPairHead, /*broadcasts=*/false));

  if (!scores.function && !addend)
    return;
  Type type = getScoreType(product.getType());
  // Without a function, the region's argument is scaled and capped already.
  Expr result =
      Expr(scalar, scores.function ? scores.function : product).to(type);
  score = addend ? result + Expr(scalar, addend).to(type) : result;
  for (Value input : getInputs(score))
    if (isCapturable(input) && input != tracer.getLeaf(product)->tensor)
      clauses.add(Clause::Capture, input);
}

void Raiser::fillRegion(Region &region, Value result, Value product) {
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&region);
  IRMapping mapping;
  Value given =
      product ? body->addArgument(result.getType(), op.getLoc()) : Value();
  for (ArrayRef<int64_t> parts : coordinates.parts) {
    Expr index(builder, body->addArgument(builder.getIndexType(), op.getLoc()));
    for (int64_t part : llvm::reverse(parts.drop_front())) {
      // The verifier refuses an extent that is dynamic.
      std::optional<int64_t> size = getConstantIntValue(extents[part]);
      Expr extent = size ? index.like(std::max<int64_t>(*size, 1))
                         : Expr(builder, cast<Value>(extents[part]));
      mapping.map(tracer.getIndex(part), Value(index % extent));
      index = index / extent;
    }
    mapping.map(tracer.getIndex(parts.front()), Value(index));
  }
  for (Value capture : clauses.getCaptures())
    mapping.map(capture, body->addArgument(capture.getType(), op.getLoc()));
  if (product)
    mapping.map(product, Value(Expr(builder, given).to(product.getType())));
  YieldOp::create(builder, tracer.copy(builder, result, mapping));
  for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&inner))
      inner.erase();
}

llvm::Expected<SdpaOp> Raiser::createOp(const Scores &scores, Value product) {
  auto queries = cast<RankedTensorType>(operands.front().getType());
  SmallVector<int64_t> shape(queries.getShape());
  shape.back() =
      getConstantIntValue(extents[kFeature]).value_or(ShapedType::kDynamic);
  auto sdpa = SdpaOp::create(
      builder, queries.clone(shape),
      queries.clone(ArrayRef(shape).drop_back(),
                    getScoreType(queries.getElementType())),
      /*maxima=*/Type(), operands[0], operands[1], operands[2],
      clauses.getValues(),
      /*deterministic=*/UnitAttr(),
      builder.getF64FloatAttr(scores.scale * tensors[kQuery].factor *
                              tensors[kKey].factor),
      scores.window.getMask(op.getContext()),
      /*strategy=*/nullptr, /*eight_bit_products=*/UnitAttr(),
      scores.softcap ? builder.getF64FloatAttr(*scores.softcap) : nullptr,
      /*dropout=*/nullptr, /*block_size=*/nullptr, clauses.getNames(),
      /*bodiesCount=*/score || where ? 2 : 0);
  if (score)
    fillRegion(sdpa.getBodies()[0], score, product);
  if (where)
    fillRegion(sdpa.getBodies()[1], where, /*product=*/nullptr);

  std::string problem;
  ScopedDiagnosticHandler listener(
      op.getContext(), [&](Diagnostic &error) { problem = error.str(); });
  if (succeeded(verify(sdpa)))
    return sdpa;
  sdpa.erase();
  return llvm::createStringError(problem);
}

llvm::Expected<SpelledAttention> Raiser::match(unsigned side) {
  auto getElement = [&](OpOperand *operand) {
    return *getOperandElement(op, operand, coordinates.loops);
  };
  Value weight = tracer.trace(getElement(op.getDpsInputOperand(side)));
  std::optional<Softmax> softmax = Softmax::of(
      tracer, weight,
      {op->getResult(0), getElement(op.getDpsInitOperand(0)).loops});
  if (!softmax) {
    // If nothing needs `out`, the product that gives dQ is all there is.
    softmax = Softmax::findIn(tracer, weight);
    if (auto qk = softmax ? findProduct(tracer, softmax->score) : std::nullopt)
      if (auto dp = findProduct(tracer, weight, /*except=*/qk->leaf))
        return SpelledAttention{
            *softmax, qk->leaf, {qk->queries, qk->keys, dp->keys}};
    return llvm::createStringError(kNoSoftmax);
  }
  if (softmax->sink && (tracer.variesAlong(softmax->sink, kPairBatch) ||
                        tracer.variesAlong(softmax->sink, kPairQuery)))
    return llvm::createStringError("a head has several sinks");
  std::optional<PairProduct> qk = findProduct(tracer, softmax->score);
  if (!qk)
    return llvm::createStringError(
        "more than elementwise ops lie between the product of Q and K and the "
        "softmax");
  return SpelledAttention{
      *softmax,
      qk->leaf,
      {qk->queries, qk->keys, getElement(op.getDpsInputOperand(1 - side))}};
}

llvm::Expected<Products> Raiser::run(unsigned side) {
  llvm::Expected<SpelledAttention> attention = match(side);
  if (!attention)
    return attention.takeError();
  const Softmax &softmax = attention->softmax;
  Value product = attention->product, out = softmax.out.tensor;
  const auto &[q, k, v] = attention->operands;
  gradients = findGradients(tracer, coordinates, *attention);
  if (out) {
    builder.setInsertionPoint(out.getDefiningOp());
  } else {
    const Gradient *first = llvm::find_if(gradients, [&](const Gradient &each) {
      return DominanceInfo().properlyDominates(v.tensor, each.getProduct());
    });
    if (first == gradients.end() || llvm::none_of(gradients, [&](auto &each) {
          return each.getProduct() == op;
        }))
      return llvm::createStringError(kNoSoftmax);
    builder.setInsertionPoint(first->getProduct());
  }

  if (failed(findExtents(q, k, v)) || failed(createOperands(q, k, v, out)))
    return llvm::createStringError("its number of heads is not static");
  Scores scores = readScores(softmax, product);
  createClauses(scores, product, softmax.sink);
  llvm::Expected<SdpaOp> sdpa = createOp(scores, product);
  if (!sdpa)
    return sdpa.takeError();
  if (out)
    out.replaceAllUsesWith(arrangeLikeQueries().scatter(
        fillsHiddenRows ? fillHiddenRows(builder, *sdpa) : sdpa->getOut(),
        softmax.out));
  raiseGradients(tracer, *sdpa, tensors, gradients, fillsHiddenRows);
  return llvm::map_to_vector(gradients, std::mem_fn(&Gradient::getProduct));
}

llvm::Expected<Products> attn::raiseProduct(linalg::LinalgOp op, unsigned side,
                                            const Coordinates &coordinates) {
  return Raiser(op, coordinates).run(side);
}
