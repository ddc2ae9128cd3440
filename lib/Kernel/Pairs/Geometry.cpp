//===- Geometry.cpp - Which rows meet in local attention ------------------===//

#include "Geometry.h"

#include "SegmentRanges.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

LocalAttention::LocalAttention(LocalAttentionOpInterface op)
    : batches(op.getBatches()), heads(op.getQueryHeads()),
      queries(op.getQueryRows()), keyHeads(op.getKeyHeads()),
      keys(op.getKeyRows()), queryLength(op.getQueryLength()),
      keyLength(op.getKeyLength()), query(op.getQuery()), key(op.getKey()),
      value(op.getValue()), element(getElementTypeOrSelf(op.getQuery())),
      groupSize(op.getGroupSize()),
      scale{op.getScaleOrDefault(), op.getClauses().get(Clause::Scale)},
      mask(op.getMaskAttr()), variant(op),
      isDeterministic(op->hasAttr("deterministic")) {
  // Documents narrow a mask, so there has to be one.
  if (!mask && variant.has(Clause::Documents))
    mask = MaskAttr::get(op.getContext(), /*causal=*/false,
                         /*bottomRight=*/false);
}

static Value skipCasts(Value buffer) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  return buffer;
}

/// The buffer that `view` is one of, and its offset and strides there. Those of
/// any other buffer are only known if a view has asked for them.
static SmallVector<OpFoldResult> getPlacement(Value view) {
  view = skipCasts(view);
  auto list = [](Value buffer, auto op) {
    SmallVector<OpFoldResult> all{skipCasts(buffer),
                                  op.getConstifiedMixedOffset()};
    llvm::append_range(all, op.getConstifiedMixedStrides());
    return all;
  };
  if (auto cast = view.getDefiningOp<memref::ReinterpretCastOp>())
    return list(cast.getSource(), cast);
  for (Operation *user : view.getUsers())
    if (auto layout = dyn_cast<memref::ExtractStridedMetadataOp>(user))
      return list(view, layout);
  return {view};
}

bool LocalAttention::hasValuesInKeys() const {
  const Clauses &clauses = variant.clauses;
  if (clauses.get(Clause::KeyHeadScales) !=
          clauses.get(Clause::ValueHeadScales) ||
      clauses.get(Clause::KeyTokenScales) !=
          clauses.get(Clause::ValueTokenScales))
    return false;
  return getValueSize() <= getExtent(key, kFeatureDim) &&
         getPlacement(value) == getPlacement(key);
}

int64_t LocalAttention::getPageRows() const {
  Value table = variant.clauses.get(Clause::Pages);
  if (!table || cast<ShapedType>(table.getType()).getDimSize(1) == 1)
    return 0;
  return getExtent(skipCasts(key), kRowDim);
}

bool LocalAttention::holdsWholePages() const {
  auto run = keys.getDefiningOp<RunOp>();
  return run && isEqualConstantIntOrValue(run.getCount(), keyLength);
}

/// The entries in a row of the table, or 1 without pages.
static Expr countPages(ImplicitLocOpBuilder &host, const Variant &variant) {
  Value table = variant.clauses.get(Clause::Pages);
  return table ? getSize(host, table, 1)
               : Expr::constant(host, host.getIndexType(), 1);
}

Expr LocalAttention::countKeys(ImplicitLocOpBuilder &host) const {
  return getCount(host, keys) * countPages(host, variant);
}

Expr LocalAttention::getKeyLength(ImplicitLocOpBuilder &host) const {
  return Expr(host, keyLength) * countPages(host, variant);
}

Expr LocalAttention::countSequences(ImplicitLocOpBuilder &host) const {
  Expr entries = getCount(host, batches);
  Value offsets = variant.clauses.get(Clause::QueryOffsets);
  return offsets ? entries * (getSize(host, offsets, 0) - 1) : entries;
}

Expr LocalAttention::countPackedHeads(ImplicitLocOpBuilder &host) const {
  Positions<Expr> own = getPositions(host, heads);
  Expr one = own.count.like(1);
  // Static shapes tell even where the sets depend on the rank.
  if (groupSize == 1 || getExtent(key, kHeadDim) == 1)
    return groupSize == 1 ? one : max(own.count, 1);
  auto [begin, end] = own.getSpan();
  Expr areWholeGroups = equal(end - begin, own.count) &
                        equal(begin % groupSize + end % groupSize, 0);
  return select(equal(begin / groupSize, max(end - 1, 0) / groupSize),
                max(own.count, 1),
                select(areWholeGroups, one.like(groupSize), one));
}

