//===- Pairs.cpp - The scores of attention, in linalg ---------------------===//

#include "Pairs.h"

#include "attn/Analysis/Scalar/Defined.h"
#include "attn/Analysis/Scalar/Derivative.h"
#include "attn/Analysis/Scalar/Dropout.h"
#include "attn/Dialect/Attn/IR/Mask.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::attn;

Pairs::Pairs(ImplicitLocOpBuilder &builder, AttentionOpInterface op)
    : builder(builder), q(op.getQuery()), k(op.getKey()), v(op.getValue()),
      mask(op.getMaskAttr()), type(getScoreType(getElementTypeOrSelf(q))) {
  variant = Variant(op);
  scale = op.getScaleOrDefault();
  groupSize = op.getGroupSize();
  if (auto local = dyn_cast<LocalAttentionOpInterface>(*op)) {
    queryLength = local.getQueryLength();
    keyLength = local.getKeyLength();
    sets = {local.getBatches(), local.getQueryHeads(), local.getQueryRows(),
            local.getKeyRows(), local.getKeyHeads()};
  } else {
    queryLength = builder.createOrFold<tensor::DimOp>(q, kRowDim);
    keyLength = builder.createOrFold<tensor::DimOp>(k, kRowDim);
  }
  for (Value capture : variant.clauses.getCaptures())
    captures.emplace_back(builder, capture);
  prepareStorage();
  if (variant.has(Clause::Documents)) {
    queryDocuments = numberDocuments(q, kPairQuery);
    keyDocuments = numberDocuments(k, kPairKey);
  }
  if (variant.keyBlocks)
    listed = countListed();
}

Value attn::createLike(ImplicitLocOpBuilder &builder, Value model, size_t rank,
                       Type element, double value) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), model);
  sizes.truncate(rank);
  return createFilled(builder, tensor::EmptyOp::create(builder, sizes, element),
                      value);
}

/// Zeros with the extents of some dimensions of some tensors.
static Value createZeros(ImplicitLocOpBuilder &builder, Type element,
                         ArrayRef<std::pair<Value, unsigned>> dims) {
  auto sizes = llvm::map_to_vector(dims, [&](std::pair<Value, unsigned> dim) {
    return tensor::getMixedSize(builder, builder.getLoc(), dim.first,
                                dim.second);
  });
  return createFilled(builder, tensor::EmptyOp::create(builder, sizes, element),
                      0);
}

Value Pairs::numberDocuments(Value rows, PairDim along) {
  enum : int64_t { Batch, Row, Offset };
  Value zeros = createZeros(builder, builder.getI32Type(),
                            {{rows, kBatchDim}, {rows, kRowDim}});
  return createGeneric(
      builder, {{variant.clauses.get(Clause::Documents), {Offset}}},
      {zeros, {Batch, Row}}, [&](ArrayRef<Expr> x) {
        Expr place = getPosition(Batch, kPairBatch) * Expr(builder, keyLength) +
                     getPosition(Row, along);
        return select(x[0].to(place.getType()) <= place, x[1] + 1, x[1]);
      });
}

Value Pairs::countListed() {
  constexpr int64_t kListHead = kFifthLoop, kEntry = kFifthLoop + 1;
  Value lists = variant.clauses.get(Clause::KeyBlocks);
  Type i32 = builder.getI32Type();
  auto getAlong = [&](PairDim dim) {
    return variant.getPairDim(Clause::KeyBlocks, lists.getType(), dim);
  };
  // This only gives two loops their extents.
  Value places =
      createZeros(builder, i32, {{lists, kHeadDim}, {lists, kFeatureDim}});
  Value zeros = createZeros(builder, i32, {{q, 0}, {q, 1}, {q, 2}, {k, 2}});
  return createGeneric(
      builder, {{places, {kListHead, kEntry}}}, inOrder(zeros),
      [&](ArrayRef<Expr> x) {
        auto index = [&](int64_t loop) { return getLoopIndex(builder, loop); };
        Expr list = getAlong(kPairQuery)
                        ? index(kPairQuery)
                        : getPosition(kPairQuery) / variant.keyBlocks->queries;
        Expr entry(builder,
                   tensor::ExtractOp::create(
                       builder, lists,
                       ValueRange{getAlong(kPairBatch) ? index(kPairBatch)
                                                       : list.like(0),
                                  index(kListHead), list, index(kEntry)}));
        Expr holds = equal(entry.to(list.getType()),
                           locateKey().position / variant.keyBlocks->keys);
        if (std::optional<PairDim> heads = getAlong(kPairHead))
          holds = holds & (heads == kKeyHead
                               ? isInGroup(kListHead)
                               : equal(index(kListHead), index(kPairHead)));
        return x[1] + holds.toUnsigned(i32);
      });
}