KernelShape LocalAttention::getShape(KernelKind kind) const {
  KernelShape shape{kind, element, getExtent(key, kFeatureDim), getValueSize(),
                    mask && mask.getCausal()};
  shape.widensKeys = getElementTypeOrSelf(key) != element;
  shape.mayHaveEightBits =
      variant.hasEightBitProducts && getByteWidth(element) == 2 &&
      !variant.has(Clause::KeyTokenScales) && !variant.findsMaxima;
  shape.pageRows = getPageRows() == ShapedType::kDynamic ? 1 : getPageRows();
  if (Value bias = variant.clauses.get(Clause::Bias))
    if (auto type = cast<ShapedType>(bias.getType());
        type.getDimSize(kPairKey) != 1)
      shape.biasBytes = getByteWidth(type.getElementType());
  shape.hasSoftcap = variant.softcap.has_value();
  shape.isSparse = isSparse();
  shape.hasLongRuns = !hasCondition() && !variant.has(Clause::Bias) &&
                      !variant.has(Clause::Allow) && !listsBlocks() &&
                      !gathers() && !variant.has(Clause::Documents) &&
                      !(mask && (mask.getLeft() || mask.isDilated()));
  shape.hasPlainGradients = !hasSlope() && variant.dropout == 0;
  int64_t held = getExtent(query, kHeadDim);
  shape.groupHeads = held > 0 ? std::min(groupSize, held) : groupSize;
  if (gathers() && shape.hasProducts())
    shape.unitRows =
        shape.hasKeysAsRows()
            ? variant.keyBlocks->keys
            : variant.keyBlocks->queries *
                  (getListHeads() == kPairHead ? 1 : shape.groupHeads);
  return shape;
}

void LocalAttention::scanMaskFor(const Backend &backend) {
  if (!backend.isManyThreaded() || gathers())
    return;
  if (variant.has(Clause::Allow)) {
    scannedMask = Clause::Allow;
    return;
  }
  // A bias that all heads share is most often a mask, and is cheap to read
  // once more.
  Value bias = variant.clauses.get(Clause::Bias);
  if (bias && !getPairDim(Clause::Bias, bias.getType(), kPairHead) &&
      getPairDim(Clause::Bias, bias.getType(), kPairKey))
    scannedMask = Clause::Bias;
}

/// How many heads with `rows` rows of `rowBytes` fit the device's shared cache.
static Expr countCachedHeads(Launch &launch, Expr rows, int64_t rowBytes) {
  return max(
      launch.getBackend().getSharedCacheBytes() / rowBytes / max(rows, 1), 1);
}

/// Blocks differ in length under a mask. A persistent kernel has so few running
/// at a time that a long one must not start last.
static bool needsLongestFirst(Launch &launch, const LocalAttention &attention) {
  return (attention.mask || attention.isSparse()) &&
         launch.getWorkgroup().isPersistent();
}

static void coverRows(Launch &launch, const LocalAttention &attention,
                      Value heads, Value rows, Launch::Order order) {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  const std::optional<Wave> &wave = attention.wave;
  launch.coverRows(count(attention.batches), count(heads),
                   wave ? wave->rowCount : count(rows), order);
  if (wave)
    launch.startAtRow(wave->firstRow);
}

void Geometry::coverQueries(Launch &launch) const {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  if (gathered)
    return gathered->cover(launch, *this);
  if (attention.blocks)
    return launch.coverList();
  // Late queries see the most keys.
  coverRows(launch, attention, attention.heads, attention.queries,
            Launch::Order::LastRowsFirst);
  if (needsLongestFirst(launch, attention))
    launch.interleaveHeads(
        countCachedHeads(
            launch, count(attention.keys),
            attention.getShape(KernelKind::Forward).getPairBytes()) *
        groupSize);
}

void Geometry::coverKeys(Launch &launch) const {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  if (gathered)
    return gathered->cover(launch, *this);
  if (attention.blocks)
    return launch.coverList();
  // Early keys are seen by the most queries.
  coverRows(launch, attention, attention.keyHeads, attention.keys,
            Launch::Order::FirstRowsFirst);
  // The sum of dQ takes as many bytes again as Q and dout.
  if (needsLongestFirst(launch, attention))
    launch.interleaveHeads(countCachedHeads(
        launch, count(attention.queries),
        2 * attention.getShape(KernelKind::KeyGradients).getPairBytes()));
}

Value LocalAttention::allocateScores(ImplicitLocOpBuilder &host,
                                     ArrayRef<Value> sizes,
                                     int64_t columns) const {
  SmallVector<int64_t> shape(sizes.size(), ShapedType::kDynamic);
  shape.push_back(columns);
  auto type = MemRefType::get(shape, getScoreType(element), AffineMap(),
                              rt::getDeviceMemorySpace(host.getContext()));
  return memref::AllocOp::create(host, type, sizes);
}

void LocalAttention::checkLengths(ImplicitLocOpBuilder &host) const {
  for (auto [subject, count] :
       {std::pair("a rank's query length", getCount(host, queries)),
        std::pair("a rank's key length", countKeys(host))}) {
    CheckOp::create(host, subject, count, count.like(0),
                    count.like(kMaxLocalRows));
  }
  if (!needsPositions() && !variant.has(Clause::Documents))
    return;
  for (Value length : {queryLength, Value(getKeyLength(host))})
    CheckOp::create(host,
                    needsPositions() ? "a length under regions or dropout"
                                     : "a length under documents",
                    length, Expr(host, length).like(0),
                    Expr(host, length).like(INT32_MAX));
}