Expr Pairs::getPosition(int64_t loop, int64_t set) {
  Value index = linalg::IndexOp::create(builder, loop);
  return {builder,
          sets.empty() ? index : PositionOp::create(builder, sets[set], index)};
}

Expr Pairs::read(Clause clause) {
  Value tensor = variant.clauses.get(clause);
  auto indices = llvm::map_to_vector(
      llvm::seq(countDims(clause)), [&](size_t dim) -> Value {
        std::optional<PairDim> along =
            getPairDim(clause, tensor.getType(), dim);
        if (along == kPairKey && pages)
          return locateKey().position;
        if (along)
          return linalg::IndexOp::create(builder, *along);
        return arith::ConstantIndexOp::create(builder, 0);
      });
  return {builder, tensor::ExtractOp::create(builder, tensor, indices)};
}

SmallVector<Expr> Pairs::getCoordinates() {
  Place query = locateQuery();
  return {isRagged() ? query.sequence : getPosition(kPairBatch),
          getPosition(kPairHead), query.position, locateKey().position};
}

Expr Pairs::isInGroup(int64_t keyHeadLoop) {
  return equal(getPosition(kPairHead) / groupSize,
               getPosition(keyHeadLoop, kFifthLoop));
}

// In these two, the loop of the queries runs along the features.

Value Pairs::spread(Value keys) {
  if (sets.empty() && groupSize == 1 && !keyLengths && !isRagged() &&
      !variant.has(Clause::KeySegments))
    return keys;
  Value zeros =
      createZeros(builder, type, {{q, 0}, {q, 1}, {keys, 2}, {keys, 3}});
  return createGeneric(builder,
                       {{keys, {kPairBatch, kFifthLoop, kPairKey, kPairQuery}}},
                       {zeros, {kPairBatch, kPairHead, kPairKey, kPairQuery}},
                       [&](ArrayRef<Expr> x) {
                         Place key = locateKey();
                         Expr isTaken = isInGroup(kFifthLoop) &
                                        (0 <= key.position) &
                                        (key.position < key.length);
                         if (variant.has(Clause::KeySegments))
                           isTaken = isTaken & (0 <= read(Clause::KeySegments));
                         return select(isTaken, x[0].to(type), x[1]);
                       });
}

Value Pairs::gather(Value terms, Value init) {
  return createGeneric(
      builder, {{terms, {kPairBatch, kPairHead, kPairKey, kPairQuery}}},
      {init, {kPairBatch, kFifthLoop, kPairKey, kPairQuery}},
      [&](ArrayRef<Expr> x) {
        return x[1] + select(isInGroup(kFifthLoop), x[0], x[0].like(0));
      });
}

static Expr addProduct(ArrayRef<Expr> x) {
  return x[2] + x[0].to(x[2].getType()) * x[1].to(x[2].getType());
}

Value Pairs::multiplyRows(Value queries, Value keys) {
  return createGeneric(
      builder,
      {{queries, {kPairBatch, kPairHead, kPairQuery, kFifthLoop}},
       {keys, {kPairBatch, kPairHead, kPairKey, kFifthLoop}}},
      inOrder(createZeros(builder, type, {{q, 0}, {q, 1}, {q, 2}, {k, 2}})),
      addProduct);
}

Value Pairs::weigh(Value pairs, Value rows, bool alongKeys) {
  int64_t summed = alongKeys ? kPairKey : kPairQuery,
          kept = alongKeys ? kPairQuery : kPairKey;
  Value zeros = createZeros(
      builder, type, {{q, 0}, {q, 1}, {alongKeys ? q : k, 2}, {rows, 3}});
  return createGeneric(
      builder,
      {inOrder(pairs), {rows, {kPairBatch, kPairHead, summed, kFifthLoop}}},
      {zeros, {kPairBatch, kPairHead, kept, kFifthLoop}}, addProduct);
}

Value Pairs::map(ArrayRef<Indexed> inputs,
                 function_ref<Expr(ArrayRef<Expr>)> body) {
  return createGeneric(
      builder, inputs,
      inOrder(createZeros(builder, type, {{q, 0}, {q, 1}, {q, 2}, {k, 2}})),
      body);
}

SmallVector<Expr> Pairs::inlineBody(Block &body, SmallVector<Expr> arguments) {
  arguments.append(getCoordinates());
  IRMapping mapping;
  for (auto [argument, value] : llvm::zip(body.getArguments(), arguments))
    mapping.map(argument, Value(value));
  auto get = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      return Expr(builder, mapping.lookup(value));
    });
  };
  for (Operation &op : body.without_terminator()) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      size_t number = cast<BlockArgument>(extract.getTensor()).getArgNumber() -
                      arguments.size();
      mapping.map(
          extract.getResult(),
          Value(captures[number].read(builder, get(extract.getIndices()))));
      continue;
    }
    SmallVector<Expr> operands = get(op.getOperands());
    makeDefined(&op, operands);
    builder.clone(op, mapping)
        ->setOperands(llvm::to_vector_of<Value>(operands));
  }
  return get(body.getTerminator()->getOperands());
}

Expr Pairs::countBranches() {
  Expr i = getPosition(kPairQuery), j = getPosition(kPairKey),
       head = getPosition(kPairHead);
  if (!mask || !mask.isDilated())
    return i.like(1);
  Expr count = i.like(0);
  for (auto [segment, rate] : mask.getBranches()) {
    Expr holds = equal(i / segment, j / segment);
    if (rate != 1) {
      int64_t heads = cast<ShapedType>(q.getType()).getDimSize(kHeadDim);
      Expr offset = mask.getTorchscaleOffsets() ? head / divideUp(heads, rate)
                                                : head % rate;
      holds = holds & equal(i % segment % rate, offset) &
              equal(j % segment % rate, offset);
    }
    count = select(holds, count + 1, count);
  }
  return count;
}

Expr Pairs::isAllowed() {
  Place query = locateQuery(), key = locateKey();
  Expr i = query.position, j = key.position;
  Band<Expr> band(mask, query.length, key.length);
  band.segment.reset();
  Expr holds = j < key.length;
  if (isRagged())
    holds = holds & (0 <= j) & equal(query.sequence, key.sequence);
  if (band.hasBegin())
    holds = holds & (band.getBegin(i) <= j);
  if (band.hasEnd())
    holds = holds & (j < band.getEnd(i));
  if (variant.has(Clause::Allow))
    holds = holds & read(Clause::Allow);
  if (variant.has(Clause::QuerySegments)) {
    Expr id = read(Clause::QuerySegments);
    holds = holds & (0 <= id) & equal(id, read(Clause::KeySegments));
  }
  if (queryDocuments) {
    auto readNumber = [&](Value numbers, PairDim along) {
      SmallVector<Value> indices;
      for (PairDim dim : {kPairBatch, along})
        indices.push_back(linalg::IndexOp::create(builder, dim));
      return Expr(builder,
                  tensor::ExtractOp::create(builder, numbers, indices));
    };
    holds = holds & equal(readNumber(queryDocuments, kPairQuery),
                          readNumber(keyDocuments, kPairKey));
  }
  if (listed) {
    auto indices = llvm::map_to_vector(
        llvm::seq(kPairDimCount),
        [&](int64_t loop) -> Value { return getLoopIndex(builder, loop); });
    Expr count(builder, tensor::ExtractOp::create(builder, listed, indices));
    cf::AssertOp::create(builder, (count <= 1) | (holds ^ 1), kRepeatedEntry);
    holds = holds & (0 < count);
  }
  return variant.where ? holds & inlineBody(*variant.where, {}).front() : holds;
}