static std::optional<TileLists> passLists(Launch &launch,
                                          const LocalAttention &attention) {
  const KernelShape &shape = launch.getShape();
  if (!attention.isSparse() || !shape.hasProducts() ||
      shape.kind == KernelKind::BiasGradient)
    return std::nullopt;
  return TileLists(launch, attention);
}

Geometry::Geometry(Launch &launch, const LocalAttention &attention)
    : attention(attention), operands(launch, attention),
      sequences(launch, attention), lists(passLists(launch, attention)),
      groupSize(attention.groupSize) {
  if (attention.blocks)
    launch.passBlockList(*attention.blocks);
  if (attention.gatherPlan)
    gathered.emplace(launch, *attention.gatherPlan);
  heads = launch.passSet(attention.heads);
  keyHeads = launch.passSet(attention.keyHeads);
  sequences.passScalars(launch);
  queries = sequences.queries;
  keys = sequences.keys;
  operands.passScalars(launch, attention);
  if (lists)
    lists->passScalars(launch, attention);
  if (gathered)
    gathered->passScalars(launch);
  if (attention.variant.has(Clause::KeyLengths) &&
      !attention.variant.clauses.locatesSequences() &&
      launch.getShape().hasProducts())
    checkKeyLengths(launch);
}

/// The first block checks them all, which takes no launch and no register of
/// the main loop.
void Geometry::checkKeyLengths(Launch &launch) const {
  Workgroup &workgroup = launch.getWorkgroup();
  ImplicitLocOpBuilder &host = launch.getHost();
  Expr count = launch.passScalar(getCount(host, attention.batches));
  when(equal(workgroup.getBlockIndex(), 0), [&] {
    Rows isTooLong{workgroup.getBoolean(false)};
    workgroup.shareLoop(count.like(0), count, {&isTooLong}, [&](Expr batch) {
      isTooLong = {isTooLong.front() | sequences.isTooLong(batch)};
    });
    // If only some lanes might stop, ptxas would keep less in uniform registers
    // for the rest of the kernel.
    launch.failIf(equal(workgroup.ballot(isTooLong.front()), 0) ^ 1,
                  host.getLoc(), kKeyLengthTooLarge);
  });
}

Mask<Expr> Geometry::getMask(const Sequence &sequence) const {
  Mask<Expr> mask(sequences.getBand(sequence), sequence.queries.rows,
                  sequence.keys.rows);
  if (operands.documents)
    operands.documents->applyTo(mask, sequence.index, queries.count,
                                keys.count);
  return mask;
}

static RowChoice findPadding(const DeviceArray &ids, const DeviceArray &ranges,
                             int64_t tileSize, Expr count, Expr batch,
                             Expr firstRow, std::optional<Expr> isPossible) {
  Type i32 = ids.start.element;
  Expr first = firstRow.to(i32);
  TileSpan tile = TileSpan::of((first / tileSize).toUnsigned(batch.getType()));
  return {SegmentRange::read(ranges, batch, tile, isPossible).lowest < 0,
          [=](Expr row) {
            return ids.read({batch, min(first + row, count.to(i32) - 1)},
                            isPossible) < 0;
          }};
}

std::optional<RowChoice>
Geometry::findPaddedQueries(Expr batch, Expr first,
                            std::optional<Expr> isPossible) const {
  if (!operands.querySegments)
    return std::nullopt;
  return findPadding(*operands.querySegments, *operands.queryRanges,
                     attention.wave->queries.tileSize, queries.count, batch,
                     first, isPossible);
}

std::optional<RowChoice>
Geometry::findPaddedKeys(Expr batch, Expr first,
                         std::optional<Expr> isPossible) const {
  if (!operands.keySegments)
    return std::nullopt;
  return findPadding(*operands.keySegments, *operands.keyRanges,
                     attention.wave->keys.tileSize, keys.count, batch, first,
                     isPossible);
}

std::optional<RowChoice>
Geometry::findPadded(bool ofKeys, Expr batch, Expr isPossible,
                     std::function<Expr(Expr)> locate) const {
  if (!operands.querySegments)
    return std::nullopt;
  return RowChoice{
      isPossible,
      [=, ids = ofKeys ? *operands.keySegments : *operands.querySegments,
       count = (ofKeys ? keys : queries).count,
       locate = std::move(locate)](Expr row) {
        return ids.read({batch,
                         min(locate(row).to(count.getType()), count - 1)}) < 0;
      }};
}

TileRange<Expr> attn::toUniform(Workgroup &workgroup,
                                const TileRange<Expr> &tiles) {
  auto convert = [&](Expr tile) {
    std::optional<int64_t> constant = getConstantIntValue(Value(tile));
    return constant ? workgroup.getInteger(*constant)
                    : workgroup.toUniform(tile);
  };
  return {convert(tiles.begin), convert(tiles.fullBegin),
          convert(tiles.fullEnd), convert(tiles.end)};
}