Expr Pairs::getScale() {
  Expr constant = Expr::real(builder, type, scale);
  return variant.has(Clause::Scale) ? read(Clause::Scale) * constant : constant;
}

std::pair<Expr, Expr> Pairs::applySoftcap(Expr product) {
  Expr factor = getScale();
  if (!variant.softcap)
    return {product * factor, factor.like(1)};
  Expr unit = (product * (factor / *variant.softcap)).apply<math::TanhOp>();
  return {unit * *variant.softcap, 1 - unit * unit};
}

Value Pairs::createScores(Value products) {
  return map(inOrder(products), [&](ArrayRef<Expr> x) {
    Expr score = applySoftcap(x[0]).first, count = countBranches();
    if (variant.score)
      score = inlineBody(*variant.score, {score}).front();
    if (variant.has(Clause::Bias))
      score = score + read(Clause::Bias).to(type);
    if (mask && mask.getBranches().size() > 1)
      score =
          score + count.to(builder.getI32Type()).to(type).apply<math::LogOp>();
    return select(isAllowed() & (0 < count), score,
                  score.like(-std::numeric_limits<double>::infinity()));
  });
}

FailureOr<Value> Pairs::createSlopes(Value products) {
  FailureOr<std::unique_ptr<Region>> withSlope = std::unique_ptr<Region>();
  if (variant.score && failed(withSlope = differentiate(*variant.score)))
    return failure();
  if (!*withSlope && !variant.softcap)
    return Value();
  return map(inOrder(products), [&](ArrayRef<Expr> x) {
    auto [score, slope] = applySoftcap(x[0]);
    return *withSlope
               ? slope * inlineBody((*withSlope)->front(), {score}).back()
               : slope;
  });
}

FailureOr<Value> Pairs::sumIntoCapture(Value products, Value ofScores,
                                       size_t capture) {
  Value tensor = variant.clauses.getCaptures()[capture];
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  Indexed sum{createLike(builder, tensor, rank, type, 0), {}};
  if (!variant.score)
    return sum.tensor;
  FailureOr<std::unique_ptr<Region>> reads = differentiateByReads(
      *variant.score,
      variant.score->getArguments().take_back(captures.size())[capture]);
  if (failed(reads))
    return failure();
  llvm::append_range(sum.loops, llvm::seq(kFifthLoop, kFifthLoop + rank));
  return createGeneric(
      builder, {inOrder(products), inOrder(ofScores)}, sum,
      [&](ArrayRef<Expr> x) {
        SmallVector<Expr> all =
            inlineBody((*reads)->front(), {applySoftcap(x[0]).first});
        Expr total = x[2];
        for (ArrayRef<Expr> read = all; !read.empty();
             read = read.drop_front(1 + rank)) {
          Expr counts = equal(x[1], 0) ^ 1;
          for (auto [dim, extent] : llvm::enumerate(captures[capture].extents))
            counts = counts & equal(clampTo(read[1 + dim], extent - 1),
                                    getLoopIndex(builder, kFifthLoop + dim));
          total = total + select(counts, x[1] * read.front(), total.like(0));
        }
        return total;
      });
}

Value Pairs::drop(Value pairs) {
  if (variant.dropout == 0)
    return pairs;
  return map(inOrder(pairs), [&](ArrayRef<Expr> x) {
    Type i32 = builder.getI32Type(), i64 = builder.getI64Type();
    SmallVector<Expr> at = getCoordinates();
    DropoutPattern pattern(variant.dropout, read(Clause::Seed),
                           at[kPairBatch].to(i64), at[kPairHead].to(i64));
    return select(pattern.keeps(pattern.getQueryWord(at[kPairQuery].to(i32)),
                                pattern.getKeyWord(at[kPairKey].to(i32))),
                  x[0] * (1 / (1 - variant.dropout)), x[0].like(0));
  });
}
